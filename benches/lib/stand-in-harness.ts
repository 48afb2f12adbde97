// The harness of a stand-in pod. A job runs until it is stopped, unless its id starts with "short".

import type { WebSocket } from "ws";

const HEARTBEAT_INTERVAL = 15_000;

interface Behaviour {
  hasChannels: boolean;
  podsHang: boolean;
}

export class StandInHarness {
  readonly #behaviour: Behaviour;
  readonly #stopped = new Set<string>();
  #channel?: WebSocket;

  constructor(behaviour: Behaviour) {
    this.#behaviour = behaviour;
  }

  /** Nothing while it hangs. */
  answer(method: string, path: string, body: string): { status: number; body: object } | undefined {
    if (this.#behaviour.podsHang) return undefined;
    if (path === "/health") return { status: 200, body: { features: this.#behaviour.hasChannels ? ["channel"] : [] } };
    const jobId = method === "POST" ? (JSON.parse(body) as { jobId: string }).jobId : path.slice("/jobs/".length);
    if (method === "DELETE") this.#stopped.add(jobId);
    const view = this.#view(jobId);
    if (method !== "GET" && view.state !== "running") {
      setImmediate(() => this.#send({ type: "ended", jobId, view: JSON.stringify(view) }));
    }
    return { status: method === "POST" ? 202 : 200, body: method === "DELETE" ? { ...view, view } : view };
  }

  serveChannel(socket: WebSocket): void {
    this.#channel = socket;
    const heartbeats = setInterval(() => this.#send({ type: "heartbeat" }), HEARTBEAT_INTERVAL);
    socket.on("close", () => {
      clearInterval(heartbeats);
    });
    socket.on("message", (message: Buffer) => {
      const request = JSON.parse(String(message)) as { id: number; method: string; path: string; body: string };
      const reply = this.answer(request.method, request.path, request.body);
      if (reply)
        this.#send({ type: "response", id: request.id, status: reply.status, body: JSON.stringify(reply.body) });
    });
  }

  #view(jobId: string): { state: string; result?: object } {
    if (jobId.startsWith("short")) return { state: "done", result: { exitCode: 0 } };
    return { state: this.#stopped.has(jobId) ? "failed" : "running" };
  }

  #send(message: object): void {
    this.#channel?.send(JSON.stringify(message));
  }
}
