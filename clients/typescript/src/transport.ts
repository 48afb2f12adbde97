import { ApiError, EdgepoolError, isTransient, UnexpectedAnswerError } from "./errors.ts";
import { endpoint, Exchange, parseObject, type Endpoint, type EndpointOptions, type Message } from "./exchange.ts";
import { backoffMs, sleep } from "./time.ts";
import type { ErrorBody } from "./types.ts";

export interface CallOptions {
  signal?: AbortSignal;
  /** For each attempt, body included, on top of any time that the server is asked to wait. Default: 30 s. */
  timeoutMs?: number;
  /** Further attempts after a failure that may pass, for calls that are safe to repeat. Default: 3. */
  retries?: number;
}

export interface ClientOptions extends EndpointOptions, Omit<CallOptions, "signal"> {
  /** The Worker's address. */
  url: string;
}

export interface Call extends Message {
  /** Whether sending it twice does what sending it once does. Default: every method but POST. */
  repeatable?: boolean;
  /** How long the server may rightly take before it answers. */
  heldMs?: number;
}

/** Carries a long wait through a deploy or an outage of about two minutes. */
export const PATIENT_RETRIES = 20;

/** A longer `Retry-After` is left to the caller, who finds it on the error. */
const LONGEST_PAUSE_MS = 60_000;
/** A connection can die without a word, so a stream that is silent for this long is given up. */
const STREAM_SILENCE_MS = 120_000;

export class Transport {
  readonly endpoint: Endpoint;
  readonly #timeoutMs: number;
  readonly #retries: number;

  constructor(options: ClientOptions) {
    this.endpoint = endpoint(options.url, options);
    this.#timeoutMs = options.timeoutMs ?? 30_000;
    this.#retries = options.retries ?? 3;
  }

  async json<T>(call: Call, options: CallOptions = {}): Promise<T> {
    const retries = (call.repeatable ?? call.method !== "POST") ? (options.retries ?? this.#retries) : 0;
    for (let failures = 1; ; failures++) {
      try {
        return (await this.#attempt(call, options)) as T;
      } catch (error) {
        const askedMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
        if (failures > retries || !isTransient(error) || askedMs > LONGEST_PAUSE_MS) throw error;
        await sleep(askedMs + backoffMs(failures), options.signal);
      }
    }
  }

  /** A text answer, piece by piece. The time limit holds for each piece of a body that is not `endless`. */
  async *text(call: Message, endless: boolean, options: CallOptions = {}): AsyncGenerator<string> {
    const timeoutMs = options.timeoutMs ?? this.#timeoutMs;
    const exchange = new Exchange(this.endpoint, timeoutMs, options.signal);
    try {
      const response = await exchange.send(call);
      if (response.status === 204) return;
      if (!response.ok || !response.body || !response.headers.get("content-type")?.startsWith("text/plain")) {
        throw this.#refusal(response, await exchange.guard(response.text()));
      }
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (;;) {
        exchange.limit(endless ? STREAM_SILENCE_MS : timeoutMs);
        const piece = await exchange.guard(reader.read());
        if (piece.done) return;
        yield piece.value;
      }
    } finally {
      exchange.close();
    }
  }

  async #attempt(call: Call, options: CallOptions): Promise<unknown> {
    const timeoutMs = (options.timeoutMs ?? this.#timeoutMs) + (call.heldMs ?? 0);
    const exchange = new Exchange(this.endpoint, timeoutMs, options.signal);
    try {
      const response = await exchange.send(call);
      const text = await exchange.guard(response.text());
      if (response.status === 204) return undefined;
      const answer = response.ok ? parseObject(text) : undefined;
      if (!answer) throw this.#refusal(response, text);
      return answer;
    } finally {
      exchange.close();
    }
  }

  #refusal(response: Response, text: string): EdgepoolError {
    const body = parseObject(text)?.error as Partial<ErrorBody> | null | undefined;
    if (typeof body?.details?.reason !== "string") return new UnexpectedAnswerError(this.endpoint.url, response.status);
    const seconds = Number(response.headers.get("retry-after") ?? NaN);
    return new ApiError(response.status, body as ErrorBody, seconds >= 0 ? seconds * 1000 : undefined);
  }
}

/** An id as one path segment. */
export function segment(id: string): string {
  // URL parsers resolve dots even when they are escaped: releasing the run `..` would delete its workspace.
  if (["", ".", ".."].includes(id)) throw new EdgepoolError(`"${id}" is not a valid id`);
  return encodeURIComponent(id);
}
