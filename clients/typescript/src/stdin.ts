// Sends a job's standard input by offset, so that a repeated request writes nothing twice.

import { chunksOf, concat, type Bytes, type Data } from "./bytes.ts";
import { hasReason } from "./errors.ts";
import type { Workspace } from "./workspace.ts";

/** The source is paused once this much waits to be sent. */
const BATCH_BYTES = 2 << 20;

/**
 * Sends the data, then the end of input. What arrives during one request goes into the next.
 * It retries until `signal` aborts, as a job may wait for its pod, or leave its input unread, for any length of time.
 */
export async function sendStdin(workspace: Workspace, jobId: string, data: Data, signal: AbortSignal): Promise<void> {
  let [batch, size, offset] = [[] as Bytes[], 0, 0];
  const flush = async (close: boolean) => {
    const bytes = concat(batch);
    [batch, size] = [[], 0];
    await workspace.writeStdin(jobId, bytes, { offset, close }, { signal, retries: Infinity });
    offset += bytes.length;
  };
  const pump = async (fail: (error: unknown) => void) => {
    let sending = Promise.resolve();
    for await (const chunk of chunksOf(data, BATCH_BYTES)) {
      signal.throwIfAborted();
      size += chunk.length;
      // A request can fail while the source is silent.
      if (batch.push(chunk) === 1) (sending = sending.then(() => flush(false))).catch(fail);
      if (size >= BATCH_BYTES) await sending;
    }
    await sending;
    await flush(true);
  };
  try {
    await new Promise((resolve, reject) => void pump(reject).then(resolve, reject));
  } catch (error) {
    // The job wants no more input, as with `yes | head`, or its own result will say what became of it.
    if (!hasReason(error, "stdin_closed", "job_ended", "run_ended", "run_lost", "run_paused")) throw error;
  }
}
