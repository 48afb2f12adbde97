// What `run` and `exec` share: a job's options, its output and its exit code.

import {
  execResult,
  type Dropped,
  type Job,
  type OutputChunk,
  type Notice,
  type RunHandle,
  type Waiting,
} from "#client";

import { FLAG, keyAndValue, TEXT, TEXTS, UsageError } from "./command.ts";
import { count, note, write } from "./output.ts";

export const TIMED_OUT = 124;
export const NO_EXIT_CODE = 125;
/** For the clean-up, which must not hold up the exit for long. */
export const PROMPTLY = { timeoutMs: 10_000, retries: 2 };
/** With these, a call outlasts a deploy, or an outage of about two minutes. */
export const PATIENTLY = { retries: 20 };
const DISPATCH_TIME_MS = 5000;
const USUAL_HARNESS_WAIT_MS = 3000;

export const JOB_OPTIONS = {
  ...{ image: TEXT, cwd: TEXT, timeout: TEXT, env: TEXTS, secret: TEXTS, label: TEXTS },
  stdin: { ...FLAG, short: "i" },
} as const;

export const JOB_HELP = `  -i, --stdin          pass your standard input on
  --env NAME           pass this variable of your environment on; may be repeated
  --secret NAME        like --env, but sealed while stored and masked in the output
  --label KEY=VALUE    to find the job by; may be repeated
  --cwd DIRECTORY      where the command runs
  --timeout SECONDS    stop the job after this long
  --image VARIANT      one of the connection's image variants
  --json               print the ended job; its output then goes to standard error`;

export const EXIT_HELP =
  "Exits with the job's code, 124 after --timeout, 125 if the job has no code or never ran, and 128 + N after signal N.";

export function fromEnvironment(option: string, names: string[] | undefined): Record<string, string> | undefined {
  const variable = (name: string): [string, string] => {
    if (name.includes("="))
      throw new UsageError(`${option} takes a name only, as others can read a command's arguments`);
    const value = process.env[name];
    if (value === undefined) throw new UsageError(`${option} ${name}: that variable is not set`);
    return [name, value];
  };
  return names && Object.fromEntries(names.map(variable));
}

export function labelsFrom(pairs: string[] | undefined): Record<string, string> | undefined {
  return pairs && Object.fromEntries(pairs.map((pair) => keyAndValue(pair, "--label")));
}

export function noteWaiting({ on, message, position }: Waiting): void {
  note(`waiting on ${on}: ${message}${position ? ` (place ${position})` : ""}`);
}

/** A file or terminal request would resume the run too, but it shows no progress and times out sooner. */
export async function resumeIfPaused(handle: RunHandle): Promise<void> {
  // With the usual retries, so that a wrong address fails soon.
  if ((await handle.get({ retries: 3 })).phase === "Paused") await handle.resume({ onWaiting: noteWaiting });
}

export function noteDropped({ stdout, stderr }: Dropped): void {
  const parts = Object.entries({ output: stdout, error: stderr }).filter(([, bytes]) => bytes > 0);
  const sizes = parts.map(([stream, bytes]) => `${count(bytes, "byte")} of standard ${stream}`);
  note(`edgepool: dropped ${sizes.join(" and ")} here`);
}

/** The callbacks that show a job as it runs. */
export function display({ json, separate }: { json?: boolean; separate?: boolean }, onUpdate?: () => void) {
  let pending: NodeJS.Timeout | undefined;
  return {
    onUpdate: () => {
      clearTimeout(pending);
      onUpdate?.();
    },
    onData: ({ type, bytes }: OutputChunk) =>
      write(json || (separate && type === "stderr") ? process.stderr : process.stdout, bytes),
    onDropped: noteDropped,
    onWaiting: (waiting: Waiting) => {
      clearTimeout(pending);
      // Every job waits for its harness for a moment, which is not worth a line among its own errors.
      if (waiting.on === "harness") pending = setTimeout(noteWaiting, USUAL_HARNESS_WAIT_MS, waiting).unref();
      else noteWaiting(waiting);
    },
    onNotice: ({ message }: Notice) => note(`edgepool: ${message}`),
  };
}

/**
 * Holds an interrupt back until edgepool has stored the job or the run. A stop or a release that arrived first would
 * find nothing, and the job would then keep running.
 */
export class Dispatch {
  isStored = false;
  readonly #interrupted: AbortSignal;
  readonly #stop = new AbortController();
  readonly signal = this.#stop.signal;

  constructor(interrupted: AbortSignal) {
    this.#interrupted = interrupted;
    interrupted.addEventListener("abort", () => {
      setTimeout(() => this.#giveUp(), this.isStored ? 0 : DISPATCH_TIME_MS).unref();
    });
  }

  readonly onUpdate = (): void => {
    this.isStored = true;
    this.#giveUp();
  };

  #giveUp(): void {
    if (this.#interrupted.aborted) this.#stop.abort(this.#interrupted.reason);
  }
}

/** Passes standard input to `work`, and then closes it, as it would keep the process alive. */
export async function withStdin<T>(isWanted: boolean | undefined, work: (stdin?: NodeJS.ReadStream) => Promise<T>) {
  try {
    return await work(isWanted ? process.stdin : undefined);
  } finally {
    if (isWanted) process.stdin.destroy();
  }
}

export function exitCode(job: Job): number {
  if (job.state === "done") return 0;
  note(
    `edgepool: the job ${job.state === "failed" ? "failed" : `was ${job.state}`}: ${job.error ?? "no cause was given"}`,
  );
  // The job has no output, so only the pod's log says why it did not start.
  if (!job.acceptedAt && job.failure?.logTail) note(job.failure.logTail.trimEnd());
  if (job.failure?.reason === "JobTimeout") return TIMED_OUT;
  const code = job.failure?.reason === "JobFailed" ? execResult(job)?.exitCode : undefined;
  return code !== undefined && code > 0 && code < 256 ? code : NO_EXIT_CODE;
}
