import { setTimeout as sleep } from "node:timers/promises";

import type { Drain, Workspace } from "#client";

import { FLAG, parse, TEXT, UsageError, wholeNumber, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { PATIENTLY, TIMED_OUT } from "../job.ts";
import { count, note, print, time } from "../output.ts";

const POLL_MS = 1000;
/** A timer fires at once for anything longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

export const drain: Command = {
  summary: "Stop the start of new pods, as before a cluster's upgrade",
  help: `[--wait [--timeout SECONDS]]
       edgepool drain --status [--wait [--timeout SECONDS]]
       edgepool drain --end

Live runs go on, new ones queue, and warm pods go at once. The drain lasts until --end, whatever becomes of --wait.
--wait exits with 0 once nothing remains, 1 if someone ends the drain, and 124 after --timeout.`,

  async run(args) {
    const { values } = parse(args, { wait: FLAG, timeout: TEXT, status: FLAG, end: FLAG });
    const seconds = wholeNumber(values.timeout, "--timeout");
    if (values.end && (values.wait || values.status)) throw new UsageError("--end takes no other option");
    if (seconds !== undefined && !values.wait) throw new UsageError("--timeout needs --wait");
    if (seconds !== undefined && (seconds < 0 || seconds > MAX_TIMEOUT_SECONDS))
      throw new UsageError(`--timeout must be from 0 to ${MAX_TIMEOUT_SECONDS}`);
    const pool = workspace();
    const first = await (values.end ? pool.endDrain() : values.status ? pool.getDrain() : pool.drain());
    const last = values.wait ? await waitForEnd(pool, first, seconds) : first;
    print(values.json, last, describe(last));
    if (!values.wait || isComplete(last)) return 0;
    if (last.draining) note(`edgepool: the drain is not complete after ${seconds} s; it goes on until drain --end`);
    else note(`edgepool: ${first.draining ? "someone ended the drain" : "there is no drain to wait for"}`);
    return last.draining ? TIMED_OUT : 1;
  },
};

const isComplete = ({ draining, remaining }: Drain) => draining && remaining === 0;

/** Returns the last status, also when the time is up. */
async function waitForEnd(pool: Workspace, status: Drain, seconds: number | undefined): Promise<Drain> {
  const signal = seconds === undefined ? undefined : AbortSignal.timeout(seconds * 1000);
  try {
    for (let said = ""; status.draining && !isComplete(status);) {
      if (left(status) !== said) note(`waiting: ${(said = left(status))}`);
      await sleep(POLL_MS, undefined, { signal });
      status = await pool.getDrain({ ...PATIENTLY, signal });
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
  return status;
}

const left = ({ remaining, jobs, queued }: Drain) =>
  `${remaining} remaining, with ${count(jobs, "unfinished job")}; ${count(queued, "run")} queued`;

function describe(status: Drain): string {
  if (!status.draining) return "not draining";
  const state = isComplete(status) ? "drained" : "draining";
  return `${state}: ${left(status)} (begun ${time(status.since)} by ${status.startedBy})`;
}
