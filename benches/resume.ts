// A paused run's resume, against a bare pod on a bound claim, on the real cluster.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { allowClaims, connectionTo, createNamespace } from "../scripts/lib/dev/cluster.ts";
import { direct, Pods } from "./lib/contenders.ts";
import { distant } from "./lib/distance.ts";
import { duration, main, median, printTable, range, timed } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";

const ROUNDS = 15;
const SIZE = "64Mi";

await main(async (cleanup) => {
  const near = await createNamespace(cleanup, "bench");
  await allowClaims(near);
  const namespace = { ...near, apiServerUrl: await distant(cleanup, near.apiServerUrl) };
  const pods = new Pods(namespace);
  const runtime = await Runtime.start(cleanup, { outbound: namespace });
  const workspace = await runtime.workspace("bench", connectionTo(namespace, { storage: { size: SIZE } }));
  const pause = () => workspace.call("POST", "/runs/run/pause?wait=55");
  const resume = async () => {
    assert.equal((await workspace.call<{ phase: string }>("POST", "/runs/run/resume?wait=55")).phase, "Ready");
  };

  // A claim's first pod has one more init container, so the second is the one to copy.
  await workspace.call("PUT", "/runs/run?wait=55", { options: { persistent: true } });
  await pause();
  await resume();
  const [template] = await pods.list();
  assert(template);
  await pause();
  const volume = template.spec.volumes?.find((volume) => volume.persistentVolumeClaim) ?? assert.fail();
  volume.persistentVolumeClaim = { claimName: "bare" };
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: SIZE } } };
  await pods.claims.call("POST", "", { metadata: { name: "bare" }, spec });
  const bare = direct(pods, template);
  // This pod binds the claim, also where that waits for a first consumer.
  await bare.dispatch("first", "first", ["true"]);
  await bare.release("first");

  const samples = { direct: [] as number[], edgepool: [] as number[] };
  for (const round of range(ROUNDS)) {
    const name = `bare-${round}`;
    const starts = [
      async () => samples.direct.push(await timed(() => bare.dispatch(name, name, ["true"]))),
      async () => samples.edgepool.push(await timed(resume)),
    ];
    await pods.untilCountIs(0);
    // The kubelet checks its containers once a second, so the two start together, at a random point of that second.
    await sleep(Math.random() * 1000);
    await Promise.all((round % 2 ? starts : starts.toReversed()).map((start) => start()));
    await Promise.all([bare.release(name), pause()]);
  }

  const row = (name: string, of: (samples: number[]) => number) => {
    const [floor, ours] = [of(samples.direct), of(samples.edgepool)];
    return [name, duration(floor), duration(ours), (ours / floor).toFixed(2)];
  };
  const mean = (samples: number[]) => samples.reduce((sum, each) => sum + each) / samples.length;
  printTable(
    ["Until the harness answers", "A bare pod", "Resume", "Against the bare pod"],
    [row("Median", median), row("Mean", mean)],
  );
});
