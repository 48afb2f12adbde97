// What becomes of a run when `edgepool run` ends.

import { hasReason, type Workspace } from "#client";

import { PROMPTLY } from "./job.ts";
import { note, shellQuoted } from "./output.ts";

/** A persistent run is kept, as a release would delete its files. */
export async function keepOrRelease(pool: Workspace, runId: string, mayBePersistent: boolean): Promise<void> {
  if (!mayBePersistent || !(await isPersistent(pool, runId))) return pool.releaseRun(runId, PROMPTLY);
  note(`kept run ${runId}, which pauses when it is idle`);
  note(`To go on: edgepool run ${shellQuoted(`--run=${runId}`)} -- COMMAND`);
  note(`To free its slot now: ${commandFor(["pause"], runId)}`);
  note(`To delete its files: ${commandFor(["release"], runId)}`);
}

export async function isPersistent(pool: Workspace, runId: string): Promise<boolean> {
  try {
    return (await pool.getRun(runId, {}, PROMPTLY)).persistent !== undefined;
  } catch (error) {
    if (hasReason(error, "unknown_run")) return false;
    throw error;
  }
}

/** A failed release is no error, as it must not hide how the job went. */
export function warnOfLiveRun(runId: string, cause: unknown): void {
  note(`edgepool: run ${runId} may still be live, until its idle timeout: ${(cause as Error).message}`);
}

/** A line for the user's shell. */
export function commandFor(words: string[], runId: string): string {
  return ["edgepool", ...words, ...(runId.startsWith("-") ? ["--"] : []), runId].map(shellQuoted).join(" ");
}
