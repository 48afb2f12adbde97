// Waits for a run's pod, after the run was opened or resumed.

import { EdgepoolError } from "./errors.ts";
import { LONG_WAIT_RETRIES } from "./transport.ts";
import type { Pod, Run, Waiting } from "./types.ts";
import type { Workspace } from "./workspace.ts";

export interface StartOptions {
  /** Ends the wait for the pod. It does not apply to the handle. */
  signal?: AbortSignal;
  /** Called when the reason for waiting, or the position in the queue, changes. */
  onWaiting?: (waiting: Waiting) => void;
}

const LONG_POLL_SECONDS = 3;

export async function waitForPod(
  workspace: Workspace,
  run: Run,
  wantedImage: string | undefined,
  { signal, onWaiting }: StartOptions,
): Promise<Run> {
  // A persistent run goes on with the image that it had.
  const image = run.persistent ? run.pods.at(-1)?.image : wantedImage;
  for (let said = ""; !isReady(run, image);) {
    const reason = JSON.stringify([run.waiting?.message, run.waiting?.position]);
    if (run.waiting && reason !== said) onWaiting?.(run.waiting);
    said = reason;
    const query = { after: run.version, wait: LONG_POLL_SECONDS };
    run = await workspace.getRun(run.runId, query, { signal, retries: LONG_WAIT_RETRIES });
  }
  return run;
}

/** Throws if the pod will never be ready. A run in a manifest pool has no pods. */
function isReady(run: Run, image = "default"): boolean {
  const pod = run.pods.findLast((pod) => pod.image === image);
  if (pod ? pod.stage === "Ready" : run.phase === "Ready") return true;
  if (pod ? !["Deleting", "Gone"].includes(pod.stage) : ["Queued", "Pending"].includes(run.phase)) return false;
  const cause = pod?.failure?.message ?? (run.phase === "Paused" ? "it was paused" : "it was released");
  throw new EdgepoolError(`run ${run.runId} did not start: ${[cause, ...lastWords(pod, cause)].join("\n")}`);
}

/** A failed container's last log lines, which say why it ended. Unlike `logTail`, they come with the failure. */
function lastWords(pod: Pod | undefined, cause: string): string[] {
  const messages = (pod?.containers ?? []).map(({ lastTerminated }) => lastTerminated?.message?.trim() ?? "");
  return messages.filter((message) => !cause.includes(message));
}
