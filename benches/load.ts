// One busy workspace and a distant stand-in apiserver: with harnesses that have a channel, and with polled ones.

import { setTimeout as sleep } from "node:timers/promises";

import type { Cleanup } from "../scripts/lib/dev/process.ts";
import { edgepool } from "./lib/contenders.ts";
import { inRoundTrips } from "./lib/distance.ts";
import { inParallel, interleaved, main, printTable, range, timed, until } from "./lib/measure.ts";
import { Runtime } from "./lib/runtime.ts";
import { StandIn } from "./lib/stand-in.ts";

const ROUNDS = 30;
const SHORT_JOBS_TIME = 15_000;
/** A workspace opens no more. */
const MAX_CHANNELS = 750;

async function measure(cleanup: Cleanup, hasChannels: boolean): Promise<Record<string, string>> {
  const standIn = await StandIn.start(cleanup);
  const runtime = await Runtime.start(cleanup, { outbound: standIn });
  const workspace = await runtime.workspace("load", standIn.connection("load"));
  const [pool, namespace] = [edgepool(workspace), standIn.namespace("load")];
  namespace.hasChannels = hasChannels;
  const results: Record<string, string> = {};
  const report = (work: string, result: string) => {
    console.error(`${work}: ${(results[work] = result)}`);
  };
  let [runs, serial] = [0, 0];

  const growTo = async (count: number) => {
    await inParallel(count - runs, 50, () => pool.dispatch(`run-${runs}`, `run-${runs++}`, ["true"]));
    await until("the channels", () => !hasChannels || namespace.channels >= Math.min(count, MAX_CHANNELS), 900_000);
  };
  const whileWaitedOn = async (count: number, work: () => Promise<void>) => {
    const leave = new AbortController();
    const wait = async (job: number) => {
      for (;;)
        await workspace.open("GET", `/jobs/run-${job}?wait=55`, undefined, leave.signal).then((it) => it.resume());
    };
    const waits = Promise.allSettled(range(count).map(wait));
    await sleep(3000);
    await work();
    leave.abort();
    await waits;
  };
  const dispatchAndStop = async (load: string) => {
    // The latest runs, which have no channel if there are more pods than channels.
    const samples = await interleaved(ROUNDS, {
      dispatch: (round) => timed(() => pool.dispatch(`run-${runs - 1 - round}`, `next-${serial++}`, ["true"])),
    });
    const stops = await interleaved(ROUNDS, {
      stop: (round) => timed(() => workspace.call("DELETE", `/jobs/next-${serial - 1 - round}`)),
    });
    report(`Dispatch while ${load}`, inRoundTrips(samples.dispatch));
    report(`Stop while ${load}`, inRoundTrips(stops.stop));
  };

  await growTo(1);
  await whileWaitedOn(1, async () => {
    const before = namespace.requests;
    await sleep(60_000);
    report("Apiserver requests in a minute of a waited job", String(namespace.requests - before));
  });
  await growTo(200);
  await whileWaitedOn(200, () => dispatchAndStop("200 jobs are waited on"));

  await growTo(500);
  const end = performance.now() + SHORT_JOBS_TIME;
  let ended = 0;
  const runShortJobs = async (run: number) => {
    while (performance.now() < end) {
      const jobId = `short-${serial++}`;
      await workspace.call("POST", "/jobs", { runId: `run-${run}`, jobId, kind: "exec", spec: { command: ["true"] } });
      await pool.waitForEnd("", jobId);
      ended++;
    }
  };
  const took = await timed(() => Promise.all(range(500).map(runShortJobs)));
  report("Short jobs a second, over 500 runs", ((ended * 1000) / took).toFixed(0));

  await growTo(2000);
  await dispatchAndStop("2,000 jobs run");
  await runtime.kill();
  return results;
}

await main(async (cleanup) => {
  const [withChannels, polled] = [await measure(cleanup, true), await measure(cleanup, false)];
  const rows = Object.entries(withChannels).map(([work, result]) => [work, result, polled[work] ?? ""]);
  printTable(["Work (p50)", "With channels", "Polled"], rows);
});
