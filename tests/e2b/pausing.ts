// A pause keeps a sandbox's files, and ends its processes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { fails, killedAfter, type Pool } from "./deployment.ts";
import type { Sdk } from "./sdks.ts";

export function pausingTests(sdks: Record<"new" | "old", Sdk>, { workspace, options }: Pool): void {
  for (const [version, sdk] of Object.entries(sdks)) {
    test(`connect resumes a paused sandbox, in the ${version} SDK`, async (context) => {
      const settings = { ...options, metadata: { version }, envs: { WORD: "kept" } };
      const sandbox = await killedAfter(context, sdk.Sandbox.create(settings));
      await sandbox.files.write("file", "still here");
      await (await sandbox.commands.run("sleep 600", { background: true })).disconnect();
      assert.deepEqual([await sandbox.pause(), await sandbox.pause(), await sandbox.isRunning()], [true, false, false]);
      const paused = await sdk.Sandbox.list({
        ...options,
        query: { state: ["paused"], metadata: { version } },
      }).nextItems();
      assert.deepEqual(
        paused.map((it) => [it.sandboxId, it.state]),
        [[sandbox.sandboxId, "paused"]],
      );
      await fails(sandbox.files.read("file"), sdk.TimeoutError);

      const resumed = await sdk.Sandbox.connect(sandbox.sandboxId, options);
      assert.deepEqual([await resumed.files.read("file"), await resumed.commands.list()], ["still here", []]);
      assert.equal((await sandbox.commands.run("echo $WORD")).stdout, "kept\n");
    });
  }

  test("a sandbox pauses at its timeout, and a call resumes it", async (context) => {
    const lifecycle = { onTimeout: "pause", autoResume: true } as const;
    const sandbox = await killedAfter(context, sdks.new.Sandbox.create({ ...options, lifecycle }));
    await sandbox.files.write("file", "still here");
    await fails(sandbox.pause({ mode: "full" }), sdks.new.SandboxError, /does not support memory snapshots/);
    await sandbox.setTimeout(3000);
    await until("the pause", async () => (await sandbox.getInfo()).state === "paused");
    assert.equal((await sandbox.commands.run("cat file")).stdout, "still here");
    assert.equal((await workspace.getRun(sandbox.sandboxId)).pods.length, 2);
  });
}
