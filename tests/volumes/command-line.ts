// Persistent runs from the command line.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import type { Deployment } from "./deployment.ts";

export function commandLineTests({ pool, home, untilClaimIsGone }: Deployment): void {
  test("a pool gets storage, and only release ends a persistent run", async () => {
    const { workspace, edgepool } = await pool({ storage: undefined });
    await writeFile(join(home, "sent"), "sent\n");
    const first = ["run", "--run=r", "--persistent", "--upload=sent", "--", "cp", "sent", "made"];
    assert.match(await edgepool(125, first), /has no `storage`/);
    await edgepool(0, ["config", "set", "storage.size=64Mi"]);
    assert.match(await edgepool(0, first), /kept run r.*edgepool pause r/s);

    assert.match(await edgepool(0, ["pause", "r"]), /^paused r; its files are kept until \d{4}-/);
    assert.match(await edgepool(0, ["runs", "--phase=Paused"]), /^r +Paused/m);
    await edgepool(0, ["logs", "r", "--follow"]);
    assert.match(await edgepool(0, ["resume", "r"]), /resumed r\n$/);
    assert.match(await edgepool(0, ["run", "--run=r", "--", "cat", "made"]), /^sent$/m);

    const { phase, persistent } = await workspace.getRun("r");
    assert.equal(phase, "Ready");
    await edgepool(0, ["release", "r"]);
    await untilClaimIsGone(persistent?.claim ?? assert.fail());
  });

  test("exec, cp and shell resume a run, and a call to one of its old processes does not", async () => {
    const { open, edgepool, start } = await pool();
    const { run } = await open();
    await run.pause();
    assert.match(await edgepool(0, ["exec", run.id, "--", "cat", "kept"]), /the same/);
    await run.pause();
    assert.match(await edgepool(0, ["cp", `${run.id}:kept`, "-"]), /the same/);
    await run.pause();
    const shell = start(["shell", run.id]);
    shell.child.stdin?.write("cat kept\n");
    await shell.prints("the same");
    await run.pause();
    assert.match(await shell.exits(129), /the same.*was paused/s);
    await assert.rejects(run.tunnel(80), { reason: "run_paused" });
    await assert.rejects(run.terminal({ id: "earlier", onData: () => undefined }), { reason: "run_paused" });
    assert.match(await edgepool(1, ["forward", run.id, "0:80"]), /is paused/);
    assert.equal((await run.get()).phase, "Paused");
  });

  test("a running job refuses a pause without --force, and an interrupt keeps the run", async () => {
    const { open, edgepool, start } = await pool();
    const { run } = await open();
    const sleeper = async () => {
      const job = start(["run", `--run=${run.id}`, "--", "sh", "-c", "cat kept; sleep 600"]);
      await job.prints("the same");
      return job;
    };
    const paused = await sleeper();
    assert.match(await edgepool(1, ["pause", run.id]), /force/);
    await edgepool(0, ["pause", run.id, "--force"]);
    assert.match(await paused.exits(125), /cancelled: its run was paused/);

    const interrupted = await sleeper();
    interrupted.child.kill("SIGINT");
    assert.match(await interrupted.exits(130), /kept run/);
    assert.partialDeepStrictEqual(await run.get(), { phase: "Ready", jobs: [{}, { state: "cancelled" }] });
  });
}
