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
const MAX_ROWS = 1600;
const PAUSE_MS = 500;

interface Log {
  /** Oldest first. */
  events: WorkspaceEvent[];
  cursor: string;
}

/** The last `count` events that match. Given an earlier result, it waits for new ones. */
async function readLast(
  workspace: Workspace,
  filter: Query<"listEvents">,
  count: number,
  signal: AbortSignal,
  previous?: Log,
): Promise<Log> {
  let events = previous?.events ?? [];
  for (let next: Query<"listEvents"> = { after: previous?.cursor, tail: count, wait: previous && 20 }; ;) {
    const page = await workspace.listEvents({ ...filter, ...next, limit: PAGE }, { signal });
    events = [...events, ...page.events].slice(-count);
    if (page.events.length < PAGE) return { events, cursor: page.nextCursor };
    next = { after: page.nextCursor };
  }
}

interface Props {
  workspace: Workspace;
  type?: string;
  runId?: string;
  showsRun?: boolean;
}

/** Newest first. New events appear as they happen. */
export function EventList({ workspace, type, runId, showsRun }: Props) {
  const [rows, setRows] = useState(ROWS_AT_FIRST);
  const loaded = useLoad<Log>(
    // The extra event shows whether there are older ones.
    (signal, previous) => readLast(workspace, { type, runId }, rows + 1, signal, previous),
    [type, runId],
    () => PAUSE_MS,
    rows,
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
      {({ events }) => (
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
          {rows < events.length &&
            (rows < MAX_ROWS ? (
              <Button onClick={() => setRows(rows * 2)}>Show older events</Button>
            ) : (
              <p class="muted">
                These are the newest {rows.toLocaleString()}. <code>edgepool events</code> prints them all.
              </p>
            ))}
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
