// edgepool, cat-factory's transport and direct calls to the apiserver, taking turns on the real cluster.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { catFactory, direct, edgepool, LONG_JOB, Pods, type Contender } from "./lib/contenders.ts";
import { distant, inRoundTrips } from "./lib/distance.ts";
import { Client } from "./lib/http.ts";
import { measureLiveRuns, PAUSE } from "./lib/live-runs.ts";
import { duration, interleaved, main, median, printTable, range, timed, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

const ROUNDS = { cold: 15, warm: 7, burst: 7, oom: 3 };
const BURST = 30;
const WORKER_CONNECTIONS = 6;
/** Fills memory with a file, which belongs to no process, so that the kernel kills the harness. */
const OOM_JOB = ["sh", "-c", "sleep 1; while :; do dd if=/dev/zero bs=4k >>/dev/shm/fill; done"];
const SMALL = { cpu: "500m", memory: "32Mi" };

type Name = "direct" | "cat-factory" | "edgepool";
type Samples = Partial<Record<Name, number[]>> & { edgepool: number[] };
const rows: string[][] = [];
let serial = 0;
const newRunId = () => `r${serial++}`;

function report(work: string, samples: Samples): void {
  const ratio = samples.direct ? (median(samples.edgepool) / median(samples.direct)).toFixed(2) : "";
  const cells = [samples.direct, samples["cat-factory"], samples.edgepool].map((each) =>
    each ? inRoundTrips(each) : "",
  );
  rows.push([work, ...cells, ratio]);
  console.error(rows.at(-1)?.join(" | "));
}

await main(async (cleanup) => {
  const near = await createNamespace(cleanup, "bench");
  const namespace = { ...near, apiServerUrl: await distant(cleanup, near.apiServerUrl) };
  const pods = new Pods(namespace);
  const runtime = await Runtime.start(cleanup, { outbound: namespace, withCatFactory: true });
  const workspace = await runtime.workspace("bench", connectionTo(namespace, { resourcesBySize: { small: SMALL } }));
  const catFactoryWorker = new Client(runtime.catFactoryUrl);
  await catFactoryWorker.call("PUT", "/", connectionTo(namespace));
  const template = await pods.template(workspace);
  const all = {
    direct: direct(pods, template),
    "cat-factory": catFactory(catFactoryWorker),
    edgepool: edgepool(workspace),
  };

  const burst = async (contender: Contender) => {
    const runs = range(BURST).map(newRunId);
    // The kubelet checks its containers once a second. A random delay keeps that rhythm from favouring a contender.
    await sleep(Math.random() * 1000);
    const took = await timed(() => Promise.all(runs.map((run) => contender.dispatch(run, run, LONG_JOB))));
    await Promise.all(runs.map((run) => contender.release(run)));
    await pods.untilCountIs(0);
    return took;
  };

  for (const [work, samples] of Object.entries(await measureLiveRuns(all))) report(work, samples);
  for (const [name, contender] of Object.entries(all)) await contender.release(name);
  await pods.untilCountIs(0);

  // That check makes a start take anything from 0.5 to 1.5 s, so the three start together and are delayed alike.
  const cold: Record<Name, number[]> = { direct: [], "cat-factory": [], edgepool: [] };
  for (const round of range(ROUNDS.cold)) {
    const names = Object.keys(all) as Name[];
    const turn = [...names.slice(round % 3), ...names.slice(0, round % 3)].map((name) => ({ name, run: newRunId() }));
    await sleep(Math.random() * 1000);
    await Promise.all(
      turn.map(async ({ name, run }) => cold[name].push(await timed(() => all[name].dispatch(run, run, LONG_JOB)))),
    );
    await Promise.all(turn.map(({ name, run }) => all[name].release(run)));
    await pods.untilCountIs(0);
  }
  report("new run until its job is accepted, cold", cold);

  const warmPool = await runtime.workspace("warm", connectionTo(namespace, { warmPool: [{ size: 1 }] }));
  const warm = await interleaved(ROUNDS.warm, {
    async edgepool() {
      const stats = () => warmPool.call<{ warmPods: { ready: number } }>("GET", "/stats");
      await until("a warm pod", async () => (await stats()).warmPods.ready === 1);
      await pods.untilCountIs(1);
      await sleep(PAUSE);
      const run = newRunId();
      const took = await timed(() => edgepool(warmPool).dispatch(run, run, LONG_JOB));
      await edgepool(warmPool).release(run);
      return took;
    },
  });
  report("the same with a warm pod, after 7 s idle", warm);
  await warmPool.call("DELETE", "/runner-pool/connection");
  await pods.untilCountIs(0);

  const bursts = await interleaved(ROUNDS.burst, {
    limited: () => burst(direct(pods, template, WORKER_CONNECTIONS)),
    direct: () => burst(all.direct),
    "cat-factory": () => burst(all["cat-factory"]),
    edgepool: () => burst(all.edgepool),
  });
  report(`burst of ${BURST} new runs, until the last is accepted`, bursts);
  report("the same, where Direct has a Worker's six connections", {
    direct: bursts.limited,
    edgepool: bursts.edgepool,
  });

  const diedAt = async () => {
    const [pod] = await pods.list();
    assert(pod);
    await new Pods(near).watchFor(pod.metadata.name, ({ status }) =>
      Boolean(status.containerStatuses?.[0]?.state.terminated),
    );
    return performance.now();
  };
  const oom = await interleaved(ROUNDS.oom, {
    async edgepool() {
      const run = newRunId();
      await edgepool(workspace, { instanceSize: "small" }).dispatch(run, run, OOM_JOB);
      const death = diedAt();
      const job = await workspace.call<{ failure?: { reason: string } }>("GET", `/jobs/${run}?wait=55`);
      const took = performance.now() - (await death);
      assert.equal(job.failure?.reason, "OOMKilled");
      await pods.untilCountIs(0);
      return took;
    },
  });
  await catFactoryWorker.call("PUT", "/", connectionTo(namespace, { resources: { requests: SMALL, limits: SMALL } }));
  await all["cat-factory"].dispatch("oom", "oom", OOM_JOB);
  await diedAt();
  await sleep(3000);
  let catFactoryState = "";
  const catFactoryMs = await timed(async () => {
    catFactoryState = await all["cat-factory"].poll("oom", "oom").then(
      ({ state }) => state,
      () => "an error",
    );
  });
  rows.push([
    "OOM kill, from the pod's status until reported",
    "",
    `${catFactoryState} after ${duration(catFactoryMs)}`,
    inRoundTrips(oom.edgepool),
    "",
  ]);

  printTable(["Work (p50)", "Direct", "cat-factory", "edgepool", "Against direct"], rows);
  console.log("\ncat-factory's transport has no authentication, storage or warm pool.");
});
