// What a filtered page costs at 100,000 retained jobs, against 1,000. Each filter gives as many rows in both.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";

import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { edgepool } from "./contenders.ts";
import type { Client } from "./http.ts";
import { duration, inParallel, interleaved, median, printTable, range, timed } from "./measure.ts";
import { copyOriginal, runOriginal, type Retained } from "./retained.ts";
import { Runtime } from "./runtime.ts";
import { StandIn } from "./stand-in.ts";

const ROUNDS = 100;
const TARGET_RATIO = 1.5;
const PAGE = 50;
/** How many rows a rare value has, however many there are in all. They are spread over the whole history. */
const RARE = 20;

const hex = (n: number) => createHash("sha256").update(String(n)).digest("hex").slice(0, 12);

function history(count: number): Retained[] {
  return range(count).map((n): Retained => {
    if (n % (count / RARE) === 0) {
      return { id: `zap-${hex(n)}`, state: "lost", creator: "visitor", labels: { team: "web", release: "v1" } };
    }
    return {
      id: `${n % 2 ? "check" : "build"}-${hex(n)}`,
      state: n % 5 === 1 ? "failed" : "done",
      creator: n % 3 ? "ci" : "nightly",
      labels: { team: n % 2 ? "api" : "web" },
    };
  });
}

/** What is asked, the query, and the rows that it must give. */
type Case = [string, string, number];

const BOTH_LISTS: Case[] = [
  ["No filter", "", PAGE],
  ["Common label", "label=team=web", PAGE],
  ["Rare label", "label=release=v1", RARE],
  ["Common creator", "createdBy=ci", PAGE],
  ["Rare creator", "createdBy=tok_visitor", RARE],
  ["Common text", "q=build", PAGE],
  ["Rare text", "q=zap", RARE],
  ["A whole id", `q=build-${hex(502)}`, 1],
  ["Common text of two characters", "q=bu", PAGE],
  ["Rare text of two characters", "q=za", RARE],
  ["One run", `runId=build-${hex(502)}`, 1],
  ["Two common filters", "label=team=web&createdBy=ci", PAGE],
  ["Common label and common text", "label=team=web&q=build", PAGE],
  ["Common and rare filter", "label=team=web&createdBy=visitor", RARE],
  ["Common text and rare label", "q=build&label=release=v1", 0],
  ["Two common filters that never meet", "label=team=web&q=check", 0],
];
const CASES: Record<"runs" | "jobs", Case[]> = {
  runs: [
    ...BOTH_LISTS,
    ["Common phase", "phase=Released", PAGE],
    ["Rare phase", "phase=Ready", RARE],
    ["Failed", "outcome=failed", PAGE],
    ["Done", "outcome=done", PAGE],
    ["A failure reason that no run has", "reason=Evicted", 0],
    ["Failed, with a common label", "outcome=failed&label=team=web", PAGE],
    ["Failed, with a rare label", "outcome=failed&label=release=v1", RARE],
  ],
  jobs: [
    ...BOTH_LISTS,
    ["Common state", "state=done", PAGE],
    ["Rare state", "state=lost", RARE],
    ["Live state", "state=running", RARE],
    ["Failed, with a common label", "state=failed&label=team=web", PAGE],
  ],
};

async function compare(list: keyof typeof CASES, small: Client, large: Client): Promise<void> {
  const rows = [];
  for (const [name, query, count] of CASES[list]) {
    const read = (client: Client) => () =>
      timed(async () => {
        const page = await client.call<Record<typeof list, unknown[]>>("GET", `/${list}?${query}`);
        assert.equal(page[list].length, count, `/${list}?${query}`);
      });
    const samples = await interleaved(ROUNDS, { small: read(small), large: read(large) });
    const [few, many] = [median(samples.small), median(samples.large)];
    const ratio = (many / few).toFixed(2) + (many / few > TARGET_RATIO ? ", over the target" : "");
    rows.push([name, query && `\`${query}\``, String(count), duration(few), duration(many), ratio]);
  }
  printTable([`A page of ${list} (p50)`, "Query", "Rows", "1,000 jobs", "100,000 jobs", "Ratio"], rows);
}

export async function filteredPages(cleanup: Cleanup): Promise<void> {
  const standIn = await StandIn.start(cleanup);
  const runtime = await Runtime.start(cleanup, { outbound: standIn });
  const small = await runtime.workspace("small", standIn.connection("small"));
  const large = await runtime.workspace("large", standIn.connection("large"));
  for (const client of [small, large]) await runOriginal(client);
  await runtime.kill();
  await copyOriginal(runtime, "small", history(1000));
  await copyOriginal(runtime, "large", history(100_000));
  await runtime.restart();

  const first = await timed(() => large.call("GET", "/jobs?q=build"));
  console.log(`\nThe first search indexes all 100,000 jobs, as after an upgrade: ${duration(first)}.`);
  for (const client of [small, large]) {
    await inParallel(RARE, 8, (n) => edgepool(client).dispatch(`live-${n}`, `live-${n}`, ["true"]));
  }
  await compare("runs", small, large);
  await compare("jobs", small, large);
  await runtime.kill();
}
