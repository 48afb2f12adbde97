// Timing, waiting and reporting.

import { cpus, totalmem } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { Cleanup } from "../../scripts/lib/dev/process.ts";

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export function percentile(samples: number[], percent: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil((samples.length * percent) / 100) - 1] ?? NaN;
}

export const median = (samples: number[]) => percentile(samples, 50);
export const range = (length: number) => Array.from({ length }, (_, index) => index);
export const mebibytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;

export function duration(ms: number): string {
  return ms >= 1000 ? `${(ms / 1000).toFixed(2)} s` : `${ms.toFixed(ms < 10 ? 2 : 0)} ms`;
}

export const spread = (samples: number[]) => `${duration(median(samples))} / ${duration(percentile(samples, 99))}`;

/** Each round takes one sample of every contender, in rotating order, so that other load affects all alike. */
export async function interleaved<Name extends string>(
  rounds: number,
  contenders: Record<Name, (round: number) => Promise<number>>,
): Promise<Record<Name, number[]>> {
  const names = Object.keys(contenders) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Name, number[]>;
  for (const round of range(rounds)) {
    const first = round % names.length;
    for (const name of [...names.slice(first), ...names.slice(0, first)]) {
      samples[name].push(await contenders[name](round));
    }
  }
  return samples;
}

/** Runs `work` for each of `count` indexes, `width` at a time. */
export async function inParallel(count: number, width: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(range(width).map(worker));
}

/** Returns a function that runs work in order of arrival, `width` at a time. */
export function limiter(width: number) {
  const waiting: (() => void)[] = [];
  return async <T>(work: () => Promise<T>): Promise<T> => {
    if (--width < 0) await new Promise<void>((go) => waiting.push(go));
    try {
      return await work();
    } finally {
      width++;
      waiting.shift()?.();
    }
  };
}

export async function until(what: string, holds: () => Promise<boolean> | boolean, limitMs = 180_000): Promise<void> {
  const deadline = Date.now() + limitMs;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(100);
  }
}

export function printTable(head: string[], rows: string[][]): void {
  const lines = [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  console.log(`\n${lines.join("\n")}`);
}

/** Runs a benchmark, and undoes its set-up however it ends. */
export async function main(benchmark: (cleanup: Cleanup) => Promise<void>): Promise<void> {
  const cleanup = new Cleanup();
  process.once("SIGINT", () => void cleanup.run().then(() => process.exit(130)));
  process.once("uncaughtException", (error) => {
    console.error(error);
    void cleanup.run().then(() => process.exit(1));
  });
  console.log(`${cpus().length} cores of ${cpus()[0]?.model ?? "?"}, ${Math.round(totalmem() / 2 ** 30)} GiB`);
  try {
    await benchmark(cleanup);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await cleanup.run();
  process.exit();
}
