// A run's files outlast its pod, however that ends.

import assert from "node:assert/strict";
import { test } from "node:test";

import { JobError, type RunHandle } from "#client";

import { until } from "../../benches/lib/measure.ts";
import { HARNESS_IMAGE, PYTHON_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { PERSISTENT, STORAGE, untilPhase, type Deployment } from "./deployment.ts";

/** Fills memory with a file, which belongs to no process, so that the kernel kills the harness. */
const FILL_MEMORY = "while :; do dd if=/dev/zero bs=4k >>/dev/shm/fill; done";

const assertKept = async (run: RunHandle) => assert.equal((await run.exec("cat kept")).stdout, "the same");

export function pausingTests({ pool, podsOn, hasClaim, hold, inside, namespace }: Deployment): void {
  test("a pause deletes the pod and frees the slot; a resume, a job and a file call each bring it back", async () => {
    const { workspace, open } = await pool();
    const { run, claim } = await open();
    assert.notEqual((await run.exec("touch /tmp/lost by-job && id -u")).stdout, "0\n");
    for (const comeBack of [() => run.resume(), () => run.exec("true"), () => run.files.list()]) {
      assert.equal((await run.pause()).phase, "Paused");
      assert.deepEqual([await podsOn(claim), await hasClaim(claim)], [[], true]);
      assert.partialDeepStrictEqual(await workspace.stats(), { slots: { used: 0 }, pausedRuns: 1 });
      await comeBack();
      assert.partialDeepStrictEqual(await run.get(), { phase: "Ready", persistent: { claim } });
    }
    assert.equal((await run.exec("pwd; ls; cat kept")).stdout, "/work\nby-job\nkept\nthe same");
    assert.equal(await run.files.stat("/tmp/lost"), undefined);
    const { events } = await workspace.listEvents({ type: "run.paused,run.resumed,claim" });
    const cycle = ["run.paused", "run.resumed"];
    assert.deepEqual(
      events.map(({ type }) => type),
      ["claim.created", ...cycle, ...cycle, ...cycle],
    );
  });

  test("an image without a harness keeps its files, and its variant and variables", async () => {
    const { workspace } = await pool({ harnessImage: HARNESS_IMAGE, imageVariants: { python: PYTHON_IMAGE } });
    const options = { persistent: true, image: "python" };
    const { id } = await workspace.openRun({ options, env: { WORD: "same" } });
    const run = workspace.run(id);
    await run.exec("printf the >kept");
    await run.pause();
    await run.resume();
    const script = "import os; print(open('kept').read(), os.environ['WORD'])";
    assert.equal((await run.exec(["python3", "-c", script])).stdout, "the same\n");
  });

  test("a resume follows the new config, and a restricted pod can use a claim that is open to it", async () => {
    const { workspace, open } = await pool();
    const { run } = await open();
    await run.pause();
    await workspace.patchConnection({ config: { kubernetes: { podSecurity: "restricted" } } });
    const { stdout } = await run.exec("echo ! >>kept; cat kept; grep NoNewPrivs /proc/self/status");
    assert.equal(stdout, "the same!\nNoNewPrivs:\t1\n");
  });

  const skip = process.env.EDGEPOOL_KUBE_CONTEXT && "only the local cluster's volumes are known to ignore fsGroup";
  test("a restricted pod that cannot write to its claim says so, and keeps no files elsewhere", { skip }, async () => {
    const { workspace, edgepool } = await pool({ podSecurity: "restricted" });
    const cause = /cannot write to \/work.*fsGroup/;
    await assert.rejects(workspace.openRun(PERSISTENT), cause);
    assert.match(await edgepool(125, ["run", "--persistent", "--", "true"]), cause);
  });

  test("an idle run pauses, and one that is not persistent ends as before", async () => {
    const { workspace } = await pool({ idleTimeoutSeconds: 2 });
    const write = (runId: string, persistent: boolean) => {
      const spec = { command: ["sh", "-c", "printf 'the same' >kept"] };
      return workspace.runJob({ runId, jobId: runId, kind: "exec", spec, options: { persistent } });
    };
    await Promise.all([write("idle", true), write("plain", false)]);
    await assert.rejects(workspace.pauseRun("plain"), { status: 409 });
    await Promise.all([untilPhase(workspace.run("idle"), "Paused"), untilPhase(workspace.run("plain"), "Released")]);
    await assertKept(workspace.run("idle"));
  });

  test("an eviction and an OOM kill each lose the job, which is not sent again, and keep the files", async () => {
    const { open } = await pool({ resources: { limits: { memory: "32Mi" } } });
    const { run, pod } = await open();
    const evict = async () => {
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod } };
      const path = `/api/v1/namespaces/${namespace.name}/pods/${pod}/eviction`;
      await inside(["create", "--raw", path, "--filename=-"], JSON.stringify(eviction));
    };
    for (const [reason, script, onData] of [
      ["Evicted", "echo started; sleep 600", evict],
      ["OOMKilled", FILL_MEMORY, undefined],
    ] as const) {
      const error = await run.exec(`echo ${reason} >>starts; ${script}`, { onData }).catch((error: unknown) => error);
      assert.ok(error instanceof JobError, String(error));
      assert.partialDeepStrictEqual(error.job, { state: "lost", failure: { reason } });
      assert.equal((await run.get()).phase, "Paused");
    }
    assert.equal((await run.exec("cat starts kept")).stdout, "Evicted\nOOMKilled\nthe same");
  });

  test("a new pod waits until the old one is gone", async (context) => {
    const { workspace, open } = await pool();
    const { run, claim, pod } = await open();
    const letGo = await hold(context, `pod/${pod}`);
    await workspace.pauseRun(run.id);
    const waits: string[] = [];
    const resuming = run.resume({ onWaiting: ({ on, message }) => waits.push(`${on}: ${message}`) });
    // The finalizer alone holds the pod from here on.
    await inside(["wait", `pod/${pod}`, "--for=jsonpath={.status.containerStatuses[0].state.terminated}"]);
    assert.deepEqual(await podsOn(claim), [pod]);
    assert.match(waits.at(-1) ?? "", /^volume: .*last pod is not gone/);
    await letGo();
    await resuming;
    await assertKept(run);
  });

  test("maxPausedRuns refuses a pause and a new persistent run, and a drain does not wait for paused runs", async () => {
    const { workspace, open } = await pool({ storage: { ...STORAGE, maxPausedRuns: 1 } });
    const [first, second] = await Promise.all([open(), open()]);
    await first.run.pause();
    await assert.rejects(second.run.pause(), { reason: "too_many_paused" });
    await assert.rejects(workspace.openRun(PERSISTENT), { reason: "too_many_paused" });
    await first.run.release();
    await second.run.pause();

    await workspace.drain();
    await until("the drain", async () => (await workspace.getDrain()).remaining === 0);
    assert.equal((await workspace.resumeRun(second.run.id)).waiting?.on, "drain");
    await workspace.endDrain();
    await assertKept(second.run);
  });
}

export function restartTests({ pool, runtime, untilClaimIsGone }: Deployment): void {
  test("a paused run resumes with its files, and its release still deletes the claim", async () => {
    const { run, claim } = await (await pool()).open();
    const { persistent } = await run.pause();
    await runtime.restart();
    assert.partialDeepStrictEqual(await run.get(), { phase: "Paused", persistent });
    await assertKept(run);
    await run.release();
    await untilClaimIsGone(claim);
  });
}
