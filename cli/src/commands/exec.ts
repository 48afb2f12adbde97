// Commands and shells in a run that is already live.

import { randomUUID } from "node:crypto";

import { ApiError, isTransient, JobError, type Job, type RunHandle } from "#client";

import { FLAG, parse, required, splitCommand, TEXT, UsageError, wholeNumber, type Command } from "../command.ts";
import { workspace, workspaceWithSockets } from "../environment.ts";
import { interruption } from "../interrupt.ts";
import { Dispatch, display, EXIT_HELP, exitCode, fromEnvironment, JOB_HELP, JOB_OPTIONS } from "../job.ts";
import { labelsFrom, NO_EXIT_CODE, PROMPTLY, resumeIfPaused, withStdin } from "../job.ts";
import { note, print } from "../output.ts";
import { commandFor } from "../run-end.ts";
import { attach } from "../terminal.ts";

export const exec: Command = {
  summary: "Run a command in a live run, with its streams apart",
  help: `RUN [OPTIONS] -- COMMAND [ARGUMENT...]

  -t, --tty            run it on a terminal, where nothing is masked or saved
${JOB_HELP}

${EXIT_HELP}
An interrupt stops the command, and keeps the run.`,
  errorCode: NO_EXIT_CODE,

  async run(args) {
    const [own, command] = splitCommand(args);
    const { values, positionals } = parse(own, { ...JOB_OPTIONS, tty: { ...FLAG, short: "t" } }, 1);
    const runId = required(positionals[0], "a run's id");
    if (values.tty) {
      const unsupported = (["env", "secret", "timeout", "label"] as const).find((name) => name in values);
      if (unsupported) throw new UsageError(`--${unsupported} does not work with --tty`);
      return inTerminal(runId, values, command);
    }
    const options = {
      jobId: `cli-${randomUUID()}`,
      cwd: values.cwd,
      labels: labelsFrom(values.label),
      env: fromEnvironment("--env", values.env),
      secretEnv: fromEnvironment("--secret", values.secret),
      timeoutSeconds: wholeNumber(values.timeout, "--timeout"),
    };
    const pool = workspace();
    const dispatch = new Dispatch(interruption());
    const callbacks = display({ json: values.json, separate: true }, dispatch.onUpdate);
    let job: Job;
    try {
      const handle = pool.run(runId, { image: values.image, signal: dispatch.signal });
      ({ job } = await withStdin(values.stdin, (stdin) => handle.exec(command, { ...options, ...callbacks, stdin })));
    } catch (error) {
      if (!(error instanceof JobError)) {
        const wasRefused = !dispatch.isStored && error instanceof ApiError && !isTransient(error);
        const warn = (cause: Error) => note(`edgepool: job ${options.jobId} may still be running: ${cause.message}`);
        if (!wasRefused)
          await pool.stopJob(options.jobId, {}, PROMPTLY).catch((cause: unknown) => warn(cause as Error));
        throw error;
      }
      job = error.job;
    }
    if (values.json) print(true, await pool.getJob(job.jobId), "");
    return exitCode(job);
  },
};

export const shell: Command = {
  summary: "Open a shell in a live run",
  help: `RUN [--cwd DIRECTORY] [--image VARIANT]

It re-attaches by itself after a cut. Exits with the shell's code, or 125 if the shell cannot be reached.`,
  errorCode: NO_EXIT_CODE,

  run(args) {
    const { values, positionals } = parse(args, { cwd: TEXT, image: TEXT }, 1);
    return inTerminal(required(positionals[0], "a run's id"), { ...values, stdin: true });
  },
};

interface TerminalValues {
  image?: string;
  cwd?: string;
  stdin?: boolean;
  json?: boolean;
}

async function inTerminal(runId: string, { image, cwd, stdin, json }: TerminalValues, command?: string[]) {
  const handle = (await workspaceWithSockets()).run(runId, { image, signal: interruption() });
  await resumeIfPaused(handle);
  const screen = json ? process.stderr : process.stdout;
  const exitCode = await withStdin(stdin, (keyboard) => attach(handle, { command, cwd }, screen, keyboard));
  if (exitCode !== 0) await noteEndOfPod(handle, image);
  print(json, { exitCode }, "");
  return exitCode;
}

/** A pod that stops hangs up its terminals, and the exit code alone does not show that. */
async function noteEndOfPod(handle: RunHandle, image = "default"): Promise<void> {
  const run = await handle.get({ ...PROMPTLY, retries: 0 }).catch(() => undefined);
  const pod = run?.pods.findLast((pod) => pod.image === image) ?? run?.pods.at(-1);
  if (!run || !pod || pod.stage === "Ready") return;
  const isReleased = ["Terminating", "Released"].includes(run.phase);
  const event = run.phase === "Paused" ? "was paused" : isReleased ? "was released" : "lost its pod";
  note(
    `\nedgepool: the terminal ended because run ${run.runId} ${event}${pod.failure ? `: ${pod.failure.message}` : ""}`,
  );
  if (run.phase === "Paused") note(`Its files are kept. To give it a new pod: ${commandFor(["resume"], run.runId)}`);
}
