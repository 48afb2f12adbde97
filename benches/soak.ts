// 500 runs on the real cluster, through a proxy that injects faults, while workerd and pods are killed.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { Pods } from "./lib/contenders.ts";
import { FaultyProxy } from "./lib/faulty-proxy.ts";
import { inParallel, main, mebibytes, printTable, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

const RUNS = 500;
const AT_ONCE = 16;
/** workerd is not restarted after this run, so that a memory leak would show. */
const LAST_RESTART_AT = 200;

const tally = new Map<string, number>();
const count = (what: string) => tally.set(what, (tally.get(what) ?? 0) + 1);

interface Job {
  state: string;
  endedAt?: number;
  failure?: { reason: string };
  result?: { outputTail: string };
}

await main(async (cleanup) => {
  const namespace = await createNamespace(cleanup, "soak");
  const pods = new Pods(namespace);
  const proxy = new FaultyProxy(namespace, count);
  const runtime = await Runtime.start(cleanup, { outbound: { port: await proxy.listen() }, metered: true });
  const workspace = await runtime.workspace("soak", connectionTo(namespace, { maxRuns: AT_ONCE - 4 }));

  /** Repeats the request until it succeeds, as a caller would during a restart. */
  const call = async <T>(method: string, path: string, body?: object): Promise<T> => {
    let answer: T | undefined;
    await until(`an answer to ${method} ${path}`, async () => {
      answer = await workspace.call<T>(method, path, body).catch(() => undefined);
      return answer !== undefined;
    });
    return answer as T;
  };
  const ended = async (jobId: string) => {
    const deadline = Date.now() + 180_000;
    let job = await call<Job>("GET", `/jobs/${jobId}?wait=20`);
    while (!job.endedAt && Date.now() < deadline) job = await call<Job>("GET", `/jobs/${jobId}?wait=20`);
    return job;
  };

  const memory: string[] = [];
  let [startedTwice, unfinished, restarting] = [0, 0, Promise.resolve()];
  await inParallel(RUNS, AT_ONCE, async (index) => {
    if (index <= LAST_RESTART_AT && index % 20 === 0 && index > 0) {
      count("kill -9 of the runtime");
      restarting = restarting.then(() => runtime.restart());
    } else if (index > LAST_RESTART_AT && index % 50 === 0) {
      memory.push(`${mebibytes((await runtime.readings()).wasmBytes)} at run ${index}`);
    }
    const [runId, jobId] = [`run-${index}`, `job-${index}`];
    // A second start in the same pod would print 2.
    const command = ["sh", "-c", "echo >>starts; sleep 1; wc -l <starts"];
    await call("POST", "/jobs?wait=20", { runId, jobId, kind: "exec", spec: { command } });
    const chance = Math.random();
    if (chance < 0.05) await call("DELETE", `/jobs/${jobId}`);
    else if (chance < 0.1) await call("DELETE", `/runs/${runId}`);
    else if (chance < 0.15) await pods.api.send("DELETE", `/${[...(proxy.postedTo.get(jobId) ?? ["none"])].join("")}`);
    const job = await ended(jobId);
    count(`job ${job.state}${job.failure ? ` (${job.failure.reason})` : ""}`);
    unfinished += Number(!job.endedAt);
    startedTwice += Number(job.state === "done" && job.result?.outputTail.trim() !== "1");
    await call("DELETE", `/runs/${runId}`);
  });
  proxy.injectsFaults = false;
  await sleep(10_000);
  await until("the pods to go", async () => (await pods.list()).length === 0, 60_000).catch(() => undefined);
  const left = (await pods.list()).length;
  startedTwice += [...proxy.postedTo.values()].filter((names) => names.size > 1).length;
  memory.push(`${mebibytes((await runtime.readings()).wasmBytes)} at the end`);

  printTable(
    ["What happened", "Count"],
    [...tally].sort().map(([what, count]) => [what, String(count)]),
  );
  console.log(`\nStarted twice: ${startedTwice}. Accepted without a final state: ${unfinished}. Pods left: ${left}.`);
  console.log(`Wasm memory since the last restart: ${memory.join(", ")}.`);
  assert.deepEqual([startedTwice, unfinished, left], [0, 0, 0]);
});
