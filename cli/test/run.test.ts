// What `run` sends for a checkout, and when it releases its run.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { inTurn, json, refusal, type Step } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

const DONE = json({ runId: "r", state: "done", version: 9 });
const PERSISTENT = json({ persistent: { claim: "c" } });

/** `run` answers the reads of the run, and `job` the dispatch and the reads of the job. */
async function pool(context: TestContext, run: Step, job = DONE) {
  const { edgepool, seen } = await commandLine(context, (response, request) => {
    const isJob = request.path.includes("/jobs");
    const step = request.path.endsWith("/logs") ? refusal(404, "unknown_run") : isJob ? job : run;
    (request.method === "DELETE" ? json({}) : step)(response, request);
  });
  const isReleased = () => seen.some(({ method, path }) => method === "DELETE" && path.endsWith("/runs/r"));
  return { edgepool, seen, isReleased };
}

test("a run that --run joins is released, unless it is or may be persistent", async (context) => {
  for (const [run, isReleased, said] of [
    [json({}), true, /^$/],
    [PERSISTENT, false, /kept run r.*edgepool pause r.*edgepool release r/s],
    [refusal(403, "forbidden"), false, /run r may still be live/],
  ] as const) {
    const joined = await pool(context, run);
    assert.match(await joined.edgepool(0, ["run", "--run=r", "--", "true"]), said);
    assert.equal(joined.isReleased(), isReleased);
  }
});

test("a refused job costs no run its files, if the run is persistent or was meant to be", async (context) => {
  const persistent = await pool(context, PERSISTENT, refusal(409, "volume_in_use"));
  await persistent.edgepool(125, ["run", "--run=r", "--image=other", "--", "true"]);
  const plain = await pool(context, json({}), refusal(409, "not_persistent"));
  await plain.edgepool(125, ["run", "--run=r", "--persistent", "--", "true"]);
  assert.deepEqual([persistent.isReleased(), plain.isReleased()], [false, false]);
});

test("--repo and --ref ask for a checkout, and its wait and its notice are shown", async (context) => {
  const waiting = json({ state: "starting", version: 1, waiting: { on: "repository", message: "cloning" } });
  const notices = [{ code: "repo_stale", message: "the mirror is stale" }];
  const done = json({ runId: "r", state: "done", version: 2, edgepool: { notices } });
  const { edgepool, seen } = await pool(context, json({}), inTurn(waiting, waiting, done));
  const output = await edgepool(0, ["run", "--repo=app", "--ref=v1", "--", "true"]);
  assert.equal(output, "waiting on repository: cloning\nedgepool: the mirror is stale\n");
  assert.deepEqual(seen.find(({ method }) => method === "POST")?.body.source, { repo: "app", ref: "v1" });
});
