import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";

export interface RecordedRequest {
  method: string;
  path: string;
  query: Record<string, string>;
  authorization: string | undefined;
  headers: IncomingHttpHeaders;
  body: Record<string, unknown>;
  bytes: Buffer;
}

export type Step = (response: ServerResponse, request: RecordedRequest) => void;

/** Starts a real HTTP server with scripted responses. It stops when the test ends. */
export async function serve(context: TestContext, answer: Step) {
  const seen: RecordedRequest[] = [];
  const server = createServer((request, response) => {
    void buffer(request).then((bytes) => {
      const url = new URL(request.url ?? "", "http://localhost");
      const isJson = request.headers["content-type"] === "application/json";
      const entry = {
        method: request.method ?? "",
        path: url.pathname,
        query: Object.fromEntries(url.searchParams),
        authorization: request.headers.authorization,
        headers: request.headers,
        body: JSON.parse(isJson ? bytes.toString() : "{}") as RecordedRequest["body"],
        bytes,
      };
      seen.push(entry);
      answer(response, entry);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => {
    server.close().closeAllConnections();
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, seen, server };
}

/** Uses the next step for each request, and repeats the last one. */
export function inTurn(...steps: Step[]): Step {
  return (response, request) => (steps.length > 1 ? steps.shift() : steps[0])?.(response, request);
}

/** Picks the step by the last segment of the path. */
export function byName(steps: Record<string, Step>): Step {
  return (response, request) => steps[request.path.split("/").at(-1) ?? ""]?.(response, request);
}

export function json(body: unknown, status = 200, headers = {}): Step {
  return (response) => response.writeHead(status, headers).end(JSON.stringify(body));
}

export function refusal(status: number, reason: string, headers = {}): Step {
  return json({ error: { code: "any", message: "refused", requestId: "r-1", details: { reason } } }, status, headers);
}

export const hangUp: Step = (response) => response.destroy();
export const neverRespond: Step = () => undefined;

export const FRAMED = { "content-type": "application/vnd.edgepool.frames" };
const FRAME_TYPES = { heartbeat: 0, stdout: 1, stderr: 2, dropped: 3, end: 4, job: 5, error: 6, unknown: 77 };

export function frame(type: keyof typeof FRAME_TYPES, content: object | string = ""): Buffer {
  const isRaw = content instanceof Uint8Array || typeof content === "string";
  const payload = Buffer.from(isRaw ? content : JSON.stringify(content));
  const header = Buffer.from([FRAME_TYPES[type], 0, 0, 0, 0]);
  header.writeUInt32BE(payload.length, 1);
  return Buffer.concat([header, payload]);
}

export function frames(...all: Buffer[]): Step {
  return (response) => response.writeHead(200, FRAMED).end(Buffer.concat(all));
}

export function octets(bytes: Uint8Array | string, headers = {}): Step {
  return (response) => response.writeHead(200, { "content-type": "application/octet-stream", ...headers }).end(bytes);
}
