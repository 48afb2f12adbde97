import type { Query, Workspace, WorkspaceEvent } from "#client";
import { useState } from "preact/hooks";

import { duration } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Empty } from "../../ui/feedback.tsx";
import { Card } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";

const PAGE = 200;
const ROWS_AT_FIRST = 100;
const KEPT_EVENTS = 2000;
const PAUSE_MS = 500;

interface Log {
  /** Oldest first. */
  events: WorkspaceEvent[];
  total: number;
  cursor?: string;
}

/** The API lists the oldest first, so the newest are found by reading to the end. */
async function readOn(workspace: Workspace, query: Query<"listEvents">, signal: AbortSignal, previous?: Log) {
  let log = previous ?? { events: [], total: 0 };
  for (let wait = previous ? 20 : 0; ; wait = 0) {
    const page = await workspace.listEvents({ ...query, after: log.cursor, limit: PAGE, wait }, { signal });
    const events = [...log.events, ...page.events].slice(-KEPT_EVENTS);
    log = { events, total: log.total + page.events.length, cursor: page.nextCursor };
    if (page.events.length < PAGE) return log;
  }
}

interface Props {
  workspace: Workspace;
  type?: string;
  runId?: string;
  /** How far back to look. Without it, as far as events are kept. */
  ageMs?: number;
  showsRun?: boolean;
}

/** Newest first. New events appear as they happen. */
export function EventList({ workspace, type, runId, ageMs, showsRun }: Props) {
  const [rows, setRows] = useState(ROWS_AT_FIRST);
  const loaded = useLoad<Log>(
    (signal, previous) => readOn(workspace, { type, runId, since: ageMs && Date.now() - ageMs }, signal, previous),
    [type, runId, ageMs],
    () => PAUSE_MS,
  );
  const runColumn: Column<WorkspaceEvent> = {
    title: "Run",
    class: "wrap",
    cell: ({ runId }) => runId && <a href={href(workspace.id, "runs", runId)}>{runId}</a>,
  };
  const columns: Column<WorkspaceEvent>[] = [
    { title: "Event", cell: ({ type }) => <strong>{type}</strong> },
    { title: "Time", cell: ({ at }) => new Date(at).toLocaleString() },
    ...(showsRun ? [runColumn] : []),
    { title: "By", cell: ({ actor, actorName }) => actorName ?? actor ?? "edgepool" },
    { title: "Details", class: "wrap", cell: detailsOf },
  ];
  return (
    <Await loaded={loaded}>
      {({ events, total }) => (
        <>
          <Card flush>
            {events.length > 0 ? (
              <Table
                stacks
                label="Events"
                columns={columns}
                rows={events.slice(-rows).reverse()}
                rowKey={({ id }) => String(id)}
              />
            ) : (
              <Empty title="No event matches">Events are kept for 7 days.</Empty>
            )}
          </Card>
          {rows < events.length ? (
            <Button onClick={() => setRows(rows * 2)}>Show older events</Button>
          ) : (
            total > events.length && (
              <p class="muted">
                These are the newest {events.length.toLocaleString()} of {total.toLocaleString()}.{" "}
                <code>edgepool events</code> prints them all.
              </p>
            )
          )}
        </>
      )}
    </Await>
  );
}

function detailsOf({ jobId, data }: WorkspaceEvent): string {
  const details = Object.entries({ job: jobId, ...data } as Record<string, unknown>).map(([name, value]) => {
    if (name === "durationMs" && typeof value === "number") return `took ${duration(value)}`;
    if (name.endsWith("At") && typeof value === "number") return `${name}: ${new Date(value).toLocaleString()}`;
    const text = [value ?? []].flat().map((item) => (typeof item === "string" ? item : JSON.stringify(item)));
    return text.length > 0 && `${name}: ${text.join(", ")}`;
  });
  return details.filter(Boolean).join(" · ");
}
