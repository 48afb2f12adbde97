// Runs a job of any kind on any harness. If the harness keeps no output for each job, the pod's log is shown.

import { toBytes, type Data } from "./bytes.ts";
import { EdgepoolError } from "./errors.ts";
import { execResult, reporter, waitForJob, type WaitOptions } from "./jobs.ts";
import { LogFollower } from "./logs.ts";
import type { Dropped, OutputChunk } from "./output.ts";
import { sendStdin } from "./stdin.ts";
import { withTasks } from "./tasks.ts";
import { sleep } from "./time.ts";
import { LONG_WAIT_RETRIES } from "./transport.ts";
import type { Job, NewJob } from "./types.ts";
import type { Workspace } from "./workspace.ts";

export interface JobStreams {
  /** The job's standard input. It is read only as fast as the job takes it. */
  stdin?: Data;
  /** Called with the job's output, byte for byte. If it returns a promise, the next call waits for that. */
  onData?: (chunk: OutputChunk) => unknown;
  /** Called at each place where output is missing, as it passed a limit. */
  onDropped?: (dropped: Dropped) => void;
}

export interface RunJobOptions extends WaitOptions, JobStreams {
  /**
   * Called with the output as text. If the harness keeps no output, that is the pod's log since the dispatch, or
   * failing that the result's `outputTail`; `onData` then gets the same, as `stdout`.
   */
  onOutput?: (text: string) => void;
}

/** A job can be reported as ended just before its last lines reach the log. */
const PAUSES_FOR_LAST_LINES_MS = [0, 100, 400];

export function runJob(workspace: Workspace, job: NewJob, options: RunJobOptions = {}): Promise<Job> {
  const { stdin, onOutput, onData } = options;
  return withTasks(options.signal, async (signal, fork) => {
    const log = onOutput || onData ? await logFromNow(workspace, job, signal) : undefined;
    await workspace.dispatch(
      stdin === undefined ? job : { ...job, spec: { ...job.spec, stdin: true } },
      {},
      { signal },
    );
    if (stdin !== undefined) fork(() => sendStdin(workspace, job.jobId, stdin, signal));

    const report = reporter(options);
    // Whether the harness keeps output is known only once it has accepted the job.
    let onRunning: (view: Job) => void;
    const running = new Promise<Job>((resolve) => (onRunning = resolve));
    const watch = (view: Job) => {
      report(view);
      if (view.state === "running") onRunning(view);
    };
    const ending = waitForJob(workspace, job.jobId, watch, signal);
    fork(() => ending);
    const started = await Promise.race([running, ending]);
    if (stdin !== undefined && started.acceptedAt && !started.edgepool?.output) {
      throw new EdgepoolError("the run's harness takes no standard input; use the reference harness");
    }
    if (!log) return ending;
    if (started.edgepool?.output) await emitOutput(workspace, job.jobId, { ...options, signal });
    else await emitLog(log, ending, { ...options, signal });
    return ending;
  });
}

async function emitOutput(workspace: Workspace, jobId: string, options: RunJobOptions): Promise<void> {
  const { signal, onData, onDropped, onOutput } = options;
  const decoders = { stdout: textDecoder(), stderr: textDecoder() };
  const emit = (text: string) => text && onOutput?.(text);
  for await (const event of workspace.getOutput(jobId, { follow: true, signal, retries: LONG_WAIT_RETRIES })) {
    if (event.type === "dropped") onDropped?.({ stdout: event.stdout, stderr: event.stderr });
    if (!("bytes" in event)) continue;
    if (onOutput) emit(decoders[event.type].decode(event.bytes, { stream: true }));
    await onData?.(event);
  }
  emit(decoders.stdout.decode() + decoders.stderr.decode());
}

/** It keeps a leading byte order mark, which is part of the output. */
export const textDecoder = () => new TextDecoder("utf-8", { ignoreBOM: true });

/** Skips the output of the run's earlier jobs. */
async function logFromNow(workspace: Workspace, job: NewJob, signal: AbortSignal): Promise<LogFollower> {
  const { executionId } = job.spec;
  const runId = job.runId ?? (typeof executionId === "string" && executionId ? executionId : job.jobId);
  const log = new LogFollower(workspace, runId, { image: job.options?.image, signal });
  await log.catchUp(() => undefined, 50).catch(ignoreApiFailure);
  return log;
}

async function emitLog(log: LogFollower, ending: Promise<Job>, options: RunJobOptions): Promise<void> {
  const { signal, onOutput, onData } = options;
  let isSilent = true as boolean;
  const emit = (text: string) => {
    if (!text) return;
    isSilent = false;
    onOutput?.(text);
    onData?.({ type: "stdout", bytes: toBytes(text) });
  };
  const tail = execResult(await whileFollowing(log, emit, ending))?.outputTail ?? "";
  for (const pause of PAUSES_FOR_LAST_LINES_MS) {
    await sleep(pause, signal);
    await log.catchUp(emit).catch(ignoreApiFailure);
    if (log.cursor.recent.includes(tail.slice(-200))) break;
  }
  if (isSilent) emit(tail);
}

async function whileFollowing<T>(log: LogFollower, emit: (text: string) => void, work: Promise<T>): Promise<T> {
  const stop = new AbortController();
  const follow = async () => {
    for await (const text of log.follow(stop.signal)) emit(text);
  };
  const following = follow().catch((error: unknown) => (stop.signal.aborted ? undefined : ignoreApiFailure(error)));
  return (await Promise.all([work.finally(() => stop.abort()), following]))[0];
}

/** A failure to read the log must not fail the job. */
function ignoreApiFailure(error: unknown): undefined {
  if (!(error instanceof EdgepoolError)) throw error;
  return undefined;
}
