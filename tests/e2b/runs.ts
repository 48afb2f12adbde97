// A sandbox is a run: it queues, takes a warm pod, is in the event log, and is never left behind.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { fails, killedAfter, type Deployment } from "./deployment.ts";
import type { Sandbox, Sdk } from "./sdks.ts";

/** The same URL through a relay. workerd notices that a caller has left only if its connection is reset. */
async function resettingOnClose(context: TestContext, url: string): Promise<string> {
  const target = new URL(url);
  const server = createServer((near) => {
    const far = connect(Number(target.port), target.hostname);
    near.on("error", () => undefined).on("close", () => far.resetAndDestroy());
    far.on("error", () => near.destroy());
    near.pipe(far, { end: false }).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}${target.pathname}`;
}

export function runTests(sdk: Sdk, deployment: Deployment, deployAnother: () => Promise<Deployment>): void {
  const { Sandbox } = sdk;

  test("it waits for a slot, and a create that is aborted or late leaves nothing", async (context) => {
    const { workspace, options, untilNoPods } = await deployment.pool("one-slot", { maxRuns: 1, maxQueuedRuns: 1 });
    const untilQueued = (count: number) =>
      until(`${count} queued`, async () => (await workspace.listRuns({ phase: "Queued" })).runs.length === count);
    const first = await Sandbox.create({ ...options, timeoutMs: 600_000 });

    const relayed = { ...options, apiUrl: await resettingOnClose(context, options.apiUrl) };
    const leaving = new AbortController();
    // To retry, the SDK clones its request, and Node's clones stop following the signal after a garbage collection.
    const creating = Sandbox.create({ ...relayed, signal: leaving.signal, retries: 0 });
    const aborted = assert.rejects(creating, { name: "AbortError" });
    await untilQueued(1);
    await fails(Sandbox.create({ ...options, retries: 0 }), sdk.RateLimitError);
    leaving.abort();
    await aborted;
    // This gives up well before the create would.
    await untilQueued(0);

    await fails(Sandbox.create({ ...options, apiHeaders: { prefer: "wait=1" } }), sdk.ServiceBusyError, /slot/);
    await untilQueued(0);

    const waiting = Sandbox.create(options);
    await untilQueued(1);
    await first.kill();
    const second = await waiting;
    assert.equal((await second.commands.run("echo hi")).stdout, "hi\n");
    await second.kill();
    await untilNoPods();
  });

  test("it takes a warm pod, and shows among the runs and their events", async () => {
    const { workspace, options, untilNoPods } = await deployment.pool("warm", { warmPool: [{ size: 1 }] });
    await until("a warm pod", async () => (await workspace.stats()).warmPods.ready === 1);
    const sandbox = await Sandbox.create({ ...options, metadata: { team: "web" }, envs: { KEY: "hunter2" } });
    assert.equal((await sandbox.commands.run("echo $KEY")).stdout, "hunter2\n");
    await sandbox.files.write("file", "x");
    const { runs } = await workspace.listRuns({ label: ["team=web"] });
    assert.deepEqual(
      runs.map((run) => [run.runId, run.createdByName]),
      [[sandbox.sandboxId, "agent"]],
    );
    assert.match(runs[0]?.pods[0]?.name ?? "", /^cf-run-warm-/);
    await sandbox.kill();

    const { events } = await workspace.listEvents({ runId: sandbox.sandboxId });
    const types = events.map((event) => event.type).filter((type) => type !== "pod.changed");
    assert.deepEqual(types, ["run.opened", "process.started", "file.uploaded", "run.released"]);
    assert.doesNotMatch(JSON.stringify([runs, events]), /hunter2/);
    await workspace.disconnect();
    await untilNoPods();
  });

  test("an access token opens its own sandbox, and nothing else", async (context) => {
    const { workspace, options } = await deployment.pool("tokens");
    const create = () => killedAfter(context, Sandbox.create(options));
    const [mine, other] = await Promise.all([create(), create()]);
    const token = (mine as unknown as { envdAccessToken: string }).envdAccessToken;
    const status = async (url: string, headers: Record<string, string>) => (await fetch(url, { headers })).status;
    const read = (sandbox: Sandbox, token: string) =>
      status(`${options.sandboxUrl}/files?path=/proc/version`, {
        "e2b-sandbox-id": sandbox.sandboxId,
        "x-access-token": token,
      });
    assert.equal(await read(mine, token), 200);
    assert.deepEqual([await read(other, token), await read(mine, ""), await read(mine, `${token}x`)], [401, 401, 401]);
    await fails(Sandbox.getInfo(mine.sandboxId, { ...options, apiKey: token }), sdk.AuthenticationError);
    const native = `${deployment.runtime.url}/workspaces/${workspace.id}/runs/${mine.sandboxId}`;
    assert.equal(await status(native, { authorization: `Bearer ${token}` }), 401);
  });

  test("a pod that cannot start fails the create with the cause", async () => {
    const { options, untilNoPods } = await deployment.pool("broken", { command: ["/missing"] });
    await fails(Sandbox.create(options), sdk.SandboxError, /\/missing/);
    await untilNoPods();
  });

  test("its token, its commands and its deadline survive a restart of the Worker", async () => {
    const own = await deployAnother();
    const { options, untilNoPods } = await own.pool("restarted");
    const sandbox = await Sandbox.create({ ...options, envs: { WORD: "kept" } });
    const command = await sandbox.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 });
    await command.disconnect();
    const { endAt } = await sandbox.getInfo();
    await own.runtime.restart();
    assert.deepEqual((await sandbox.getInfo()).endAt, endAt);
    assert.equal((await sandbox.commands.run(`kill -0 ${command.pid} && echo $WORD`)).stdout, "kept\n");

    await sandbox.setTimeout(3000);
    await own.runtime.restart();
    // Nothing calls the Worker meanwhile, so its alarm must do this.
    await untilNoPods();
    await fails(sandbox.getInfo(), sdk.SandboxNotFoundError);
  });
}
