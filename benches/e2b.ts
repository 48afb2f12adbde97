// A new sandbox's first command through E2B's SDK, beside a new run's through edgepool's client, and 100 sandboxes at once.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { createNamespace } from "../scripts/lib/dev/cluster.ts";
import { deploy } from "../tests/e2b/deployment.ts";
import { loadSdks } from "../tests/e2b/sdks.ts";
import { Pods } from "./lib/contenders.ts";
import { distant, inRoundTrips } from "./lib/distance.ts";
import { duration, interleaved, main, median, printTable, range, timed, until } from "./lib/measure.ts";

const ROUNDS = { first: 7, next: 30 };
const BURST = 100;
/** For the pod that replaces a warm one to settle. */
const PAUSE = 1000;

await main(async (cleanup) => {
  const near = await createNamespace(cleanup, "bench");
  const deployment = await deploy(cleanup, { ...near, apiServerUrl: await distant(cleanup, near.apiServerUrl) });
  const { workspace, options } = await deployment.pool("warm", { warmPool: [{ size: 1 }] });
  const { Sandbox } = (await loadSdks(deployment.runtime.url, "warm", options.apiKey)).new;
  const pods = new Pods(near);

  const open = {
    sdk: async () => {
      const sandbox = await Sandbox.create();
      return { echo: () => sandbox.commands.run("echo hi"), close: () => sandbox.kill() };
    },
    native: async () => {
      const run = await workspace.openRun();
      return { echo: () => run.exec("echo hi"), close: () => run.release() };
    },
  };
  type Opened = Awaited<ReturnType<(typeof open)["sdk" | "native"]>>;
  const echo = async (opened: Opened) => assert.equal((await opened.echo()).stdout, "hi\n");

  const firstCommand = (contender: () => Promise<Opened>) => async () => {
    await until("a warm pod", async () => (await workspace.stats()).warmPods.ready === 1);
    await pods.untilCountIs(1);
    await sleep(PAUSE);
    const began = performance.now();
    const opened = await contender();
    await echo(opened);
    const took = performance.now() - began;
    await opened.close();
    return took;
  };
  const first = await interleaved(ROUNDS.first, { sdk: firstCommand(open.sdk), native: firstCommand(open.native) });

  const [sandbox, run] = [await open.sdk(), await open.native()];
  const next = await interleaved(ROUNDS.next, {
    sdk: () => timed(() => echo(sandbox)),
    native: () => timed(() => echo(run)),
  });
  const row = (work: string, { sdk, native }: typeof first) => [
    work,
    ...[sdk, native].map(inRoundTrips),
    (median(sdk) / median(native)).toFixed(2),
  ];
  printTable(
    ["Work (p50)", "E2B's SDK", "edgepool's client", "Ratio"],
    [row("create from a warm pool, until the first command's result", first), row("a further command", next)],
  );
  await workspace.disconnect();
  await pods.untilCountIs(0);

  const cold = await deployment.pool("cold", { maxRuns: BURST });
  const began = performance.now();
  const sandboxes = await Promise.all(range(BURST).map(() => Sandbox.create(cold.options)));
  const created = performance.now() - began;
  await Promise.all(
    sandboxes.map(async ({ sandboxId, files, commands }) => {
      await files.write("id", sandboxId);
      assert.equal((await commands.run("cat id; echo $E2B_SANDBOX_ID")).stdout, `${sandboxId}${sandboxId}\n`);
    }),
  );
  const worked = performance.now() - began;
  assert.equal(await cold.pods(), BURST);
  const gone = await timed(async () => {
    assert.ok((await Promise.all(sandboxes.map((each) => each.kill()))).every(Boolean));
    await cold.untilNoPods();
  });
  printTable(
    [`${BURST} sandboxes at once, without a warm pool`, "Time"],
    [
      ["until the last is created", duration(created)],
      ["until each has had a file written and a command run", duration(worked)],
      ["from the kills until no pod is left", duration(gone)],
    ],
  );
});
