import type { Bytes } from "./bytes.ts";
import { ApiError, EdgepoolError, NetworkError, TimeoutError, UnexpectedAnswerError } from "./errors.ts";
import { LONGEST_TIMER_MS } from "./time.ts";
import { checkToken, type TokenSource } from "./token.ts";
import type { ErrorBody } from "./types.ts";

export type Fetch = (url: string, init: RequestInit) => Promise<Response>;

export interface Endpoint {
  /** Without a trailing slash. */
  url: string;
  token: string | TokenSource;
  fetch: Fetch;
  headers: Record<string, string>;
}

export interface Message {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  /** A list repeats its parameter. */
  query?: Record<string, string | string[] | number | boolean | undefined>;
  headers?: Record<string, string>;
  /** Sent as JSON. */
  body?: unknown;
  /** Sent as it is, in place of `body`. */
  bytes?: Bytes;
}

export interface EndpointOptions {
  /** With a function, a request or stream that is cut off by its token's expiry goes on with the next token. */
  token: string | TokenSource;
  /** Sent with every request, such as the service token of a deployment behind Cloudflare Access. */
  headers?: Record<string, string>;
  /** Replaces the global `fetch`. In a Worker, this can be a service binding's `fetch`. */
  fetch?: Fetch;
}

export function endpoint(address: string, options: EndpointOptions): Endpoint {
  const url = URL.canParse(address.trim()) ? new URL(address.trim()) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
    throw new EdgepoolError("the URL must start with https:// or http://, and hold no user name or password");
  }
  return {
    url: url.origin + url.pathname.replace(/\/+$/, ""),
    token: typeof options.token === "function" ? options.token : checkToken(options.token),
    // Browsers and Workers refuse a fetch that is called as another object's method.
    fetch: (target, init) => (options.fetch ?? fetch)(target, init),
    headers: options.headers ?? {},
  };
}

export function headersFor({ headers }: Endpoint, token: string | undefined): Record<string, string> {
  return token === undefined ? headers : { ...headers, authorization: `Bearer ${token}` };
}

export function withQuery(address: string, query: Message["query"] = {}): string {
  const url = new URL(address);
  for (const [name, value] of Object.entries(query)) {
    if (Array.isArray(value)) for (const each of value) url.searchParams.append(name, each);
    else if (value !== undefined) url.searchParams.set(name, String(value));
  }
  return url.href;
}

/** The error for an answer that is not the expected one. */
export function errorFrom(url: string, { status, headers }: Pick<Response, "status" | "headers">, text: string): Error {
  const body = parseObject(text)?.error as Partial<ErrorBody> | null | undefined;
  if (typeof body?.details?.reason !== "string") return new UnexpectedAnswerError(url, status);
  const seconds = Number(headers.get("retry-after") ?? NaN);
  return new ApiError(status, body as ErrorBody, seconds >= 0 ? seconds * 1000 : undefined);
}

/** One request and its response. The timeout runs until `close`, so it also covers reading the body. */
export class Exchange {
  readonly #endpoint: Endpoint;
  readonly #callerSignal: AbortSignal | undefined;
  readonly #controller = new AbortController();
  readonly #abort = () => {
    this.#controller.abort(this.#callerSignal?.reason);
  };
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(endpoint: Endpoint, timeoutMs: number, signal?: AbortSignal) {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", this.#abort);
    this.#endpoint = endpoint;
    this.#callerSignal = signal;
    this.resetTimeout(timeoutMs);
  }

  /** Restarts the timeout. */
  resetTimeout(ms: number): void {
    clearTimeout(this.#timer);
    const expire = () => {
      this.#controller.abort(new TimeoutError(`${this.#endpoint.url} did not answer within ${ms / 1000} s`));
    };
    this.#timer = setTimeout(expire, Math.min(ms, LONGEST_TIMER_MS));
  }

  send({ method, path, query, body, bytes, headers: own }: Message, token: string | undefined): Promise<Response> {
    const headers = { ...headersFor(this.#endpoint, token), ...own };
    if (body !== undefined) headers["content-type"] = "application/json";
    if (bytes) headers["content-type"] = "application/octet-stream";
    // Following a redirect would send the body, with its secrets, to wherever it points.
    const init = {
      method,
      headers,
      body: bytes ?? JSON.stringify(body),
      redirect: "manual",
      signal: this.#controller.signal,
    } as const;
    return this.guard(this.#endpoint.fetch(withQuery(this.#endpoint.url + path, query), init));
  }

  /** Yields a body. Only the wait for each chunk is timed, so the consumer may be slow. */
  async *read<T>(body: ReadableStream<T>, timeoutMs: number): AsyncGenerator<T> {
    for (const reader = body.getReader(); ;) {
      this.resetTimeout(timeoutMs);
      const piece = await this.guard(reader.read());
      clearTimeout(this.#timer);
      if (piece.done) return;
      yield piece.value;
    }
  }

  /** Converts a failure of `operation` to the abort reason or a `NetworkError`. */
  async guard<T>(operation: Promise<T>): Promise<T> {
    try {
      return await operation;
    } catch (cause) {
      this.#controller.signal.throwIfAborted();
      throw new NetworkError(`could not reach ${this.#endpoint.url}: ${innermostMessage(cause)}`, { cause });
    }
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#callerSignal?.removeEventListener("abort", this.#abort);
    this.#controller.abort();
  }
}

/** Node says only "fetch failed", and keeps the reason in `cause`. */
function innermostMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return (error.cause === undefined ? "" : innermostMessage(error.cause)) || error.message;
}

/** `undefined` unless the text is a JSON object. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}
