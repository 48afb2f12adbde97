// workerd's SQLite differs from the simulation's: it restricts virtual tables, and gets every number as a float.

import assert from "node:assert/strict";
import { before, test } from "node:test";

import type { Query, Workspace } from "#client";

import { range, until } from "../../benches/lib/measure.ts";
import { withDatabase } from "../../benches/lib/storage.ts";
import type { Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { deploy, sh, type Deployment } from "./deployment.ts";

/** Follows the cursors through pages of two. */
async function allPages(read: (page: { limit: number; cursor?: string }) => Promise<[string[], string | undefined]>) {
  const all: string[] = [];
  let cursor: string | undefined;
  do {
    const [ids, next] = await read({ limit: 2, cursor });
    assert.ok(!next || (ids.length === 2 && next !== cursor), `a page of ${ids.length} led on to ${String(next)}`);
    all.push(...ids);
    cursor = next;
  } while (cursor);
  return all.join(" ");
}

function findJobs(workspace: Workspace, query: Query<"listJobs">): Promise<string> {
  return allPages(async (page) => {
    const { jobs, nextCursor } = await workspace.listJobs({ ...query, ...page });
    return [jobs.map(({ jobId }) => jobId), nextCursor];
  });
}

function findRuns(workspace: Workspace, query: Query<"listRuns">): Promise<string> {
  return allPages(async (page) => {
    const { runs, nextCursor } = await workspace.listRuns({ ...query, ...page });
    return [runs.map(({ runId }) => runId), nextCursor];
  });
}

export function searchTests(cleanup: Cleanup, namespace: Namespace): void {
  let deployment: Deployment;
  let admin: Workspace;
  let tokenId: string;

  before(async () => {
    deployment = await deploy(cleanup, namespace);
    admin = await deployment.create("searched", {});
    const { id, token } = await admin.createToken({ name: "ci", scopes: ["dispatch"] });
    const ci = deployment.open("searched", token);
    tokenId = id;
    for (const n of range(5)) {
      const labels = { team: "web", parity: n % 2 ? "odd" : "even" };
      await (n < 3 ? ci : admin).runJob({ ...sh("Build", `unit-${n}`, `exit ${n % 2}`), labels });
    }
    await admin.runJob({ ...sh("docs", "spelling", "true"), labels: { team: "docs" } });
    // Runs that wait on a drain cost no pod.
    await admin.drain();
    for (const n of range(3)) await ci.dispatch({ ...sh(`build-${n}`, `lint-${n}`, "true"), labels: { team: "web" } });
  });

  test("jobs are found by each filter, and by several, across pages", async () => {
    const cases: [Query<"listJobs">, string][] = [
      [{ q: "NIT-" }, "unit-4 unit-3 unit-2 unit-1 unit-0"],
      [{ q: "build-" }, "lint-2 lint-1 lint-0"],
      [{ q: "-2" }, "lint-2 unit-2"],
      [{ q: 'unit" OR "lint' }, ""],
      [{ label: ["parity=even"] }, "unit-4 unit-2 unit-0"],
      [{ label: ["team=web", "parity=odd"] }, "unit-3 unit-1"],
      [{ createdBy: "ci" }, "lint-2 lint-1 lint-0 unit-2 unit-1 unit-0"],
      [{ createdBy: tokenId, runId: "Build" }, "unit-2 unit-1 unit-0"],
      [{ createdBy: "admin" }, "spelling unit-4 unit-3"],
      [{ state: "done" }, "spelling unit-4 unit-2 unit-0"],
      [{ state: "queued" }, "lint-2 lint-1 lint-0"],
      [{ state: "failed", createdBy: "ci", q: "unit" }, "unit-1"],
    ];
    for (const [query, ids] of cases) assert.deepEqual([query, await findJobs(admin, query)], [query, ids]);
  });

  test("runs are found by each filter, and by several, across pages", async () => {
    const cases: [Query<"listRuns">, string][] = [
      [{ q: "build" }, "build-2 build-1 build-0 Build"],
      [{ q: "unit" }, "Build"],
      [{ q: "li" }, "build-2 build-1 build-0 docs"],
      [{ label: ["team=web"] }, "build-2 build-1 build-0 Build"],
      [{ createdBy: "ci" }, "build-2 build-1 build-0 Build"],
      [{ createdBy: "admin" }, "docs"],
      [{ outcome: "failed" }, "Build"],
      [{ outcome: "failed", label: ["team=docs"] }, ""],
      [{ phase: "Queued", q: "build", createdBy: tokenId }, "build-2 build-1 build-0"],
    ];
    for (const [query, ids] of cases) assert.deepEqual([query, await findRuns(admin, query)], [query, ids]);
  });

  test("retention removes the rows, and their entries in the indexes", async () => {
    const workspace = await deployment.create("brief", { retentionSeconds: 1 });
    // A job is kept while its run is live, so these searches see it and index it.
    const runAndFind = async (id: string) => {
      await workspace.runJob({ ...sh(`run-${id}`, `job-${id}`, "false"), labels: { id } });
      const query = { q: id, label: [`id=${id}`] };
      assert.deepEqual(await findRuns(workspace, query), `run-${id}`);
      assert.deepEqual(await findJobs(workspace, query), `job-${id}`);
    };
    await runAndFind("expired");
    await runAndFind("kept");
    await workspace.releaseRun("run-expired");
    await until("the run to expire", async () => (await findRuns(workspace, {})) === "run-kept");
    assert.equal(await findJobs(workspace, { state: "failed" }), "job-kept");

    // The API would not show an entry that outlived its row.
    await deployment.runtime.kill();
    const counts = await withDatabase(deployment.runtime, "brief", (database) =>
      ["runs", "jobs", "run_labels", "job_labels", "job_search", "run_search"].map(
        (table) => database.prepare(`SELECT count(*) AS count FROM ${table}`).get()?.count,
      ),
    );
    // `run_search` has an entry for the run's id, and one for its job's.
    assert.deepEqual(counts, [1, 1, 1, 1, 1, 2]);
  });
}
