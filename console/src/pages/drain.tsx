import type { Drain, Workspace } from "#client";
import type { ComponentChildren } from "preact";

import { useAction } from "../lib/action.ts";
import { plural } from "../lib/format.ts";
import { useLoad } from "../lib/hooks.ts";
import { useRights } from "../lib/rights.ts";
import { href } from "../lib/route.ts";
import { Button } from "../ui/button.tsx";
import { Confirm } from "../ui/dialog.tsx";
import { Await, Empty, Failure, Notice } from "../ui/feedback.tsx";
import { Card, Page, Time } from "../ui/layout.tsx";
import { NoPool } from "./pool/no-pool.tsx";
import { runsLink, WITH_SLOT } from "./runs/filter.ts";
import { RunTable } from "./runs/table.tsx";

const REFRESH_MS = 2000;

export function DrainPage({ workspace }: { workspace: Workspace }) {
  const { may } = useRights();
  const read = async (signal: AbortSignal) => {
    const [{ connection }, drain, { runs }] = await Promise.all([
      workspace.getConnection({ signal }),
      workspace.getDrain({ signal }),
      workspace.listRuns({ phase: WITH_SLOT }, { signal }),
    ]);
    return { hasPool: connection !== null, drain, runs };
  };
  const loaded = useLoad(read, [], () => REFRESH_MS);
  const ending = useAction(() => ({ title: "End the drain", link: href(workspace.id, "drain") }));

  const action = loaded.data?.drain.draining ? (
    <Button
      kind="primary"
      busy={!!ending.busy}
      onClick={() => ending.run(() => workspace.endDrain().then(loaded.reload))}
    >
      End the drain
    </Button>
  ) : (
    loaded.data?.hasPool && (
      <Confirm verb="Drain" subject="the pool" onConfirm={() => workspace.drain().then(loaded.reload)}>
        No new pod starts, and the warm ones are deleted. Live runs go on, and new ones queue.
      </Confirm>
    )
  );
  const allRuns = <a href={runsLink(workspace.id, { phase: WITH_SLOT })}>All of them</a>;
  return (
    <Page
      title="Drain"
      lead="Empty the pool before work on its cluster, without interrupting jobs."
      actions={may.manage && action}
    >
      {ending.error !== undefined && <Failure error={ending.error} />}
      <Await loaded={loaded}>
        {({ hasPool, drain, runs }) => (
          <>
            {drain.draining ? (
              <DrainNotice drain={drain}>An idle run keeps its pod until it times out or is released.</DrainNotice>
            ) : !hasPool ? (
              <NoPool workspaceId={workspace.id} />
            ) : (
              <Notice tone="good" title="The pool takes new runs">
                It has {plural(drain.remaining, "pod")}, with {plural(drain.jobs, "unfinished job")}.
              </Notice>
            )}
            <Card title="Runs that hold a slot" actions={runs.length > 0 && allRuns} flush>
              {runs.length > 0 ? <RunTable workspaceId={workspace.id} runs={runs} /> : <Empty title="None" />}
            </Card>
          </>
        )}
      </Await>
    </Page>
  );
}

export function DrainNotice({ drain, children }: { drain: Drain; children: ComponentChildren }) {
  const { since, remaining, jobs, queued } = drain;
  return (
    <Notice tone="warn" title={remaining > 0 ? "The pool is being drained" : "The pool is drained"}>
      <span>
        {remaining > 0 && `${plural(remaining, "pod")} left, with ${plural(jobs, "unfinished job")}. `}
        {queued > 0 && `${plural(queued, "run")} in the queue. `}
        No new pod starts until the drain is ended. {children}
      </span>
      {since !== undefined && (
        <span class="small">
          Began <Time at={since} />
        </span>
      )}
    </Notice>
  );
}
