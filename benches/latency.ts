// edgepool, cat-factory's transport (the peer) and the bare apiserver (the floor), interleaved on the real cluster.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { edgepool, floor, LONG_JOB, peer, Pods, type Contender } from "./lib/contenders.ts";
import { Client } from "./lib/http.ts";
import { measureLiveRuns } from "./lib/live-runs.ts";
import { duration, interleaved, main, median, printTable, range, spread, timed, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

const ROUNDS = { cold: 21, warm: 15, burst: 7, oom: 3 };
const BURST = 30;
/** Fills memory with a file, which belongs to no process, so that the kernel's victim is the harness. */
const OOM_JOB = ["sh", "-c", "sleep 1; while :; do dd if=/dev/zero bs=4k >>/dev/shm/fill; done"];
const SMALL = { cpu: "500m", memory: "32Mi" };

type Name = "floor" | "peer" | "edgepool";
type Samples = Partial<Record<Name, number[]>> & { edgepool: number[] };
const rows: string[][] = [];
let serial = 0;
const fresh = () => `r${serial++}`;

function report(work: string, samples: Samples, against: Name, limit: number, reference = samples[against]): void {
  const ratio = median(samples.edgepool) / median(reference ?? []);
  const cells = [samples.floor, samples.peer, samples.edgepool].map((each) => (each ? spread(each) : ""));
  rows.push([
    work,
    ...cells,
    `${ratio.toPrecision(3)} x the ${against}`,
    `${limit}: ${ratio <= limit ? "met" : "MISSED"}`,
  ]);
  console.error(rows.at(-1)?.join(" | "));
}

await main(async (cleanup) => {
  const namespace = await createNamespace(cleanup, "bench");
  const pods = new Pods(namespace);
  const runtime = await Runtime.start(cleanup, { outbound: namespace });
  const workspace = await runtime.workspace("bench", connectionTo(namespace, { resourcesBySize: { small: SMALL } }));
  const peerWorker = new Client(runtime.peerUrl);
  await peerWorker.call("PUT", "/", connectionTo(namespace));
  const all = {
    floor: floor(pods, await pods.model(workspace)),
    peer: peer(peerWorker),
    edgepool: edgepool(workspace),
  };

  const burst = async (contender: Contender) => {
    const runs = range(BURST).map(fresh);
    // The kubelet looks at its containers once a second, and no contender should fall into step with that.
    await sleep(Math.random() * 1000);
    const took = await timed(() => Promise.all(runs.map((run) => contender.dispatch(run, run, LONG_JOB))));
    await Promise.all(runs.map((run) => contender.release(run)));
    await pods.areDownTo(0);
    return took;
  };

  const live = await measureLiveRuns(all);
  report("next job of a live run", live.nextJob, "peer", 0.6);
  report("poll of a running job", live.runningPoll, "peer", 1.25);
  report("poll of an ended job", live.endedPoll, "peer", 0.5);
  for (const [name, contender] of Object.entries(all)) await contender.release(name);
  await pods.areDownTo(0);

  // The kubelet's tick makes one start take 0.5 to 1.5 s by chance, so the three start together and share that luck.
  const cold: Record<Name, number[]> = { floor: [], peer: [], edgepool: [] };
  for (const round of range(ROUNDS.cold)) {
    const names = Object.keys(all) as Name[];
    const turn = [...names.slice(round % 3), ...names.slice(0, round % 3)].map((name) => ({ name, run: fresh() }));
    await sleep(Math.random() * 1000);
    await Promise.all(
      turn.map(async ({ name, run }) => cold[name].push(await timed(() => all[name].dispatch(run, run, LONG_JOB)))),
    );
    await Promise.all(turn.map(({ name, run }) => all[name].release(run)));
    await pods.areDownTo(0);
  }
  report("new run until its job is accepted, cold", cold, "floor", 1.05);

  const warmPool = await runtime.workspace("warm", connectionTo(namespace, { warmPool: [{ size: 1 }] }));
  const warm = await interleaved(ROUNDS.warm, {
    async edgepool() {
      const stats = () => warmPool.call<{ warmPods: { ready: number } }>("GET", "/stats");
      await until("a warm pod", async () => (await stats()).warmPods.ready === 1);
      await pods.areDownTo(1);
      const run = fresh();
      const took = await timed(() => edgepool(warmPool).dispatch(run, run, LONG_JOB));
      await edgepool(warmPool).release(run);
      return took;
    },
  });
  report("the same with a warm pod, against the peer's cold start", warm, "peer", 0.01, cold.peer);
  await warmPool.call("DELETE", "/runner-pool/connection");
  await pods.areDownTo(0);

  const bursts = await interleaved<Name>(ROUNDS.burst, {
    floor: () => burst(all.floor),
    peer: () => burst(all.peer),
    edgepool: () => burst(all.edgepool),
  });
  report(`burst of ${BURST} new runs, until the last is accepted`, bursts, "floor", 1.1);

  const diedAt = async () => {
    const [pod] = await pods.list();
    assert(pod);
    await pods.watchFor(pod.metadata.name, ({ status }) => Boolean(status.containerStatuses?.[0]?.state.terminated));
    return performance.now();
  };
  const oom = await interleaved(ROUNDS.oom, {
    async edgepool() {
      const run = fresh();
      await edgepool(workspace, { instanceSize: "small" }).dispatch(run, run, OOM_JOB);
      const death = diedAt();
      const job = await workspace.call<{ failure?: { reason: string } }>("GET", `/jobs/${run}?wait=55`);
      const took = performance.now() - (await death);
      assert.equal(job.failure?.reason, "OOMKilled");
      await pods.areDownTo(0);
      return took;
    },
  });
  await peerWorker.call("PUT", "/", connectionTo(namespace, { resources: { requests: SMALL, limits: SMALL } }));
  await all.peer.dispatch("oom", "oom", OOM_JOB);
  await diedAt();
  await sleep(3000);
  let peerSays = "";
  const peerTook = await timed(async () => {
    peerSays = await all.peer.poll("oom", "oom").then(
      ({ state }) => state,
      () => "an error",
    );
  });
  const verdict = median(oom.edgepool) <= 1000 ? "met" : "MISSED";
  rows.push([
    "OOM kill, from the pod's status until reported",
    "",
    `${peerSays} after ${duration(peerTook)}`,
    spread(oom.edgepool),
    "",
    `1 s: ${verdict}`,
  ]);

  printTable(["Work (p50 / p99)", "Floor", "Peer", "edgepool", "Ratio of p50", "Target"], rows);
  console.log("\nThe peer has no authentication, storage or warm pool.");
});
