// 500 runs on the real cluster, through a proxy that injects faults, while workerd and pods are killed.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { allowClaims, connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { watchSharedClaims } from "./lib/claims.ts";
import { Pods } from "./lib/contenders.ts";
import { FaultyProxy } from "./lib/faulty-proxy.ts";
import { inParallel, main, mebibytes, printTable, range, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

const RUNS = 500;
const AT_ONCE = 16;
/** workerd is not restarted after this run, so that a memory leak would show. */
const LAST_RESTART_AT = 200;
/** These come early, as one may wait five minutes for a pod whose create got no answer. */
const isPersistent = (index: number) => index < 240 && index % 6 === 0;
const JOBS_OF_PERSISTENT_RUN = 3;
/** Leaves room for several of those waits. */
const JOB_TIME_MS = 20 * 60_000;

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
  await allowClaims(namespace);
  const claims = await watchSharedClaims(pods);
  const proxy = new FaultyProxy(namespace, count);
  const runtime = await Runtime.start(cleanup, { outbound: { port: await proxy.listen() }, metered: true });
  const config = { maxRuns: AT_ONCE - 4, storage: { size: "16Mi" } };
  const workspace = await runtime.workspace("soak", connectionTo(namespace, config));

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
    const deadline = Date.now() + JOB_TIME_MS;
    let job = await call<Job>("GET", `/jobs/${jobId}?wait=20`);
    while (!job.endedAt && Date.now() < deadline) job = await call<Job>("GET", `/jobs/${jobId}?wait=20`);
    return job;
  };

  const faults = { startedTwice: 0, unfinished: 0, filesLost: 0 };

  /** Now and then it stops the job, ends its run or deletes its pod. Returns the output of a job that is done. */
  async function runJob(runId: string, jobId: string, script: string, endRun: () => Promise<unknown>, options = {}) {
    const spec = { command: ["sh", "-c", script] };
    await call("POST", "/jobs?wait=20", { runId, jobId, kind: "exec", spec, options });
    const chance = Math.random();
    if (chance < 0.05) await call("DELETE", `/jobs/${jobId}`);
    else if (chance < 0.1) await endRun();
    else if (chance < 0.15) await pods.api.send("DELETE", `/${[...(proxy.postedTo.get(jobId) ?? ["none"])].join("")}`);
    const job = await ended(jobId);
    count(`job ${job.state}${job.failure ? ` (${job.failure.reason})` : ""}`);
    faults.unfinished += Number(!job.endedAt);
    return job.state === "done" ? (job.result?.outputTail.trim() ?? "") : undefined;
  }

  async function plainRun(runId: string) {
    // A second start in the same pod would print 2.
    const script = "echo >>starts; sleep 1; wc -l <starts";
    const output = await runJob(runId, `${runId}-job`, script, () => call("DELETE", `/runs/${runId}`));
    faults.startedTwice += Number(output !== undefined && output !== "1");
  }

  async function persistentRun(runId: string) {
    /** A run whose first pod never started has ended, and answers 409. */
    const ask = (action: string, query = "") =>
      until(`an answer to a ${action}`, async () => {
        const answer = await workspace.send("POST", `/runs/${runId}/${action}${query}`).catch(() => undefined);
        if (answer && answer.status < 300) count(action);
        return answer !== undefined && answer.status < 500;
      });
    const pause = () => ask("pause", "?force=true");
    const done: string[] = [];
    for (const jobId of range(JOBS_OF_PERSISTENT_RUN).map((number) => `${runId}-job-${number}`)) {
      const script = `echo ${jobId} >>starts; sleep 1; cat starts`;
      const output = await runJob(runId, jobId, script, pause, { persistent: true, replaceLostPod: true });
      if (output !== undefined) {
        const starts = output.split("\n");
        if (done.length > 0) count("files checked after a pause");
        faults.filesLost += Number(done.some((earlier) => !starts.includes(earlier)));
        faults.startedTwice += starts.length - new Set(starts).size;
        done.push(jobId);
      }
      await pause();
      // Otherwise the next job resumes the run, or the release finds it paused.
      if (Math.random() < 0.5) await ask("resume");
    }
  }

  const memory: string[] = [];
  let restarting = Promise.resolve();
  await inParallel(RUNS, AT_ONCE, async (index) => {
    if (index <= LAST_RESTART_AT && index % 20 === 0 && index > 0) {
      count("kill -9 of the runtime");
      restarting = restarting.then(() => runtime.restart());
    } else if (index > LAST_RESTART_AT && index % 50 === 0) {
      memory.push(`${mebibytes((await runtime.readings()).wasmBytes)} at run ${index}`);
    }
    await (isPersistent(index) ? persistentRun : plainRun)(`run-${index}`);
    await call("DELETE", `/runs/run-${index}`);
  });
  proxy.injectsFaults = false;
  await sleep(10_000);
  const left = async () => ({
    podsLeft: (await pods.list()).length,
    claimsLeft: (await pods.claims.call<{ items: unknown[] }>("GET", "")).items.length,
  });
  const isEmpty = async () => Object.values(await left()).every((number) => number === 0);
  await until("the pods and claims to go", isEmpty, 60_000).catch(() => undefined);
  faults.startedTwice += [...proxy.postedTo.values()].filter((names) => names.size > 1).length;
  memory.push(`${mebibytes((await runtime.readings()).wasmBytes)} at the end`);

  printTable(
    ["What happened", "Count"],
    [...tally].sort().map(([what, count]) => [what, String(count)]),
  );
  const broken = Object.entries({ ...faults, ...(await left()), claimsWithTwoPods: claims.shared.size });
  printTable(
    ["What must not happen", "Count"],
    broken.map(([what, count]) => [what, String(count)]),
  );
  console.log(`\nClaims that had a pod: ${claims.podsByClaim.size}.`);
  console.log(`Wasm memory since the last restart: ${memory.join(", ")}.`);
  assert(claims.podsByClaim.size > 0 && broken.every(([, count]) => count === 0));
});
