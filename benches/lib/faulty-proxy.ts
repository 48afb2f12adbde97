// A proxy in front of the apiserver that loses, delays, throttles and cuts calls, and cuts channels.

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { pipeline, type Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { WebSocket, WebSocketServer } from "ws";

import type { Namespace } from "../../scripts/lib/dev/cluster.ts";

/** Of each kind. */
const FAULT_RATE = 0.02;
const FAULTS = ["lost request", "lost reply", "late request", "429", "cut body"] as const;
const CHANNEL_FAULTS = ["channel cut before a message", "channel cut after a message", "stalled channel"] as const;

export class FaultyProxy {
  /** The pods that each job was posted to. */
  readonly postedTo = new Map<string, Set<string>>();
  injectsFaults = true;
  readonly #namespace: Namespace;
  readonly #count: (what: string) => void;
  readonly #agent: https.Agent;
  readonly #sockets = new WebSocketServer({ noServer: true });

  constructor(namespace: Namespace, count: (what: string) => void) {
    this.#namespace = namespace;
    this.#count = count;
    this.#agent = new https.Agent({ keepAlive: true, ca: namespace.caPem });
  }

  /** Returns its port. */
  async listen(): Promise<number> {
    const server = createServer((request, response) => {
      this.#relay(request, response).catch(() => response.destroy());
    });
    server.on("upgrade", (request, socket, head) => {
      this.#relayChannel(request, socket, head);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  }

  #draw<Fault extends string>(faults: readonly Fault[]): Fault | undefined {
    const fault = this.injectsFaults ? faults[Math.floor(Math.random() / FAULT_RATE)] : undefined;
    if (fault) this.#count(`fault: ${fault}`);
    return fault;
  }

  #notePost(path: string, body: string): void {
    const pod = /pods\/([^/]+):\d+\/proxy\/jobs$/.exec(path)?.[1];
    if (!pod) return;
    const { jobId } = JSON.parse(body) as { jobId: string };
    this.postedTo.set(jobId, (this.postedTo.get(jobId) ?? new Set<string>()).add(pod));
  }

  async #relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [body, fault, path = ""] = [await buffer(request), this.#draw(FAULTS), request.url];
    if (fault === "lost request") return void response.destroy();
    if (fault === "429") return void response.writeHead(429, { "retry-after": "1" }).end('{"kind":"Status"}');
    if (fault === "late request") {
      response.destroy();
      await sleep(Math.random() * 5000);
    }
    this.#notePost(path, body.toString());
    const options = { method: request.method, headers: request.headers, agent: this.#agent };
    const forwarded = https.request(this.#namespace.apiServerUrl + path, options, (answer) => {
      if (fault === "lost reply") response.destroy();
      else if (!response.destroyed) response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      if (fault === "cut body") response.destroy();
      if (response.destroyed) answer.destroy();
      else pipeline(answer, response, () => undefined);
    });
    forwarded.on("error", () => response.destroy()).end(body);
  }

  #relayChannel(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const { url = "", headers: all } = request;
    const headers = { authorization: all.authorization, "x-harness-secret": all["x-harness-secret"] as string };
    const far = new WebSocket(this.#namespace.apiServerUrl + url, { headers, ca: this.#namespace.caPem });
    const cut = () => {
      socket.destroy();
      far.terminate();
    };
    socket.on("error", cut).on("close", cut);
    far.on("error", cut).on("close", cut);
    let isStalled = false;
    const pass = (message: string, to: WebSocket) => {
      const fault = isStalled ? undefined : this.#draw(CHANNEL_FAULTS);
      isStalled ||= fault === "stalled channel";
      if (fault === "channel cut before a message") cut();
      else if (!isStalled) to.send(message, fault && cut);
    };
    far.on("open", () => {
      this.#sockets.handleUpgrade(request, socket, head, (near) => {
        this.#count("channel opened");
        far.on("message", (message: Buffer) => {
          pass(String(message), near);
        });
        near.on("error", cut).on("message", (message: Buffer) => {
          const { path, body } = JSON.parse(String(message)) as { path: string; body: string };
          this.#notePost(url.replace("/edgepool/channel", path), body);
          pass(String(message), far);
        });
      });
    });
  }
}
