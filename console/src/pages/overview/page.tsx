import { ApiError, type Run, type Workspace } from "#client";

import { useLoad } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { Await, Empty, Notice } from "../../ui/feedback.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { RunTable } from "../runs/list.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { DrainNotice } from "./drain.tsx";
import { Resources } from "./resources.tsx";
import { Failures, Figures, StartTimes } from "./statistics.tsx";
import { Warnings } from "./warnings.tsx";

const REFRESH_MS = 3000;

type Pool = Awaited<ReturnType<typeof readPool>>;

async function readPool(workspace: Workspace, signal: AbortSignal) {
  const [stats, { connection }, { resources }] = await Promise.all([
    workspace.stats({ signal }),
    workspace.getConnection({ signal }),
    workspace.listResources({ signal }),
  ]);
  return { stats, connection, resources };
}

/** `pool` is absent for a token that may see runs only. */
interface View {
  pool?: Pool;
  runs: Run[];
}

async function read(workspace: Workspace, signal: AbortSignal, previous?: View): Promise<View> {
  const unlessForbidden = (error: unknown) => {
    if (error instanceof ApiError && error.status === 403) return undefined;
    throw error;
  };
  // Do not ask again after a 403: a token's scopes never change, and the Worker logs every 403.
  const wasForbidden = previous && !previous.pool;
  const [pool, { runs }] = await Promise.all([
    wasForbidden ? undefined : readPool(workspace, signal).catch(unlessForbidden),
    workspace.listRuns({ limit: 5 }, { signal }),
  ]);
  return { pool, runs };
}

export function Overview({ workspace }: { workspace: Workspace }) {
  const loaded = useLoad<View>(
    (signal, previous) => read(workspace, signal, previous),
    [],
    () => REFRESH_MS,
  );
  const connection = loaded.data?.pool?.connection;
  const mayHavePool = loaded.data && connection !== null;
  return (
    <Page
      title="Overview"
      lead={connection && `${connection.label}, at ${connection.baseUrl}`}
      actions={mayHavePool && <RunCommand workspace={workspace} />}
    >
      <Await loaded={loaded}>
        {({ pool, runs }) => (
          <>
            {pool ? (
              <PoolSummary workspaceId={workspace.id} pool={pool} />
            ) : (
              <Notice tone="plain" title="Your token shows runs only">
                <span>
                  The pool and its figures need a token with the scope <code>read</code> that is not pinned to a run.
                </span>
              </Notice>
            )}
            {runs.length > 0 && (
              <Card title="Latest runs" actions={<a href={href(workspace.id, "runs")}>All runs</a>} flush>
                <RunTable workspace={workspace} runs={runs} />
              </Card>
            )}
            {pool && pool.resources.length > 0 && <Resources resources={pool.resources} />}
          </>
        )}
      </Await>
    </Page>
  );
}

function PoolSummary({ workspaceId, pool: { stats, connection } }: { workspaceId: string; pool: Pool }) {
  return (
    <>
      {stats.drain && <DrainNotice drain={stats.drain} />}
      <Warnings workspaceId={workspaceId} stats={stats} />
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
              <a class="button primary" href={href(workspaceId, "pool")}>
                Connect a pool
              </a>
            }
          >
            Give this workspace a cluster, and each run gets a pod in it.
          </Empty>
        </Card>
      )}
    </>
  );
}
