import { randomUUID } from "node:crypto";

import { ApiError, isTransient, type Job, type NewJob, type RunHandle, type Workspace } from "#client";

import { FLAG, parse, splitCommand, TEXT, TEXTS, UsageError, wholeNumber, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { interruption } from "../interrupt.ts";
import { Dispatch, display, EXIT_HELP, exitCode, fromEnvironment, JOB_HELP, JOB_OPTIONS } from "../job.ts";
import { labelsFrom, NO_EXIT_CODE, noteWaiting, PATIENTLY, PROMPTLY, withStdin } from "../job.ts";
import { note, print } from "../output.ts";
import { commandFor, isPersistent, keepOrRelease, warnOfLiveRun } from "../run-end.ts";
import { download } from "../transfer/download.ts";
import { downloadPaths, uploadPaths, type Paths } from "../transfer/paths.ts";
import { sync } from "../transfer/sync.ts";
import { upload } from "../transfer/upload.ts";
import { walk } from "../transfer/walk.ts";

const OPTIONS = {
  ...JOB_OPTIONS,
  ...{ run: TEXT, size: TEXT, priority: TEXT, upload: TEXTS, download: TEXTS },
  ...{ keep: FLAG, "keep-on-failure": FLAG, separate: FLAG },
  ...{ persistent: FLAG, repo: TEXT, ref: TEXT },
};
type Values = ReturnType<typeof parse<typeof OPTIONS>>["values"];
type RunJob = NewJob & { runId: string };

export const run: Command = {
  summary: "Run a command in a pod, and exit with its code",
  help: `[OPTIONS] -- COMMAND [ARGUMENT...]

  --upload DIR[:TO]    first copy a folder's contents, or a file, to the working directory or TO; may be repeated.
                       It leaves out .git, and what .gitignore and .edgepoolignore name
  --download PATH[:TO] afterwards copy a file or a folder back, also if the command failed; may be repeated
  --run ID             the run to join or start; jobs of one run share a pod and its files
  --keep               do not release the run at the end; an interrupt then only stops the job
  --keep-on-failure    keep the run if the command fails, and print how to open a shell in it
  --persistent         keep the working directory past the pod, so that the run can be paused. A persistent run is
                       always kept, also one that --run joins, until edgepool release
  --repo KEY           start with a checkout of one of the connection's repos
  --ref REF            its branch, tag or commit, in place of the default branch
  --separate           send the job's standard error to standard error, not to standard output
  --size NAME          a key of the connection's resourcesBySize
  --priority NUMBER    higher leaves the queue sooner; write a negative one as --priority=-5
${JOB_HELP}

${EXIT_HELP}`,
  errorCode: NO_EXIT_CODE,

  async run(args) {
    const [own, command] = splitCommand(args);
    const { values } = parse(own, OPTIONS);
    const job = jobFrom(values, command);
    const { runId } = job;
    const pool = workspace();
    const downloads = (values.download ?? []).map(downloadPaths);
    // Before any request, so that a mistyped folder costs no pod.
    const uploads = (values.upload ?? []).map(uploadPaths).map(({ from, to }) => ({ tree: walk(from, true), to }));

    const interrupted = interruption();
    const handle = pool.run(runId, { image: values.image, signal: interrupted, ...PATIENTLY });
    let isOpen = false as boolean;
    let dispatch: Dispatch | undefined;
    let ended: Job, isDownloaded: boolean;
    try {
      if (uploads.length > 0) {
        const options = { image: values.image, instanceSize: values.size, persistent: values.persistent };
        const { priority, labels, source } = job;
        await pool.openRun({ runId, options, priority, labels, source, signal: interrupted, onWaiting: noteWaiting });
        isOpen = true;
        const send = values.keep || values["keep-on-failure"] || values.run || values.persistent ? sync : upload;
        for (const { tree, to } of uploads) await send(handle, tree, to);
      }
      interrupted.throwIfAborted();
      const { signal, onUpdate } = (dispatch = new Dispatch(interrupted));
      const callbacks = { ...display(values, onUpdate), signal };
      ended = await withStdin(values.stdin, (stdin) => pool.runJob(job, { ...callbacks, stdin }));
      isDownloaded = await downloadAll(handle, downloads, interrupted);
    } catch (error) {
      // A refused job created no run, so a failed release needs no warning.
      const wasRefused = !isOpen && !dispatch?.isStored && error instanceof ApiError && !isTransient(error);
      // The refusal may be that the joined run is not persistent. Releasing it would delete files that the user wants.
      if (wasRefused && values.persistent) throw error;
      const undoing = undo(pool, job, values, dispatch !== undefined);
      await undoing.catch((cause: unknown) => wasRefused || warnOfLiveRun(runId, cause));
      if (values.keep && uploads.length > 0 && !wasRefused) note(`kept run ${runId}`);
      throw error;
    }
    await finish(pool, ended, values, ended.state !== "done" || !isDownloaded);
    print(values.json, ended, "");
    return exitCode(ended) || (isDownloaded ? 0 : NO_EXIT_CODE);
  },
};

function jobFrom(values: Values, command: string[]): RunJob {
  if (values.ref && !values.repo) throw new UsageError("--ref needs --repo");
  const jobId = `cli-${randomUUID()}`;
  const base = wholeNumber(values.priority, "--priority");
  const [env, secretEnv] = [fromEnvironment("--env", values.env ?? []), fromEnvironment("--secret", values.secret)];
  return {
    jobId,
    runId: values.run ?? jobId,
    kind: "exec",
    labels: labelsFrom(values.label),
    spec: { command, cwd: values.cwd, env, secretEnv },
    source: values.repo === undefined ? undefined : { repo: values.repo, ref: values.ref },
    options: {
      image: values.image,
      instanceSize: values.size,
      timeoutSeconds: wholeNumber(values.timeout, "--timeout"),
      persistent: values.persistent,
    },
    priority: base === undefined ? undefined : { base },
  };
}

/** A download that fails must hide neither the others nor the job's exit code. */
async function downloadAll(handle: RunHandle, downloads: Paths[], interrupted: AbortSignal): Promise<boolean> {
  let isWhole = true;
  for (const { from, to } of downloads) {
    try {
      await download(handle, from, to);
    } catch (error) {
      interrupted.throwIfAborted();
      note(`edgepool: could not download ${from}: ${(error as Error).message}`);
      isWhole = false;
    }
  }
  return isWhole;
}

/** The run that `--run` joins may be persistent too. */
const mayBePersistent = (values: Values) => Boolean(values.persistent ?? values.run);

/** After an error or an interrupt. */
async function undo(pool: Workspace, { jobId, runId }: RunJob, values: Values, wasSent: boolean): Promise<void> {
  const isKept = values.keep ?? (mayBePersistent(values) && (await isPersistent(pool, runId)));
  if (isKept && wasSent) await pool.stopJob(jobId, {}, PROMPTLY);
  // This reads the run again, as the stop releases a persistent run whose first pod has not started.
  if (!values.keep) await keepOrRelease(pool, runId, isKept);
}

async function finish(pool: Workspace, { runId, state }: Job, values: Values, hasFailed: boolean): Promise<void> {
  // A lost job has no pod to look into.
  const offersShell = values["keep-on-failure"] && hasFailed && state !== "lost";
  if (values.keep || offersShell) note(`kept run ${runId}`);
  else await keepOrRelease(pool, runId, mayBePersistent(values)).catch((cause: unknown) => warnOfLiveRun(runId, cause));
  const image = values.image ? [`--image=${values.image}`] : [];
  if (offersShell) note(`To look around in it: ${commandFor(["shell", ...image], runId)}`);
}
