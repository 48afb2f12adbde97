// The JavaScript side of the edge, which wasm-bindgen bundles with the Worker. It decides nothing: it only batches.
// Each trip between the wasm and the runtime costs far more than its work, so a message's head crosses as one text
// with a part on each line.

interface Fetcher {
  fetch(target: Request | string, init?: RequestInit): Promise<Response>;
}
type Objects = Record<string, { getByName(name: string): Fetcher }>;

/** A body of this size is read in one call, which costs far less than a stream. It is under every cap. */
const SMALL_BODY_BYTES = 16 << 10;

// Every wake of a Rust future takes a microtask, and the runtime's own function wraps each in a native object.
const settled = Promise.resolve();
globalThis.queueMicrotask = (task) =>
  void settled.then(() => {
    try {
      task();
    } catch (error) {
      reportError(error);
    }
  });

/** The method, the path and the query. The runtime has already parsed and normalised the URL. */
export function targetOf({ method, url }: Request): string {
  const target = url.slice(url.indexOf("/", "https://".length));
  return `${method}\n${target.includes("?") ? target.replace("?", "\n") : `${target}\n`}`;
}

/** A missing header is an empty line. */
export function headOf(request: Request): string {
  const { headers } = request;
  return [targetOf(request), headers.get("authorization"), headers.get("origin"), headers.get("x-request-id")].join(
    "\n",
  );
}

export function hasSmallBody({ headers }: Request | Response): boolean {
  return Number(headers.get("content-length") ?? NaN) <= SMALL_BODY_BYTES && !headers.has("content-encoding");
}

export function respond(status: number, headers: string, body?: string | ReadableStream): Response {
  return new Response(body, { status, headers: headersOf(headers.split("\n")) });
}

export async function callObject(env: Objects, binding: string, name: string, request: Request): Promise<Response> {
  const namespace = env[binding];
  if (!namespace) throw new Error(`the Worker has no binding named ${binding}`);
  return namespace.getByName(name).fetch(request);
}

/** One outbound request. */
class Exchange {
  readonly #controller = new AbortController();
  /** The status and the headers. Where the body came with them, a carriage return and the body follow. */
  readonly answer: Promise<string>;
  /** Set once `answer` has resolved. */
  response?: Response;

  constructor(fetcher: Fetcher, head: string, body: BodyInit | undefined, needsText: boolean) {
    const [method, url = "", ...headers] = head.split("\n");
    const { signal } = this.#controller;
    // Only `Authorization` would be kept from another origin, and a proxied path can look like a cacheable file.
    const init = { method, headers: headersOf(headers), body, redirect: "manual", cache: "no-store", signal } as const;
    this.answer = this.#run(fetcher, url, init, needsText);
  }

  abort(): void {
    this.#controller.abort();
  }

  async #run(fetcher: Fetcher, url: string, init: RequestInit, needsText: boolean): Promise<string> {
    const response = (this.response = await fetcher.fetch(url, init));
    const { status, headers } = response;
    const type = headers.get("content-type") ?? "";
    // Only a refusal or a stranger's page needs all of the headers.
    const isUsual = response.ok && type.startsWith("application/json") && !headers.has("warning");
    const head = isUsual ? `${status}\ncontent-type\n${type}` : [status, ...[...headers].flat()].join("\n");
    return needsText && hasSmallBody(response) ? `${head}\r${await response.text()}` : head;
  }
}

/** `head` is the method, the URL and the headers. `body` is a view of the wasm's memory, and so is copied. */
export function startExchange(
  fetcher: Fetcher,
  head: string,
  body: Uint8Array | undefined,
  isChunked: boolean,
  needsText: boolean,
) {
  const bytes = body?.slice();
  // A stream's length is unknown, so it is sent chunked.
  return new Exchange(fetcher, head, bytes && isChunked ? streamOf(bytes) : bytes, needsText);
}

function streamOf(bytes: Uint8Array): ReadableStream {
  return new ReadableStream({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  });
}

/** Names and values take turns in `lines`. The runtime reads an object faster than a list of pairs. */
function headersOf(lines: string[]): Record<string, string> {
  const headers: Record<string, string> = {};
  for (let at = 0; at + 1 < lines.length; at += 2) {
    const [name = "", value = ""] = [lines[at], lines[at + 1]];
    headers[name] = Object.hasOwn(headers, name) ? [headers[name], value].join(", ") : value;
  }
  return headers;
}
