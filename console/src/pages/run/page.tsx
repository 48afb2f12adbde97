import type { Failure, Job, Run, Workspace } from "#client";
import { useState } from "preact/hooks";

import { duration } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { unlessMissing } from "../../lib/issues.ts";
import { readPages } from "../../lib/paged.ts";
import { useRights } from "../../lib/rights.ts";
import { href, withQuery } from "../../lib/route.ts";
import { Await, WarningList } from "../../ui/feedback.tsx";
import { Badge, Facts, Page, Tabs, Time } from "../../ui/layout.tsx";
import { EventList } from "../events/list.tsx";
import { hasFailed, isSandbox, PhaseBadge, StateBadge, WaitingNotice } from "../runs/status.tsx";
import { Caller, Labels } from "../runs/table.tsx";
import { RunActions } from "./actions.tsx";
import { InPod, POD_TABS } from "./in-pod.tsx";
import { FailureNotice } from "./job.tsx";
import { JobList } from "./job-list.tsx";
import { Pods } from "./pods.tsx";

/** The delay between long polls, so that a run that changes often cannot cause a tight loop. */
const PAUSE_MS = 150;

interface Props {
  workspace: Workspace;
  runId: string;
  query: URLSearchParams;
}

interface View {
  run: Run;
  /** Oldest first. */
  jobs: Job[];
  hasEarlier: boolean;
}

async function read({ workspace, runId, query }: Props, pages: number, signal: AbortSignal, last?: Run) {
  // A change of queue position does not change the run's version, so poll a queued run more often.
  const poll = last && { after: last.version, wait: last.phase === "Queued" ? 2 : 20 };
  const run = await workspace.getRun(runId, poll, { signal });
  const { rows, hasMore } = await readPages(pages, async (page) => {
    const { jobs, nextCursor } = await workspace.listJobs({ ...page, runId }, { signal });
    return { rows: jobs, nextCursor };
  });
  // The job that the page opens may be older than those listed.
  const opened = query.get("job") ?? run.jobs.findLast(hasFailed)?.jobId;
  if (hasMore && opened && !rows.some(({ jobId }) => jobId === opened)) {
    const job = await workspace.getJob(opened, {}, { signal }).catch(unlessMissing);
    if (job?.runId === runId) rows.push(job);
  }
  return { run, jobs: rows.reverse(), hasEarlier: hasMore };
}

export function RunPage(props: Props) {
  const { workspace, runId, query } = props;
  const [pages, setPages] = useState(1);
  const loaded = useLoad<View>(
    (signal, last) => read(props, pages, signal, last?.run),
    [],
    () => PAUSE_MS,
    `${pages} ${query.get("job") ?? ""}`,
  );
  const run = loaded.data?.run;
  const badges = run && (
    <>
      <PhaseBadge phase={run.phase} />
      {isSandbox(run) && <Badge tone="plain">E2B sandbox</Badge>}
      {run.outcome && <StateBadge state={run.outcome} />}
    </>
  );
  return (
    <Page
      title={runId}
      badge={badges}
      lead={run && <Summary workspaceId={workspace.id} run={run} />}
      actions={run && <RunActions workspace={workspace} run={run} />}
    >
      <Await loaded={loaded}>{(view) => <Detail {...props} {...view} onEarlier={() => setPages(pages + 1)} />}</Await>
    </Page>
  );
}

function Summary({ workspaceId, run }: { workspaceId: string; run: Run }) {
  return (
    <Facts
      inline
      facts={{
        Started: <Time at={run.createdAt} />,
        By: run.createdBy && <Caller workspaceId={workspaceId} run={run} />,
        Lasted: run.endedAt && duration(run.endedAt - run.createdAt),
        "Idle timeout": run.idleExpiresAt && <Time at={run.idleExpiresAt} />,
        Expires: run.expiresAt && <Time at={run.expiresAt} />,
        Source:
          run.source && [run.source.repo, run.source.ref, run.source.commit?.slice(0, 12)].filter(Boolean).join(" · "),
        Volume: run.persistent?.claim,
        "Files are deleted": run.persistent?.pausedUntil && <Time at={run.persistent.pausedUntil} />,
        Labels: Object.keys(run.labels).length > 0 && <Labels workspaceId={workspaceId} labels={run.labels} />,
      }}
    />
  );
}

function Detail({ workspace, query, run, jobs, hasEarlier, onEarlier }: Props & View & { onEarlier: () => void }) {
  const { may } = useRights();
  const titles = {
    jobs: "Jobs",
    ...(may.dispatch && POD_TABS),
    ...(run.pods.length > 0 && { pods: "Pods" }),
    ...(may.readEvents && { events: "Events" }),
  };
  const tab = Object.keys(titles).find((name) => name === query.get("tab")) ?? "jobs";
  const linkTo = (changes: Record<string, string | undefined>) =>
    withQuery(href(workspace.id, "runs", run.runId), { ...Object.fromEntries(query), ...changes });
  const tabs = Object.entries(titles).map(([name, title]) => ({
    title,
    link: linkTo({ tab: name === "jobs" ? undefined : name }),
    isCurrent: name === tab,
  }));
  const loss = lossBetweenJobs(run, jobs);
  const shared = { workspace, run, query, linkTo };
  return (
    <>
      {loss && <FailureNotice failure={loss} />}
      {run.waiting && <WaitingNotice waiting={run.waiting} />}
      <WarningList messages={run.notices} />
      <Tabs label="Run" tabs={tabs} />
      {tab === "jobs" && <JobList {...shared} jobs={jobs} onEarlier={hasEarlier ? onEarlier : undefined} />}
      {may.dispatch && <InPod {...shared} tab={tab} />}
      {tab === "pods" && <Pods workspace={workspace} run={run} />}
      {tab === "events" && <EventList workspace={workspace} runId={run.runId} />}
    </>
  );
}

/** If a pod was lost between jobs, no job shows the failure. A persistent run pauses when it loses its pod. */
function lossBetweenJobs({ phase, pods }: Run, jobs: Job[]): Failure | undefined {
  const candidates = phase === "Lost" ? pods : phase === "Paused" ? pods.slice(-1) : [];
  const failure = candidates.findLast((pod) => pod.failure)?.failure;
  return failure?.reason === jobs.at(-1)?.failure?.reason ? undefined : failure;
}
