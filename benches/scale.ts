// What a request costs as a workspace and a deployment grow, against a stand-in apiserver.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import type { Cleanup } from "../scripts/lib/dev/process.ts";
import { edgepool } from "./lib/contenders.ts";
import { filteredPages } from "./lib/filtered-pages.ts";
import type { Client } from "./lib/http.ts";
import {
  inParallel,
  interleaved,
  main,
  mebibytes,
  median,
  printTable,
  range,
  spread,
  timed,
  until,
} from "./lib/measure.ts";
import { copyOriginal, runOriginal } from "./lib/retained.ts";
import { Runtime } from "./lib/runtime.ts";
import { StandIn } from "./lib/stand-in.ts";

const ROUNDS = 500;
let serial = 0;

const start = (workspace: Client, run: string, job = run) => edgepool(workspace).dispatch(run, job, ["true"]);

const OPERATIONS: Record<string, (workspace: Client) => Promise<number>> = {
  async "dispatch of a new run"(workspace) {
    const run = `extra-${serial++}`;
    const took = await timed(() => start(workspace, run));
    await edgepool(workspace).release(run);
    await workspace.call("GET", `/runs/${run}?wait=55`);
    return took;
  },
  "poll of a running job": (workspace) => timed(() => workspace.call("GET", `/jobs/live-${serial++ % 50}`)),
  "list of 50 runs": (workspace) => timed(() => workspace.call("GET", "/runs?limit=50")),
};

/** Both workspaces are in one workerd, and are measured in turn. */
async function compare(title: string, small: Client, large: Client, operations = OPERATIONS): Promise<void> {
  const rows = [];
  for (const [work, operation] of Object.entries(operations)) {
    const samples = await interleaved(ROUNDS, { small: () => operation(small), large: () => operation(large) });
    const ratio = median(samples.large) / median(samples.small);
    rows.push([work, spread(samples.small), spread(samples.large), ratio.toFixed(2)]);
  }
  printTable([`${title} (p50 / p99)`, "Smaller", "Larger", "Ratio of p50"], rows);
}

async function setUp(cleanup: Cleanup) {
  const standIn = await StandIn.start(cleanup);
  const runtime = await Runtime.start(cleanup, { outbound: standIn, metered: true });
  const workspace = async (id: string, liveRuns: number) => {
    const client = await runtime.workspace(id, standIn.connection(id));
    await inParallel(liveRuns, 8, (index) => start(client, `live-${index}`));
    return client;
  };
  return { standIn, runtime, workspace };
}

async function liveRuns(cleanup: Cleanup): Promise<void> {
  const { standIn, runtime, workspace } = await setUp(cleanup);
  const [small, large] = [await workspace("small", 200), await workspace("large", 2000)];
  await compare("200 and 2,000 live runs", small, large);
  const { wasmBytes } = await runtime.readings();
  await runtime.restart();
  await Promise.all([small, large].map((client) => client.call("GET", "/stats")));
  await sleep(10_000);
  const reloaded = (await runtime.readings()).wasmBytes;
  console.log(
    `\nWasm memory with both: ${mebibytes(wasmBytes)}; after a restart has loaded both: ${mebibytes(reloaded)}.`,
  );
  console.log(`Watches of the larger: ${standIn.namespace("large").watches.size}.`);
  await runtime.kill();
}

async function retainedJobs(cleanup: Cleanup): Promise<void> {
  const { standIn, runtime, workspace } = await setUp(cleanup);
  const [small, large] = [await workspace("small", 0), await workspace("large", 0)];
  for (const client of [small, large]) await runOriginal(client);
  // By now the last alarm of that run has passed.
  await sleep(11_000);
  const before = await runtime.readings();
  await sleep(30_000);
  const after = await runtime.readings();
  console.log(
    `\nTwo idle workspaces in 30 s: ${after.fetches - before.fetches} requests, ${after.alarms - before.alarms} alarms.`,
  );

  await runtime.kill();
  const copies = range(100_000).map((index) => ({ id: `old-${index + 1}` }));
  await copyOriginal(runtime, "small", copies.slice(0, 10_000));
  await copyOriginal(runtime, "large", copies);
  await runtime.restart();
  assert.equal((await edgepool(large).poll("", "old-100000")).state, "done");
  for (const client of [small, large]) await inParallel(50, 8, (index) => start(client, `live-${index}`));
  await compare("10,000 and 100,000 retained jobs", small, large);
  console.log(`\nWasm memory: ${mebibytes((await runtime.readings()).wasmBytes)}.`);
  assert.equal(standIn.namespace("large").watches.size, 1);
  await runtime.kill();
}

async function manyWorkspaces(cleanup: Cleanup): Promise<void> {
  const { standIn, runtime, workspace } = await setUp(cleanup);
  const clients: Client[] = [];
  for (const index of range(200)) clients.push(await workspace(`w${index}`, 1));

  /** Every workspace runs short jobs back to back. */
  const busy = async (count: number) => {
    const [jobs, cpuBefore] = [2000, runtime.cpuMs];
    const runJobs = async (client: Client) => {
      for (const job of range(jobs / count).map(() => `short-${serial++}`)) {
        await start(client, "live-0", job);
        assert.equal((await edgepool(client).poll("", job)).state, "done");
      }
    };
    const took = await timed(() => Promise.all(clients.slice(0, count).map(runJobs)));
    const cpu = runtime.cpuMs - cpuBefore;
    return [
      String(count),
      ((jobs * 1000) / took).toFixed(0),
      `${(cpu / jobs).toFixed(2)} ms`,
      `${((100 * cpu) / took).toFixed(0)}%`,
    ];
  };
  await busy(10);
  printTable(
    ["Busy workspaces", "Jobs a second", "CPU per job", "workerd's one thread"],
    [await busy(10), await busy(200)],
  );

  const [bystander] = clients;
  assert(bystander);
  const polls = async () =>
    (await interleaved(ROUNDS, { poll: () => timed(() => bystander.call("GET", "/jobs/live-0")) })).poll;
  const usual = await polls();
  for (const index of range(199)) standIn.namespace(`w${index + 1}`).podsHang = true;
  await Promise.all(clients.slice(1).map((client) => client.call("GET", "/jobs/live-0")));
  console.log(
    `\nA poll (p50 / p99): ${spread(usual)}; while the pods of 199 other workspaces hang: ${spread(await polls())}.`,
  );
  await until("one watch each", () => range(200).every((index) => standIn.namespace(`w${index}`).watches.size === 1));
}

/** The scheduler's worst case: newer requests get a higher base priority, so all are tied once aging is added. */
async function admissionQueue(cleanup: Cleanup): Promise<void> {
  const { runtime, workspace } = await setUp(cleanup);
  const began = Date.now();
  const post = (client: Client, route: string, fields: object) =>
    client.call<{ outcome: { admitted?: object } }>("POST", `/admission/v1/${route}`, {
      protocolVersion: 1,
      executionId: "e",
      ...fields,
    });
  const request = (client: Client, inferenceRequestId: string, base = Math.round((Date.now() - began) / 1000)) =>
    post(client, "request", {
      inferenceRequestId,
      logicalAgentId: "a",
      provider: "p",
      model: "m",
      priority: { base },
    });
  const status = (client: Client, id: string) =>
    client.call<{ status: { admitted?: object; position?: number } }>(
      "GET",
      `/admission/v1/status?executionId=e&inferenceRequestId=${id}`,
    );
  const grants = new Map<Client, object | undefined>();
  const queue = async (id: string, waiting: number) => {
    const client = await workspace(id, 0);
    await client.call("PUT", "/admission/resources/r", {
      backend: "p",
      model: "m",
      capacity: 1,
      maxQueue: 20_000,
      abandonAfterMs: 60_000,
    });
    grants.set(client, (await request(client, "first")).outcome.admitted);
    await inParallel(waiting, 8, (index) => request(client, `w${index}`));
    return { client, waiting };
  };
  const [large, small] = [await queue("large", 10_000), await queue("small", 100)];
  const waitingOf = (client: Client) => (client === large.client ? large : small).waiting;
  await compare("100 and 10,000 waiting for admission", small.client, large.client, {
    async enqueue(client) {
      const inferenceRequestId = `extra-${serial++}`;
      const took = await timed(() => request(client, inferenceRequestId));
      await post(client, "cancel", { inferenceRequestId });
      return took;
    },
    poll: (client) =>
      timed(async () => assert((await status(client, `w${(serial++ * 7919) % waitingOf(client)}`)).status.position)),
    async promotion(client) {
      const next = `urgent-${serial++}`;
      await request(client, next, 10_000);
      const took = await timed(() =>
        post(client, "release", { admitted: grants.get(client), outcome: { state: "COMPLETED" } }),
      );
      grants.set(client, (await status(client, next)).status.admitted);
      return took;
    },
  });
  await runtime.kill();
}

await main(async (cleanup) => {
  await liveRuns(cleanup);
  await retainedJobs(cleanup);
  await filteredPages(cleanup);
  await admissionQueue(cleanup);
  await manyWorkspaces(cleanup);
});
