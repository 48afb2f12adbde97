// Reads a job's output by offset, over as many connections as that takes.

import { ApiError, EdgepoolError, hasReason, isTransient, NetworkError } from "./errors.ts";
import { parseObject, type Message } from "./exchange.ts";
import { decodeFrames, FRAMES_MEDIA_TYPE, type Frame } from "./frames.ts";
import { hasEnded } from "./jobs.ts";
import { backoffMs, sleep } from "./time.ts";
import { isTokenRefusal } from "./token.ts";
import { LONG_WAIT_RETRIES, POD_WAIT_MS, type CallOptions, type Transport } from "./transport.ts";
import type { ErrorBody, Job } from "./types.ts";

export interface OutputOptions extends CallOptions {
  /** Default: both, in order of arrival. */
  stream?: "stdout" | "stderr" | "both";
  /** How many bytes of that stream to skip. */
  offset?: number;
  /** Go on until the job ends. */
  follow?: boolean;
}

export interface OutputChunk {
  type: "stdout" | "stderr";
  bytes: Uint8Array;
}

/** How many bytes of each stream are missing at this point. */
export interface Dropped {
  stdout: number;
  stderr: number;
}

export type OutputEvent =
  | OutputChunk
  | ({ type: "dropped" } & Dropped)
  | { type: "job"; job: Job }
  | { type: "end"; outcome: Pick<Job, "state" | "error" | "failure"> & { result?: unknown } };

const POD_DELAYS = ["pod_unreachable", "run_not_ready"];
/** An error frame has a code, but no status. */
const STATUS_BY_CODE: Partial<Record<string, number>> = {
  ...{ validation: 400, unauthorized: 401, forbidden: 403, not_found: 404, conflict: 409 },
  ...{ rate_limited: 429, unavailable: 502 },
};

/** `first` replaces the first request. The last event is `end`. */
export async function* readOutput(
  transport: Transport,
  path: string,
  options: OutputOptions,
  first?: Message,
): AsyncGenerator<OutputEvent> {
  const { stream, follow, signal } = options;
  let offset = options.offset ?? 0;
  let job: Job | undefined;
  // Attempts since the last output or heartbeat, and how many of them count as an outage.
  let [attempts, failures] = [0, 0];
  for (let isResuming = false as boolean; ;) {
    const resume = { method: "GET", path, query: { stream, follow, offset, framed: true } } as const;
    // Until a first answer, the usual retries apply, so that a wrong address fails soon.
    const call = {
      ...(isResuming ? resume : (first ?? resume)),
      repeatable: !isResuming,
      renewable: true,
      heldMs: POD_WAIT_MS,
    };
    let end: OutputEvent | undefined;
    let isOpen = false as boolean;
    try {
      const chunks = transport.bytes(call, FRAMES_MEDIA_TYPE, options, () => (isResuming = isOpen = true));
      for await (const frame of decodeFrames(chunks)) {
        const event = eventOf(frame);
        if (!event || "bytes" in event || event.type === "dropped") attempts = failures = 0;
        if (event?.type === "end") end = event;
        else if (event) yield event;
        if (event?.type === "job") job = event.job;
        else if (event) offset += sizeOf(event);
      }
      if (!end) throw new NetworkError(`the output from ${transport.endpoint.url} broke off at byte ${offset}`);
    } catch (error) {
      // While the job lives, edgepool decides how long its pod may be out of reach.
      const isPodDelay = hasReason(error, ...POD_DELAYS) && job && !hasEnded(job);
      // The token expired under an open stream. The next request shows whether there is a new one.
      const isExpiry = isOpen && isTokenRefusal(error) && typeof transport.endpoint.token === "function";
      if (!isResuming || !(isExpiry || isTransient(error)) || (!isPodDelay && ++failures > LONG_WAIT_RETRIES))
        throw error;
      await sleep(backoffMs(++attempts), signal);
      continue;
    }
    // The end is held back until the stream has closed, by when edgepool has recorded it. A caller that released the
    // run any sooner would cancel the job.
    yield end;
    return;
  }
}

function sizeOf(event: OutputEvent): number {
  if (event.type === "dropped") return event.stdout + event.stderr;
  return "bytes" in event ? event.bytes.length : 0;
}

function eventOf({ type, payload }: Frame): OutputEvent | undefined {
  if (type === "heartbeat") return undefined;
  if (type === "stdout" || type === "stderr") return { type, bytes: payload };
  const value = parseObject(new TextDecoder().decode(payload));
  if (!value) throw new EdgepoolError(`the output's ${type} frame is not a JSON object`);
  switch (type) {
    case "dropped":
      return { type, stdout: Number(value.stdout), stderr: Number(value.stderr) };
    case "job":
      return { type, job: value as Job };
    case "end":
      return { type, outcome: value as Job };
    case "error": {
      const body = value.error as ErrorBody;
      throw new ApiError(STATUS_BY_CODE[body.code] ?? 500, body);
    }
  }
}
