import { once } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { EdgepoolError, isTransient, type RunHandle, type Tunnel } from "#client";

import { parse, required, TEXT, UsageError, type Command } from "../command.ts";
import { workspaceWithSockets } from "../environment.ts";
import { fileError } from "../files.ts";
import { interruption } from "../interrupt.ts";
import { note, print } from "../output.ts";

const CHECK_INTERVAL_MS = 20_000;

export const forward: Command = {
  summary: "Serve ports of a live run on this machine",
  help: `RUN [LOCAL:]PORT... [--address ADDRESS] [--image VARIANT]

It carries any TCP traffic, until you interrupt it, and keeps the run from idling out. LOCAL 0 picks a free port.
The address is 127.0.0.1 by default: whoever reaches it needs no token.`,

  async run(args) {
    const { values, positionals } = parse(args, { address: TEXT, image: TEXT }, Infinity);
    const runId = required(positionals[0], "a run's id");
    required(positionals[1], "a port");
    const wanted = positionals.slice(1).map(portPair);
    const address = values.address ?? "127.0.0.1";
    const stop = new AbortController();
    const signal = AbortSignal.any([interruption(), stop.signal]);
    const handle = (await workspaceWithSockets()).run(runId, { image: values.image, signal });
    // A file request fails if the run has ended, and resets its idle timeout.
    const check = async () => {
      // It would also resume a paused run, whose servers have ended.
      if ((await handle.get()).phase === "Paused") throw new Error(`run ${runId} is paused, so nothing listens in it`);
      await handle.files.stat(".");
    };
    try {
      await check();
      const ports = [];
      for (const { local, port } of wanted) {
        const server = await listen(address, local, signal);
        server.on("connection", (socket) => void carry(socket, handle, port, signal));
        ports.push({ address, local: (server.address() as AddressInfo).port, port });
      }
      const host = address.includes(":") ? `[${address}]` : address;
      print(
        values.json,
        { ports },
        ports.map(({ local, port }) => `forwarding ${host}:${local} to ${port}`).join("\n"),
      );
      for (;;) {
        await sleep(CHECK_INTERVAL_MS, undefined, { signal });
        await check().catch((error: unknown) => {
          if (!isTransient(error)) throw error;
        });
      }
    } catch (error) {
      throw signal.aborted ? signal.reason : error;
    } finally {
      stop.abort();
    }
  },
};

function portPair(text: string): { local: number; port: number } {
  const match = /^(?:(\d*):)?(\d+)$/.exec(text);
  const [local, port] = [Number(match?.[1] ?? match?.[2]), Number(match?.[2])];
  if (local <= 65_535 && port <= 65_535 && port > 0) return { local, port };
  throw new UsageError("write a port as PORT or LOCAL:PORT, with numbers up to 65535");
}

async function listen(host: string, port: number, signal: AbortSignal): Promise<Server> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }).listen({ host, port, signal });
  await once(server, "listening").catch((cause: unknown) => {
    throw fileError(`cannot listen on ${host}:${port}`, cause);
  });
  return server;
}

async function carry(socket: Socket, handle: RunHandle, port: number, signal: AbortSignal): Promise<void> {
  // The loops below see the same errors, but only once the tunnel is open.
  socket.on("error", () => undefined);
  let tunnel: Tunnel | undefined;
  const send = async (to: Tunnel) => {
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) await to.write(chunk as Buffer);
    await to.end();
  };
  const receive = async (from: Tunnel) => {
    for await (const chunk of from.output) {
      await new Promise((resolve, reject) => socket.write(chunk, (error) => (error ? reject(error) : resolve(chunk))));
    }
    socket.end();
  };
  try {
    tunnel = await handle.tunnel(port);
    const receiving = receive(tunnel);
    // A server may answer and close before it has read all: its answer must still arrive.
    const sending = send(tunnel).catch((error: unknown) =>
      error instanceof EdgepoolError ? socket.resume() : tunnel?.close(),
    );
    await Promise.all([receiving, sending]);
    socket.destroySoon();
  } catch (error) {
    if (error instanceof EdgepoolError && !socket.destroyed && !signal.aborted)
      note(`edgepool: port ${port}: ${error.message}`);
    // A reset, so that the local program does not take a cut for the end of the data.
    socket.resetAndDestroy();
  } finally {
    tunnel?.close();
  }
}
