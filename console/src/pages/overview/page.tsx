import type { Resource, Stats, Workspace } from "#client";

import { duration, plural, sentence } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { Await, Empty } from "../../ui/feedback.tsx";
import { Badge, Card, Meter, Page, Table, type Column } from "../../ui/layout.tsx";
import { RunTable } from "../runs/list.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { StartPlot } from "./plot.tsx";
import { Warnings } from "./warnings.tsx";

const REFRESH_MS = 3000;

async function read(workspace: Workspace, signal: AbortSignal) {
  const [stats, { connection }, { resources }, { runs }] = await Promise.all([
    workspace.stats({ signal }),
    workspace.getConnection({ signal }),
    workspace.listResources({ signal }),
    workspace.listRuns({ limit: 5 }, { signal }),
  ]);
  return { stats, connection, resources, runs };
}

export function Overview({ workspace }: { workspace: Workspace }) {
  const loaded = useLoad(
    (signal) => read(workspace, signal),
    [],
    () => REFRESH_MS,
  );
  const pool = loaded.data?.connection;
  return (
    <Page
      title="Overview"
      lead={pool && `${pool.label}, at ${pool.baseUrl}`}
      actions={pool && <RunCommand workspace={workspace} />}
    >
      <Await loaded={loaded}>
        {({ stats, connection, resources, runs }) => (
          <>
            <Warnings workspaceId={workspace.id} stats={stats} />
            {connection ? (
              <>
                <Figures stats={stats} />
                <div class="split">
                  <StartTimes times={stats.startTimes} />
                  <Failures failures={stats.failures} />
                </div>
              </>
            ) : (
              <Card flush>
                <Empty
                  title="No pool is connected"
                  action={
                    <a class="button primary" href={href(workspace.id, "pool")}>
                      Connect a pool
                    </a>
                  }
                >
                  Give this workspace a cluster, and each run gets a pod in it.
                </Empty>
              </Card>
            )}
            {runs.length > 0 && (
              <Card title="Latest runs" actions={<a href={href(workspace.id, "runs")}>All runs</a>} flush>
                <RunTable workspace={workspace} runs={runs} />
              </Card>
            )}
            {resources.length > 0 && (
              <Card title="Admission resources" flush>
                <Table
                  label="Admission resources"
                  columns={RESOURCE_COLUMNS}
                  rows={resources}
                  rowKey={({ resourceId }) => resourceId}
                />
              </Card>
            )}
          </>
        )}
      </Await>
    </Page>
  );
}

function Figures({ stats: { slots, queue, warmPods, endedJobs } }: { stats: Stats }) {
  const ended = Object.values(endedJobs).reduce((sum, count) => sum + count, 0);
  return (
    <div class="figures">
      <Figure title="Slots in use" value={slots.used} of={slots.max} warnsWhenFull />
      <Figure title="Runs in the queue" value={queue.waiting} of={queue.max} warnsWhenFull />
      <Figure title="Warm pods ready" value={warmPods.ready} of={warmPods.wanted} />
      <Figure title="Jobs done in 24 h" value={endedJobs.done ?? 0} of={ended} />
    </div>
  );
}

function Figure({
  title,
  value,
  of,
  warnsWhenFull,
}: {
  title: string;
  value: number;
  of: number;
  warnsWhenFull?: boolean;
}) {
  return (
    <section class="card figure" aria-label={title}>
      <h2>{title}</h2>
      <p class="value">
        {value.toLocaleString()} <small>of {of.toLocaleString()}</small>
      </p>
      <Meter value={value} of={of} tone={warnsWhenFull && value >= of ? "warn" : undefined} />
    </section>
  );
}

function StartTimes({ times: { p50Ms = 0, p99Ms = 0, recent } }: { times: Stats["startTimes"] }) {
  const legend = recent.length > 0 && (
    <>
      <span class="muted small">
        median {duration(p50Ms)}, p99 {duration(p99Ms)}
      </span>
      <Badge tone="busy">cold</Badge>
      <Badge tone="warn">warm</Badge>
    </>
  );
  return (
    <Card title="Start times" actions={legend}>
      {recent.length > 0 ? (
        <StartPlot starts={recent} />
      ) : (
        <Empty title="No pod has started yet">
          Each start is plotted here, from its slot to its harness's first answer.
        </Empty>
      )}
    </Card>
  );
}

function Failures({ failures }: { failures: Stats["failures"] }) {
  const rows = Object.entries(failures).sort(([, a], [, b]) => b - a);
  return (
    <Card title="Failures in 24 h">
      {rows.length === 0 ? (
        <Empty title="No job has failed" />
      ) : (
        <ul class="stack">
          {rows.map(([reason, count]) => (
            <li key={reason} class="stack tight">
              <p class="row spread">
                <span>{reason}</span> <span class="muted">{plural(count, "job")}</span>
              </p>
              <Meter value={count} of={rows[0]?.[1] ?? 0} tone="bad" />
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}

const STATE_TONES = { available: "good", degraded: "warn", unavailable: "bad" } as const;

const RESOURCE_COLUMNS: Column<Resource>[] = [
  { title: "Resource", class: "wrap", cell: ({ resourceId }) => <strong>{resourceId}</strong> },
  { title: "Model", class: "wrap wide-only", cell: ({ backend, model }) => `${backend} / ${model}` },
  { title: "State", cell: ({ state }) => <Badge tone={STATE_TONES[state]}>{sentence(state)}</Badge> },
  { title: "Slots", cell: ({ busySlots, capacity }) => `${busySlots} of ${capacity}` },
  { title: "Waiting", cell: ({ queueDepth }) => queueDepth },
  { title: "Completed", class: "wide-only", cell: ({ completedCount }) => completedCount },
  { title: "Failed", class: "wide-only", cell: ({ failedCount }) => failedCount },
];
