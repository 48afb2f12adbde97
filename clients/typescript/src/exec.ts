// Runs a command in a live run, in one request.

import { EdgepoolError } from "./errors.ts";
import { execResult, reporter, waitForJob, type WaitOptions } from "./jobs.ts";
import type { Dropped } from "./output.ts";
import { textDecoder, type JobStreams } from "./run-job.ts";
import { sendStdin } from "./stdin.ts";
import { withTasks } from "./tasks.ts";
import type { CallOptions } from "./transport.ts";
import type { Job, NewJob } from "./types.ts";
import type { Workspace } from "./workspace.ts";

export interface CommandOptions {
  /** Default: a random one. A command with an id that was used before is not run again. */
  jobId?: string;
  cwd?: string;
  env?: Record<string, string>;
  /** Like `env`, but sealed while stored and masked in the output. */
  secretEnv?: Record<string, string>;
  timeoutSeconds?: number;
  /** To find the job by. */
  labels?: Record<string, string>;
  signal?: AbortSignal;
}

export interface ExecOptions extends CommandOptions, JobStreams, WaitOptions {}

/** With `onData`, `stdout` and `stderr` stay empty, so that output of any size can pass. */
export interface CommandOutput {
  stdout: string;
  stderr: string;
  dropped: Dropped;
}

export interface CommandResult extends CommandOutput {
  exitCode: number;
  job: Job;
}

/** The command has no exit code of its own: it timed out, was stopped, never started or lost its pod. */
export class JobError extends EdgepoolError {
  override name = "JobError";
  readonly job: Job;
  /** What it wrote until then. */
  readonly output: CommandOutput;

  constructor(job: Job, output: CommandOutput) {
    super(`the job ${job.state === "failed" ? "failed" : `was ${job.state}`}: ${job.error ?? "no cause was given"}`);
    this.job = job;
    this.output = output;
  }
}

export function exec(workspace: Workspace, newJob: NewJob, options: ExecOptions & CallOptions): Promise<CommandResult> {
  const { stdin, onData, onDropped, timeoutMs, retries } = options;
  const report = reporter(options);
  const output = { stdout: "", stderr: "", dropped: { stdout: 0, stderr: 0 } };
  const decoders = { stdout: textDecoder(), stderr: textDecoder() };

  return withTasks(options.signal, async (signal, fork) => {
    let job: Job | undefined;
    for await (const event of workspace.dispatchWithOutput(newJob, { signal, timeoutMs, retries })) {
      if (event.type === "job") {
        // Before its first view, the job may not exist yet.
        if (!job && stdin !== undefined) fork(() => sendStdin(workspace, newJob.jobId, stdin, signal));
        report((job = event.job));
      } else if (event.type === "dropped") {
        output.dropped.stdout += event.stdout;
        output.dropped.stderr += event.stderr;
        onDropped?.({ stdout: event.stdout, stderr: event.stderr });
      } else if (event.type === "end") {
        // The harness cannot tell a timeout from a stop, so any other end is read from edgepool.
        job = job && event.outcome.state === "done" ? { ...job, waiting: undefined, ...event.outcome } : undefined;
      } else if (onData) {
        await onData(event);
      } else {
        output[event.type] += decoders[event.type].decode(event.bytes, { stream: true });
      }
    }
    output.stdout += decoders.stdout.decode();
    output.stderr += decoders.stderr.decode();

    job ??= await waitForJob(workspace, newJob.jobId, report, signal);
    const exitCode = execResult(job)?.exitCode;
    const hasExited = job.state === "done" || job.failure?.reason === "JobFailed";
    if (!hasExited || exitCode === undefined) throw new JobError(job, output);
    return { ...output, exitCode, job };
  });
}
