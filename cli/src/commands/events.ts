import type { Query, Workspace, WorkspaceEvent } from "#client";

import { FLAG, parse, TEXT, TEXTS, UsageError, wholeNumber, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { pairs, print, time, word } from "../output.ts";

const PAGE_SIZE = 200;
const UNIT_MS: Partial<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const events: Command = {
  summary: "Print who did what, oldest first",
  help: `[OPTIONS]

  -f, --follow  then wait for new events, through any outage
  --type TYPE   such as job.ended, or a group such as job; may be repeated
  --run ID      only this run's
  --since TIME  an age such as 90s, 10m, 2h or 1d, a date such as 2026-01-31T12:00Z, or epoch milliseconds
  --after ID    only those after this event, whose id starts its line
  --tail N      only the last N; with --follow, 0 prints only new ones

With --json, each event is one line of JSON.`,

  async run(args) {
    const { values } = parse(args, {
      follow: { ...FLAG, short: "f" },
      type: TEXTS,
      run: TEXT,
      since: TEXT,
      after: TEXT,
      tail: TEXT,
    });
    const since = values.since === undefined ? undefined : pointInTime(values.since);
    const tail = wholeNumber(values.tail, "--tail");
    const query = { type: values.type?.join(","), runId: values.run, after: values.after, since, tail };
    for await (const event of values.follow ? workspace().followEvents(query) : untilNow(workspace(), query)) {
      print(values.json, event, line(event));
    }
    return 0;
  },
};

async function* untilNow(pool: Workspace, query: Query<"listEvents">): AsyncGenerator<WorkspaceEvent> {
  for (let next = query; ;) {
    const page = await pool.listEvents({ ...next, limit: PAGE_SIZE });
    yield* page.events;
    // A busy pool may never give an empty page.
    if (page.events.length < PAGE_SIZE) return;
    next = { ...query, after: page.nextCursor, tail: undefined };
  }
}

function pointInTime(text: string): number {
  const [, amount, unit = ""] = /^(\d+)([smhd])$/.exec(text) ?? [];
  if (amount) return Math.max(0, Date.now() - Number(amount) * (UNIT_MS[unit] ?? 0));
  // A short number is more likely an age without its unit, or epoch seconds.
  if (/^(0|\d{12,15})$/.test(text)) return Number(text);
  const date = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : NaN;
  if (Number.isNaN(date)) throw new UsageError("--since must be an age such as 10m, a date, or epoch milliseconds");
  return Math.max(0, date);
}

function line({ id, at, type, actor, actorName, runId, jobId, data }: WorkspaceEvent): string {
  const details = pairs({ run: runId, job: jobId, ...data });
  return [id, time(at), type, word(actorName ?? actor ?? "-"), details].join("  ").trimEnd();
}
