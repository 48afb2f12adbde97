// A handle on one run: its commands, files, terminals and ports.

/// <reference lib="esnext.disposable" preserve="true" />

import { toBytes } from "./bytes.ts";
import { Channel, WINDOW_BYTES } from "./channel.ts";
import { EdgepoolError } from "./errors.ts";
import { headersFor, withQuery, type Message } from "./exchange.ts";
import { exec, type CommandOptions, type CommandResult, type ExecOptions } from "./exec.ts";
import { Files } from "./files.ts";
import { waitForPod, type StartOptions } from "./start.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { withToken } from "./token.ts";
import { POD_WAIT_MS, segment, type CallOptions, type Transport } from "./transport.ts";
import type { Answer, Body, Job, NewJob, Run } from "./types.ts";
import type { Workspace } from "./workspace.ts";

/** The defaults for every call of a handle. */
export interface RunOptions extends CallOptions {
  /** The image variant, which picks one of the run's pods. */
  image?: string;
}

export interface OpenRunOptions extends Body<"openRun">, StartOptions {
  /** Default: a random one. A live run of that id is joined, and a paused one is resumed. */
  runId?: string;
}

export interface PauseOptions extends CallOptions {
  /** Cancels the run's unfinished jobs. Without it, they make the call fail with `run_busy`. */
  force?: boolean;
}

/** One TCP connection to a port of the pod. */
export interface Tunnel {
  /** What the server sends, until it closes its side. */
  output: AsyncIterable<Uint8Array>;
  write(data: string | Uint8Array): Promise<void>;
  /** Closes the caller's side, after what was written. */
  end(): Promise<void>;
  close(): void;
}

/** A pod has 10 s to stop. */
const PAUSE_WAIT_SECONDS = 25;

export async function openRun(workspace: Workspace, options: OpenRunOptions): Promise<RunHandle> {
  const { runId = crypto.randomUUID(), signal, onWaiting, ...body } = options;
  const image = body.options?.image;
  try {
    // Not aborted: a release that overtook this request would find no run, and the pod would then start.
    await waitForPod(workspace, await workspace.putRun(runId, body), image, { signal, onWaiting });
    return workspace.run(runId, { image });
  } catch (error) {
    // The caller never learns a random id, so cannot release that run. If this fails too, the idle timeout ends the run.
    if (options.runId === undefined) await workspace.releaseRun(runId, { retries: 0 }).catch(() => undefined);
    throw error;
  }
}

export class RunHandle {
  readonly id: string;
  readonly files: Files;
  readonly #workspace: Workspace;
  readonly #transport: Transport;
  readonly #path: string;
  readonly #defaults: RunOptions;

  constructor(workspace: Workspace, transport: Transport, id: string, defaults: RunOptions) {
    this.id = id;
    this.#workspace = workspace;
    this.#transport = transport;
    this.#path = `/workspaces/${segment(workspace.id)}/runs/${segment(id)}`;
    this.#defaults = defaults;
    this.files = new Files(transport, this.#path, defaults);
  }

  /**
   * Runs a program with its arguments, or a line for `sh -c`. Any exit code is returned; a command without one throws
   * `JobError`. Aborting ends the wait but does not stop the command.
   */
  exec(command: string | string[], options: ExecOptions = {}): Promise<CommandResult> {
    return exec(this.#workspace, this.#job(command, options), { ...this.#defaults, ...options });
  }

  /** Starts a command, such as a server, and does not wait for its end. The workspace's methods take the job's id. */
  start(command: string | string[], options: CommandOptions = {}): Promise<Job> {
    return this.#workspace.dispatch(this.#job(command, options), {}, { ...this.#defaults, ...options });
  }

  terminal(options: TerminalOptions): Promise<Terminal> {
    const connect = async (query: Message["query"], signal: AbortSignal) => {
      if (this.#transport.webSocket) return this.#channel("/terminal", query, signal);
      const { url } = await this.createTicket({ terminal: true }, { signal });
      return Channel.open((url) => new WebSocket(url), withQuery(url, { ...query, window: WINDOW_BYTES }), {}, signal);
    };
    return Terminal.open(connect, { signal: this.#defaults.signal, ...options });
  }

  /** A short-lived URL for an HTTP or WebSocket server in the pod. It needs no header, and ends with a slash. */
  async portUrl(port: number, options: CallOptions & { ttlSeconds?: number } = {}): Promise<string> {
    return (await this.createTicket({ port, ttlSeconds: options.ttlSeconds }, options)).url;
  }

  /** Opens a TCP connection to the pod's loopback address. The client needs the option `webSocket` for this. */
  async tunnel(port: number, { signal = this.#defaults.signal }: { signal?: AbortSignal } = {}): Promise<Tunnel> {
    const channel = await this.#channel("/tunnel", { port }, signal);
    async function* output() {
      for await (const message of channel.messages()) {
        if (message instanceof Uint8Array) yield message;
        else if (message.type === "eof") return;
      }
    }
    return {
      output: output(),
      write: (data) => channel.write(toBytes(data)),
      end: () => channel.write(new Uint8Array()).then(() => channel.send({ type: "eof" })),
      close: () => channel.close(),
    };
  }

  createTicket(body: Body<"createTicket">, options?: CallOptions): Promise<Answer<"createTicket">> {
    const call = { path: `${this.#path}/tickets`, body: { image: this.#defaults.image, ...body }, heldMs: POD_WAIT_MS };
    return this.#transport.json({ method: "POST", ...call, repeatable: true }, { ...this.#defaults, ...options });
  }

  get(options?: CallOptions): Promise<Run> {
    return this.#workspace.getRun(this.id, {}, { ...this.#defaults, ...options });
  }

  /** Ends a persistent run's processes and keeps its files. It waits up to 25 s for the pod to be gone. */
  pause({ force, ...options }: PauseOptions = {}): Promise<Run> {
    return this.#workspace.pauseRun(this.id, { force, wait: PAUSE_WAIT_SECONDS }, { ...this.#defaults, ...options });
  }

  /** Gives a paused run a new pod, and waits until that answers. A command or a file call does so by itself. */
  async resume({ signal = this.#defaults.signal, ...callbacks }: StartOptions = {}): Promise<Run> {
    const run = await this.#workspace.resumeRun(this.id, {}, { ...this.#defaults, signal });
    return waitForPod(this.#workspace, run, this.#defaults.image, { signal, ...callbacks });
  }

  /** Cancels the run's unfinished jobs, and deletes its pods and files. The handle's own signal does not abort this. */
  release(options?: CallOptions): Promise<void> {
    return this.#workspace.releaseRun(this.id, options);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  #job(command: string | string[], options: ExecOptions): NewJob {
    const { jobId = crypto.randomUUID(), cwd, env, secretEnv, timeoutSeconds, labels } = options;
    const stdin = options.stdin === undefined ? undefined : true;
    return {
      jobId,
      runId: this.id,
      kind: "exec",
      labels,
      spec: { command: typeof command === "string" ? ["sh", "-c", command] : command, cwd, env, secretEnv, stdin },
      options: { image: this.#defaults.image, timeoutSeconds, requireLiveRun: true },
    };
  }

  #channel(route: string, query: Message["query"], signal?: AbortSignal): Promise<Channel> {
    const { endpoint, webSocket } = this.#transport;
    if (!webSocket)
      throw new EdgepoolError("this needs a WebSocket with headers: give the client the option webSocket");
    const all = { ...query, window: WINDOW_BYTES, image: this.#defaults.image };
    const url = withQuery(endpoint.url + this.#path + route, all);
    const getToken = () => this.#transport.token({ signal });
    return withToken(getToken, (token) => Channel.open(webSocket, url, headersFor(endpoint, token), signal));
  }
}
