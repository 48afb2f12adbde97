// No claim is left behind, and one that cannot be had fails by name.

import assert from "node:assert/strict";
import { test } from "node:test";

import { JobError, type Waiting } from "#client";

import { PERSISTENT, STORAGE, untilPhase, type Deployment } from "./deployment.ts";

const JOB = { jobId: "job", kind: "exec", spec: { command: ["true"] } };

export function claimTests({ pool, claims, hasClaim, untilClaimIsGone, withoutClaims }: Deployment): void {
  test("a release and the workspace's deletion each delete the claim", async () => {
    const { workspace, open } = await pool();
    const [live, paused] = await Promise.all([open(), open()]);
    await Promise.all([live.run.release(), paused.run.pause()]);
    await untilClaimIsGone(live.claim);
    await assert.rejects(live.run.resume(), { reason: "run_ended" });
    assert.ok(await hasClaim(paused.claim));
    await workspace.delete();
    await untilClaimIsGone(paused.claim);
  });

  test("a run that stays paused for too long is released, with its claim", async () => {
    const { workspace, open } = await pool({ storage: { ...STORAGE, maxPausedSeconds: 2 } });
    const { run, claim } = await open();
    const { pausedAt = 0, pausedUntil } = (await workspace.pauseRun(run.id)).persistent ?? {};
    assert.equal(pausedUntil, pausedAt + 2000);
    await untilClaimIsGone(claim);
    await untilPhase(run, "Released");
  });

  test("a stray claim is deleted, and another owner's is not", async () => {
    const { open } = await pool();
    const { run, claim } = await open();
    await run.pause();
    const { metadata } = await claims.call<{ metadata: { labels: object } }>("GET", `/${claim}`);
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
    const create = (name: string, labels: object) => claims.call("POST", "", { metadata: { name, labels }, spec });
    await create("foreign", { ...metadata.labels, "edgepool/owner": "another" });
    await create("stray", metadata.labels);
    // Claims are listed when the workspace starts to watch the namespace again.
    await run.resume();
    await untilClaimIsGone("stray");
    assert.deepEqual([await hasClaim("foreign"), await run.files.readText("kept")], [true, "the same"]);
  });

  test("a missing storage class shows in the cluster's words, then fails the job and leaves no claim", async () => {
    const { workspace } = await pool({ storage: { ...STORAGE, className: "missing" }, startTimeoutSeconds: 4 });
    const waits: Waiting[] = [];
    const job = await workspace.runJob({ ...JOB, ...PERSISTENT }, { onWaiting: (waiting) => waits.push(waiting) });
    const cause = /storageclass.* "missing" not found/;
    assert.match(waits.findLast(({ on }) => on === "volume")?.message ?? "", cause);
    assert.partialDeepStrictEqual(job, { state: "failed", failure: { reason: "ClaimUnbound" } });
    assert.match(job.error ?? "", cause);
    const { events } = await workspace.listEvents({ type: "claim.created" });
    await untilClaimIsGone((events[0] ?? assert.fail()).data.claim as string);
  });

  test("a claim that someone else deleted is VolumeLost, and never an empty folder", async () => {
    const { run, claim } = await (await pool()).open();
    await run.pause();
    await claims.call("DELETE", `/${claim}`);
    await untilClaimIsGone(claim);
    const error = await run.exec("true").catch((error: unknown) => error);
    assert.ok(error instanceof JobError, String(error));
    assert.equal(error.job.failure?.reason, "VolumeLost");
    await assert.rejects(run.resume(), { reason: "run_lost" });
    assert.equal(await hasClaim(claim), false);
  });

  test("a Role without the rule fails a persistent run with the remedy, and no other", async () => {
    const { workspace } = await pool({}, withoutClaims);
    const { failure } = await workspace.runJob({ ...JOB, ...PERSISTENT });
    assert.equal(failure?.reason, "ClaimRejected");
    assert.match(failure.message, /persistentvolumeclaims: run the set-up again/);
    assert.equal((await workspace.runJob({ ...JOB, jobId: "plain" })).state, "done");
    assert.deepEqual((await workspace.stats()).overdueDeletes, []);
  });
}
