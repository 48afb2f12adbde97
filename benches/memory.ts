// Wasm memory at the largest allowed queue and under large requests, and all of workerd's with many pods.
// Each case gets a new workerd. Wasm memory never shrinks, so a reading is the peak since that workerd started.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import type { Cleanup } from "../scripts/lib/dev/process.ts";
import type { Client } from "./lib/http.ts";
import { duration, inParallel, main, mebibytes, printTable, range, timed, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";
import { StandIn } from "./lib/stand-in.ts";

/** Half of the 128 MB that Cloudflare allows an isolate. JavaScript needs some of the rest. */
const LIMIT_BYTES = 64 * 2 ** 20;
/** The largest values that a connection accepts. QUEUE_PERCENT=2 fills a fiftieth, for a quick try. */
const PERCENT = Number(process.env.QUEUE_PERCENT ?? 100);
assert(Number.isInteger(PERCENT) && PERCENT >= 1 && PERCENT <= 100, "QUEUE_PERCENT must be a whole number, 1 to 100");
const [MAX_RUNS, MAX_QUEUED_RUNS] = [50 * PERCENT, 500 * PERCENT];
/** For all of workerd, with its sockets and their TLS state. */
const RESIDENT_LIMIT_BYTES = 96 * 2 ** 20;
const PODS = 2000;
const HELD_DISPATCHES = 150;
const APPLIES = 4;
const NAMESPACE = "memory";
const LONG_WAIT_MS = 1_800_000;

const rows: string[][] = [];
const overLimit: string[] = [];

async function report(runtime: Runtime, what: string, note = ""): Promise<void> {
  const { wasmBytes } = await runtime.readings();
  assert(wasmBytes > 0, "the meter did not find the Worker's memory");
  if (wasmBytes >= LIMIT_BYTES) overLimit.push(what);
  rows.push([what, mebibytes(wasmBytes), note]);
  console.error(rows.at(-1)?.join(" | "));
}

async function setUp(cleanup: Cleanup, fields = {}) {
  const standIn = await StandIn.start(cleanup);
  const runtime = await Runtime.start(cleanup, { outbound: standIn, metered: true });
  const workspace = await runtime.workspace("memory", standIn.connection(NAMESPACE, fields));
  return { standIn, runtime, workspace, namespace: standIn.namespace(NAMESPACE) };
}

const job = (jobId: string, spec: object = { command: ["true"] }) => ({ jobId, kind: "exec", spec });

/** Checks that each answer is the expected one or a 429, and counts them, such as "140 × 202, 10 × 429". */
function countStatuses(answers: { status: number; body: unknown }[], expected: number): string {
  const count = (wanted: number) => answers.filter(({ status }) => status === wanted).length;
  const other = answers.find(({ status }) => status !== expected && status !== 429);
  assert(!other, `unexpected answer ${JSON.stringify(other)}`);
  assert(count(expected) > 0, "every request got a 429");
  return `${count(expected)} × ${expected}, ${count(429)} × 429`;
}

/** The longest time that a cheap request to the workspace took while `work` ran. */
async function longestPause(workspace: Client, work: () => Promise<unknown>): Promise<number> {
  const finished = new AbortController();
  let longest = 0;
  const probe = async () => {
    while (!finished.signal.aborted) {
      longest = Math.max(longest, await timed(() => workspace.call("GET", "/tokens")));
      await sleep(5);
    }
  };
  await Promise.all([probe(), work().finally(() => finished.abort())]);
  return longest;
}

async function fullQueue(cleanup: Cleanup): Promise<void> {
  const limits = { maxRuns: MAX_RUNS, maxQueuedRuns: MAX_QUEUED_RUNS, queueTimeoutSeconds: 86_400 };
  const { runtime, workspace, namespace } = await setUp(cleanup, limits);
  await inParallel(MAX_RUNS, 8, (index) => workspace.call("POST", "/jobs?wait=55", job(`running-${index}`)));
  await inParallel(MAX_QUEUED_RUNS, 8, (index) => workspace.call("POST", "/jobs", job(`queued-${index}`)));
  const assertFull = async () => {
    const { queue } = await workspace.call<{ queue: { waiting: number } }>("GET", "/stats");
    assert.deepEqual([namespace.pods.size, queue.waiting], [MAX_RUNS, MAX_QUEUED_RUNS]);
  };
  await assertFull();
  await report(runtime, `${MAX_RUNS} running and ${MAX_QUEUED_RUNS} queued runs`);

  await runtime.restart();
  const firstAnswer = await timed(assertFull);
  await until("the pods to be listed again", () => namespace.watches.size === 1, LONG_WAIT_MS);
  // Long enough for an alarm, which comes every 10 s.
  await sleep(11_000);
  await report(runtime, "The same after a restart", `first answer after ${duration(firstAnswer)}`);

  const pause = await longestPause(workspace, async () => {
    await workspace.call("DELETE", "/runner-pool/connection");
    await until("the pods to be deleted", () => namespace.pods.size === 0, LONG_WAIT_MS);
    const stats = () => workspace.call<{ queue: { waiting: number } }>("GET", "/stats");
    await until("the queue to empty", async () => (await stats()).queue.waiting === 0, LONG_WAIT_MS);
  });
  await report(runtime, "Deleting that connection", `longest pause ${duration(pause)}`);
  await runtime.kill();
}

async function heldDispatches(cleanup: Cleanup): Promise<void> {
  const { runtime, workspace, namespace } = await setUp(cleanup);
  namespace.isUnschedulable = true;
  // The rest of the body fits in the 200 bytes left.
  const spec = { command: ["true"], padding: "x".repeat(2 ** 20 - 200) };
  const dispatch = (index: number) => workspace.send("POST", "/jobs?wait=55", job(`held-${index}`, spec));
  const answers = await Promise.all(range(HELD_DISPATCHES).map(dispatch));
  await report(runtime, `${HELD_DISPATCHES} held dispatches of 1 MiB`, countStatuses(answers, 202));
  await runtime.kill();
}

/** Each alias expands to 200 maps of one key, the kind of node that takes the most memory. */
function yamlWithAliases(aliases: number): string {
  const list = (length: number, item: string) => `[${Array(length).fill(item).join(", ")}]`;
  const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: aliases}\n";
  const nested = `${"{a: ".repeat(10)}0${"}".repeat(10)}`;
  return `${head}maps: &maps ${list(20, nested)}\naliases: ${list(aliases, "*maps")}\n`;
}

/** Bisects for the most aliases that the Worker accepts, so that the case follows any change to the reader's limit. */
async function mostAliases(workspace: Client): Promise<number> {
  let [accepted, refused] = [0, 4096];
  while (refused - accepted > 1) {
    const middle = (accepted + refused) / 2;
    const body = { yaml: yamlWithAliases(middle), retryPolicy: { maxRetries: 0 } };
    if ((await workspace.send("POST", "/apply", body)).status === 200) accepted = middle;
    else refused = middle;
  }
  assert(accepted > 0, "the Worker refuses a YAML with one alias");
  return accepted;
}

async function applies(cleanup: Cleanup): Promise<void> {
  const { runtime, workspace, standIn } = await setUp(cleanup);
  const aliases = await mostAliases(workspace);
  await runtime.restart();
  // Each apply keeps its objects in memory while it waits for the apiserver.
  standIn.hangs = true;
  const body = { yaml: yamlWithAliases(aliases), timeoutMs: 15_000 };
  const answers = await Promise.all(range(APPLIES).map(() => workspace.send("POST", "/apply", body)));
  await report(runtime, `${APPLIES} applies at once, each with ${aliases} aliases`, countStatuses(answers, 200));
  await runtime.kill();
}

async function refusedConfig(cleanup: Cleanup): Promise<void> {
  const { runtime, workspace, standIn } = await setUp(cleanup);
  // Each is 7 bytes of JSON, and a whole map once it is parsed.
  const tolerations = range(140_000).map(() => ({ "": 0 }));
  const { status } = await workspace.send(
    "POST",
    "/runner-pool/connection",
    standIn.connection(NAMESPACE, { tolerations }),
  );
  assert([400, 413, 422].includes(status), `the config got a ${status}`);
  await report(runtime, "One refused config of 1 MB", String(status));
  await runtime.kill();
}

/** How much all of workerd grows from one running pod to many. It is the peak, as freed memory is seldom returned. */
async function residentGrowth(cleanup: Cleanup, hasChannels: boolean, collectsFully: boolean): Promise<string> {
  const standIn = await StandIn.start(cleanup);
  const runtime = await Runtime.start(cleanup, { outbound: standIn, collectsFully });
  const workspace = await runtime.workspace("memory", standIn.connection(NAMESPACE));
  standIn.namespace(NAMESPACE).hasChannels = hasChannels;
  await workspace.call("POST", "/jobs?wait=55", job("first"));
  await sleep(2000);
  const before = runtime.residentBytes;
  await inParallel(PODS - 1, 20, (index) => workspace.call("POST", "/jobs?wait=55", job(`running-${index}`)));
  // Long enough for each job to be polled, and for each channel's heartbeat.
  await sleep(20_000);
  const growth = runtime.residentBytes - before;
  if (collectsFully && growth >= RESIDENT_LIMIT_BYTES) overLimit.push(`${PODS} pods`);
  const note = hasChannels ? `, ${standIn.namespace(NAMESPACE).channels} channels` : "";
  await runtime.kill();
  return mebibytes(growth) + note;
}

await main(async (cleanup) => {
  const growth = async (collectsFully: boolean) => [
    await residentGrowth(cleanup, true, collectsFully),
    await residentGrowth(cleanup, false, collectsFully),
  ];
  printTable(
    [`Growth of workerd at ${PODS} pods`, "With channels", "Polled"],
    [
      ["Every collection a full one", ...(await growth(true))],
      ["V8's defaults, with garbage", ...(await growth(false))],
    ],
  );
  await refusedConfig(cleanup);
  await applies(cleanup);
  await heldDispatches(cleanup);
  await fullQueue(cleanup);
  printTable(["Case", "Wasm memory", "Note"], rows);
  assert(overLimit.length === 0, `at or over its limit: ${overLimit.join("; ")}`);
});
