import type { Bytes } from "./bytes.ts";
import type { OpenWebSocket } from "./channel.ts";
import { ApiError, EdgepoolError, isTransient, NetworkError } from "./errors.ts";
import { endpoint, errorFrom, Exchange, parseObject } from "./exchange.ts";
import type { Endpoint, EndpointOptions, Message } from "./exchange.ts";
import { backoffMs, sleep } from "./time.ts";
import { currentToken, withToken } from "./token.ts";

export interface CallOptions {
  signal?: AbortSignal;
  /** The timeout of each attempt, including the body. A long poll's `wait` is added to it. Default: 30 s. */
  timeoutMs?: number;
  /** How often to retry after a transient failure. Only idempotent calls are retried. Default: 3. */
  retries?: number;
}

export interface ClientOptions extends EndpointOptions, Omit<CallOptions, "signal"> {
  /** The Worker's address. */
  url: string;
  /** Opens a WebSocket with headers. Without it, a terminal uses a ticket and the global `WebSocket`. */
  webSocket?: OpenWebSocket;
}

export interface Call extends Message {
  /** Whether the call is idempotent. Default: true for every method but POST. */
  repeatable?: boolean;
  /** How long the server may hold the request before it responds. Added to the timeout. */
  heldMs?: number;
  /** Whether it is sent again with a new token after a 401, even though it is not retried otherwise. */
  renewable?: boolean;
  /** Sent without a token. This lets a token's source use the client that it serves. */
  anonymous?: boolean;
}

/** Enough retries for a long wait to survive a deploy or an outage of about two minutes. */
export const LONG_WAIT_RETRIES = 20;
/** How long edgepool holds a call into a pod that is still starting. */
export const POD_WAIT_MS = 55_000;
/** Output, terminals and tunnels carry a heartbeat every 15 s, so a connection that is silent for this long is dead. */
export const SILENCE_TIMEOUT_MS = 40_000;

/** With a longer `Retry-After`, the error is thrown, and the caller can read its `retryAfterMs`. */
const MAX_RETRY_AFTER_MS = 60_000;
/** A connection can die without being closed, so a stream with no data for this long times out. */
const STREAM_IDLE_TIMEOUT_MS = 120_000;
/** An upload gets the time that it would take at 128 kbit/s. */
const SLOWEST_BYTES_PER_MS = 16;

export class Transport {
  readonly endpoint: Endpoint;
  readonly webSocket: OpenWebSocket | undefined;
  readonly #timeoutMs: number;
  readonly #retries: number;

  constructor(options: ClientOptions) {
    this.endpoint = endpoint(options.url, options);
    this.webSocket = options.webSocket;
    this.#timeoutMs = options.timeoutMs ?? 30_000;
    this.#retries = options.retries ?? 3;
  }

  json<T>(call: Call, options: CallOptions = {}): Promise<T> {
    return this.#retrying(call, options, async (exchange, response) => {
      const text = await exchange.guard(response.text());
      exchange.close();
      const answer = response.ok ? parseObject(text) : undefined;
      if (!answer && response.status !== 204) throw errorFrom(this.endpoint.url, response, text);
      return answer as T;
    });
  }

  /** Reads a whole text response. */
  wholeText(call: Call, options: CallOptions = {}): Promise<string> {
    return this.#retrying(call, options, async (exchange, response) => {
      const text = await exchange.guard(response.text());
      exchange.close();
      if (isOfType(response, "text/plain")) return text;
      throw errorFrom(this.endpoint.url, response, text);
    });
  }

  /** Streams a text response. The timeout applies to each chunk; an `endless` stream uses the idle timeout instead. */
  async *text(call: Message, endless: boolean, options: CallOptions = {}): AsyncGenerator<string> {
    const { exchange, response } = await this.#open(
      { ...call, repeatable: false, renewable: true },
      "text/plain",
      options,
    );
    const timeoutMs = endless ? STREAM_IDLE_TIMEOUT_MS : (options.timeoutMs ?? this.#timeoutMs);
    try {
      if (response.body) yield* exchange.read(response.body.pipeThrough(new TextDecoderStream()), timeoutMs);
    } finally {
      exchange.close();
    }
  }

  /** Streams a response of this media type. It is retried only until its headers arrive. */
  async *bytes(call: Call, mediaType: string, options: CallOptions, onOpen?: () => void): AsyncGenerator<Bytes> {
    const { exchange, response } = await this.#open(call, mediaType, options);
    try {
      onOpen?.();
      let size = 0;
      for await (const chunk of response.body ? exchange.read(response.body, SILENCE_TIMEOUT_MS) : []) {
        size += chunk.length;
        yield chunk;
      }
      // A proxy can turn a broken stream into one that ends normally.
      const expected = Number(response.headers.get("x-file-size") ?? size);
      if (size !== expected) throw new NetworkError(`the answer ended after ${size} of ${expected} bytes`);
    } finally {
      exchange.close();
    }
  }

  token({ timeoutMs = this.#timeoutMs, signal }: CallOptions): Promise<string> {
    return currentToken(this.endpoint.token, timeoutMs, signal);
  }

  #open(call: Call, mediaType: string, options: CallOptions): Promise<{ exchange: Exchange; response: Response }> {
    return this.#retrying(call, options, async (exchange, response) => {
      if (isOfType(response, mediaType)) return { exchange, response };
      throw errorFrom(this.endpoint.url, response, await exchange.guard(response.text()));
    });
  }

  /** If `receive` succeeds, closing the exchange is left to it. */
  async #retrying<T>(
    call: Call,
    options: CallOptions,
    receive: (exchange: Exchange, response: Response) => Promise<T>,
  ): Promise<T> {
    const isRepeatable = call.repeatable ?? call.method !== "POST";
    const retries = isRepeatable ? (options.retries ?? this.#retries) : 0;
    const sendingMs = (call.bytes?.length ?? 0) / SLOWEST_BYTES_PER_MS;
    const timeoutMs = Math.ceil((options.timeoutMs ?? this.#timeoutMs) + (call.heldMs ?? 0) + sendingMs);
    const attempt = async (token?: string) => {
      const exchange = new Exchange(this.endpoint, timeoutMs, options.signal);
      try {
        return await receive(exchange, await exchange.send(call, token));
      } catch (error) {
        exchange.close();
        throw error;
      }
    };
    for (let failures = 1; ; failures++) {
      try {
        if (call.anonymous) return await attempt();
        // A write that its token's expiry cut off may have taken effect, so it is not sent again.
        if (!isRepeatable && !call.renewable) return await attempt(await this.token(options));
        return await withToken(() => this.token(options), attempt);
      } catch (error) {
        const retryAfterMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
        if (failures > retries || !isTransient(error) || retryAfterMs > MAX_RETRY_AFTER_MS) throw error;
        await sleep(retryAfterMs + backoffMs(failures), options.signal);
      }
    }
  }
}

function isOfType({ ok, status, headers }: Response, mediaType: string): boolean {
  return status === 204 || (ok && (headers.get("content-type") ?? "").startsWith(mediaType));
}

/** Encodes an id as one path segment. */
export function segment(id: string): string {
  // URL parsers resolve dots even when they are escaped: releasing the run `..` would delete its workspace.
  if (["", ".", ".."].includes(id)) throw new EdgepoolError(`"${id}" is not a valid id`);
  return encodeURIComponent(id);
}
