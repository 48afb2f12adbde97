import type { Workspace } from "#client";

import { plural } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { useRights } from "../../lib/rights.ts";
import { href } from "../../lib/route.ts";
import { Await, Notice } from "../../ui/feedback.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { DrainNotice } from "../drain.tsx";
import { NoPool } from "../pool/no-pool.tsx";
import { runsLink } from "../runs/filter.ts";
import { RunTable } from "../runs/table.tsx";
import { RunCommand } from "../runs/new-job.tsx";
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

export function Overview({ workspace }: { workspace: Workspace }) {
  const { may } = useRights();
  const read = async (signal: AbortSignal) => {
    const [pool, { runs }] = await Promise.all([
      may.readPool ? readPool(workspace, signal) : undefined,
      workspace.listRuns({ limit: 5 }, { signal }),
    ]);
    return { pool, runs };
  };
  const loaded = useLoad(read, [], () => REFRESH_MS);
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
                  The pool and its figures need a token with the scope <code>read</code> that is not limited to one run.
                </span>
              </Notice>
            )}
            {runs.length > 0 && (
              <Card title="Latest runs" actions={<a href={href(workspace.id, "runs")}>All runs</a>} flush>
                <RunTable workspaceId={workspace.id} runs={runs} />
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
      {stats.drain && (
        <DrainNotice drain={stats.drain}>
          <a href={href(workspaceId, "drain")}>Go to the drain</a>
        </DrainNotice>
      )}
      <Warnings workspaceId={workspaceId} stats={stats} />
      {connection ? (
        <>
          <Figures workspaceId={workspaceId} stats={stats} />
          {stats.pausedRuns > 0 && (
            <p class="muted">
              <a href={runsLink(workspaceId, { phase: "Paused" })}>{plural(stats.pausedRuns, "paused run")}</a>, with a
              volume each and no slot.
            </p>
          )}
          <div class="split">
            <StartTimes times={stats.startTimes} />
            <Failures workspaceId={workspaceId} failures={stats.failures} />
          </div>
        </>
      ) : (
        <NoPool workspaceId={workspaceId} />
      )}
    </>
  );
}
