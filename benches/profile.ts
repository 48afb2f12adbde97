// Where the time of the two hot paths goes: beside the least that the design can cost, and in V8's profile.

import { once } from "node:events";

import { connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { edgepool, floor, peer, Pods, relay } from "./lib/contenders.ts";
import { Client } from "./lib/http.ts";
import { measureLiveRuns, nextJob } from "./lib/live-runs.ts";
import { duration, main, median, printTable, range, timed } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

interface Profile {
  nodes: { id: number; callFrame: { functionName: string; url: string } }[];
  samples: number[];
  timeDeltas: number[];
}

await main(async (cleanup) => {
  const namespace = await createNamespace(cleanup, "bench");
  const pods = new Pods(namespace);
  const runtime = await Runtime.start(cleanup, { outbound: namespace, inspected: true });
  const workspace = await runtime.workspace("profile", connectionTo(namespace));
  const [pool, model, peerWorker] = [edgepool(workspace), await pods.model(workspace), new Client(runtime.peerUrl)];
  await peerWorker.call("PUT", "/", connectionTo(namespace));

  const live = await measureLiveRuns({
    floor: floor(pods, model),
    peer: peer(peerWorker),
    bare: floor(pods, model, relay(runtime.bareUrl, namespace)),
    edgepool: pool,
  });
  const cells = (samples: typeof live.nextJob) =>
    Object.values(samples).map(
      (each) => `${duration(median(each))}, ${(median(each) / median(samples.peer)).toFixed(2)}`,
    );
  printTable(
    ["p50, and its ratio to the peer's", "Floor", "Peer", "Bare object", "edgepool"],
    [
      ["Next job", ...cells(live.nextJob)],
      ["Poll of a running job", ...cells(live.runningPoll)],
      ["Poll of an ended job", ...cells(live.endedPoll)],
    ],
  );

  const socket = new WebSocket(`ws://${runtime.inspector}/edgepool`);
  await once(socket, "open");
  let serial = 0;
  const ask = (method: string, params = {}) =>
    new Promise<{ profile: Profile }>((answered) => {
      const id = ++serial;
      socket.addEventListener("message", function take({ data }) {
        const message = JSON.parse(data as string) as { id?: number; result: { profile: Profile } };
        if (message.id !== id) return;
        socket.removeEventListener("message", take);
        answered(message.result);
      });
      socket.send(JSON.stringify({ id, method, params }));
    });
  await ask("Profiler.enable");
  await ask("Profiler.setSamplingInterval", { interval: 200 });

  const report = async (title: string, times: number, work: () => Promise<unknown>) => {
    const repeat = async () => {
      for (const each of range(times).map(() => work)) await each();
    };
    await ask("Profiler.start");
    const cpuBefore = runtime.cpuMs;
    const took = await timed(repeat);
    const cpu = runtime.cpuMs - cpuBefore;
    const { nodes, samples, timeDeltas } = (await ask("Profiler.stop")).profile;
    const names = new Map(
      nodes.map(({ id, callFrame }) => [id, callFrame.url.includes("wasm") ? "wasm" : callFrame.functionName]),
    );
    const micros = new Map<string, number>();
    samples.forEach((id, index) => {
      const name = names.get(id) ?? "";
      micros.set(name, (micros.get(name) ?? 0) + (timeDeltas[index] ?? 0) / times);
    });
    const rows = [...micros].sort((a, b) => b[1] - a[1]).slice(0, 14);
    const head = `${title}: ${(took / times).toFixed(2)} ms, ${(cpu / times).toFixed(2)} ms of workerd's CPU`;
    printTable(
      [head, "Self time"],
      rows.map(([name, time]) => [name || "(anonymous)", `${time.toFixed(0)} µs`]),
    );
  };
  await report("A poll of a running job", 2000, () => pool.poll("edgepool", "running"));
  await report("A next job, and the polls to its end", 300, () => nextJob(pool, "edgepool"));
});
