// Creating, finding, timing and killing sandboxes, and what is refused.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import type { SandboxListOpts } from "e2b";

import { until } from "../../benches/lib/measure.ts";
import { fails, killedAfter, type Pool } from "./deployment.ts";
import type { Sdk } from "./sdks.ts";

export function controlTests(sdk: Sdk, { workspace, options }: Pool): void {
  const { Sandbox } = sdk;

  test("sandboxes are created, described, listed, connected to and killed", async (context) => {
    const group = `${randomUUID()} a&b=%20é`;
    const first = await killedAfter(
      context,
      Sandbox.create("small", { metadata: { group, n: "1" }, timeoutMs: 200_000 }),
    );
    const second = await killedAfter(context, Sandbox.create("small", { metadata: { group, n: "2" } }));
    const [one, two] = [first.sandboxId, second.sandboxId];
    assert.match(one, /^[a-z0-9]+$/);
    assert.equal(first.getHost(3000), `3000-${one}.edgepool.invalid`);

    const { templateId, state, metadata, cpuCount, memoryMB } = await first.getInfo();
    const expected = { templateId: "small", state: "running", metadata: { group, n: "1" }, cpuCount: 1, memoryMB: 256 };
    assert.deepEqual({ templateId, state, metadata, cpuCount, memoryMB }, expected);
    assert.deepEqual((await workspace.getRun(one)).labels, { group, n: "1" });
    // This image has no bash.
    assert.equal((await first.commands.run("echo $E2B_TEMPLATE_ID $HOME")).stdout, "small /work\n");

    const pages = async (listing: SandboxListOpts) => {
      const [paginator, all] = [Sandbox.list(listing), [] as string[][]];
      while (paginator.hasNext) all.push((await paginator.nextItems()).map((it) => it.sandboxId));
      return all;
    };
    assert.deepEqual(await pages({ query: { metadata: { group } }, limit: 1 }), [[two], [one]]);
    assert.deepEqual(await pages({ query: { metadata: { group, n: "1" }, state: ["running"] } }), [[one]]);
    assert.deepEqual(await pages({ query: { metadata: { group }, state: ["paused"] } }), [[]]);

    const endAt = async () => (await first.getInfo()).endAt.getTime();
    const before = await endAt();
    const again = await Sandbox.connect(one, { timeoutMs: 1000 });
    assert.equal(await endAt(), before, "connect does not shorten the timeout");
    await Sandbox.connect(one, { timeoutMs: 900_000 });
    assert.ok((await endAt()) >= before + 700_000);

    const [metric] = await first.getMetrics();
    assert.deepEqual([metric?.cpuCount, metric?.memTotal], [1, 256 << 20]);
    assert.ok(metric && metric.memUsed > 0 && metric.diskTotal > metric.diskUsed);
    assert.deepEqual(await first.getMetrics({ start: new Date(1000), end: new Date(2000) }), []);

    const running = await again.commands.run("sleep 600", { background: true });
    const ended = fails(running.wait(), sdk.TimeoutError, /killed or reached its end of life/);
    assert.deepEqual([await again.isRunning(), await Sandbox.kill(one), await Sandbox.kill(one)], [true, true, false]);
    assert.equal(await again.isRunning(), false);
    assert.deepEqual(await pages({ query: { metadata: { group } } }), [[two]]);
    await fails(first.getInfo(), sdk.SandboxNotFoundError);
    await fails(first.setTimeout(1000), sdk.SandboxNotFoundError);
    await fails(Sandbox.connect(one), sdk.SandboxNotFoundError);
    // The versions differ in the class of this one.
    await fails(first.commands.run("true"), sdk.SandboxError, /not running anymore|was not found/);
    await fails(first.files.read("file"), sdk.TimeoutError);
    await fails(first.files.exists("file"), sdk.TimeoutError);
    await ended;

    await second.setTimeout(1000);
    await until("the timeout", async () => !(await second.isRunning()));
    await fails(second.getInfo(), sdk.SandboxNotFoundError);
  });

  test("a wrong key, and a token that may only read, are refused", async () => {
    await fails(Sandbox.create({ apiKey: `${options.apiKey}x` }), sdk.AuthenticationError);
    const { token } = await workspace.createToken({ name: "reader", scopes: ["read"] });
    await fails(Sandbox.create({ apiKey: token }), sdk.SandboxError, /^403: /);
  });

  test("what edgepool does not offer is refused, with the reason", async () => {
    await fails(Sandbox.create("unknown"), sdk.SandboxError, /templateID.*small/);
    await fails(Sandbox.create({ allowInternetAccess: false }), sdk.SandboxError, /does not support closing/);
    await fails(Sandbox.create({ network: { denyOut: ["0.0.0.0/0"] } }), sdk.SandboxError, /network.*does not support/);
    await fails(Sandbox.create({ lifecycle: { onTimeout: "pause" } }), sdk.SandboxError, /without `storage`/);
    await fails(Sandbox.create({ timeoutMs: 86_400_000 }), sdk.SandboxError, /maxLifetimeSeconds/);
    await fails(Sandbox.createSnapshot("any"), sdk.SandboxError, /does not support.*snapshots/);
    await fails(sdk.Template.build(sdk.Template().fromBaseImage(), "mine"), Error, /does not support.*template/);
    await fails(sdk.Volume.create("mine"), Error, /does not support.*volumes/);
  });
}
