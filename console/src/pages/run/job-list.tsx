import { hasEnded, type Job } from "#client";
import { useEffect, useRef, useState } from "preact/hooks";

import { commandLine, duration } from "../../lib/format.ts";
import { useNow } from "../../lib/hooks.ts";
import { useRights } from "../../lib/rights.ts";
import { replace } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Empty } from "../../ui/feedback.tsx";
import { Icon } from "../../ui/icon.tsx";
import { Card } from "../../ui/layout.tsx";
import { hasFailed, StateBadge } from "../runs/status.tsx";
import { JobDetail } from "./job.tsx";
import type { TabProps } from "./tab.ts";

/** One job is open at a time, as each holds a stream and all of its output. */
export function JobList({
  workspace,
  run,
  jobs,
  query,
  linkTo,
  onEarlier,
}: TabProps & { jobs: Job[]; onEarlier?: () => void }) {
  const { may } = useRights();
  // Chosen once, so that a new job does not take the page away from its reader.
  const first = useRef<string>(undefined);
  first.current ??= (jobs.findLast(hasFailed) ?? jobs.at(-1))?.jobId;
  const chosen = query.get("job") ?? first.current;
  const [closed, setClosed] = useState<string>();

  const openJob = useRef<HTMLElement>(null);
  useEffect(() => {
    const top = openJob.current?.getBoundingClientRect().top ?? 0;
    if (top < 0 || top > innerHeight * 0.8) openJob.current?.scrollIntoView();
  }, [chosen, jobs.some(({ jobId }) => jobId === chosen)]);

  const toggle = (jobId: string, isOpen: boolean) => {
    setClosed(isOpen ? jobId : undefined);
    replace(linkTo({ job: jobId }));
  };
  const stop = async (jobId: string) => {
    const { outcome } = await workspace.stopJob(jobId);
    if (outcome === "unsupported") throw new Error("This pool cannot stop a job. Release the run instead.");
  };
  const rows = jobs.map((job) => {
    const { jobId } = job;
    const isOpen = jobId === chosen && jobId !== closed;
    return (
      <section key={jobId} ref={isOpen ? openJob : undefined} class="job" aria-label={`Job ${jobId}`}>
        <header>
          <h2>
            <button type="button" aria-expanded={isOpen} onClick={() => toggle(jobId, isOpen)}>
              <Icon name={isOpen ? "down" : "right"} />
              <JobLine job={job} />
            </button>
          </h2>
          {may.dispatch && !hasEnded(job) && !job.edgepool?.stopRequested && (
            <Confirm verb="Stop" subject={`job ${jobId}`} quiet onConfirm={() => stop(jobId)}>
              The job is told to stop. If it has not after 15 s, its pod is deleted.
            </Confirm>
          )}
        </header>
        {isOpen && <JobDetail workspace={workspace} run={run} job={job} logLink={linkTo({ tab: "pods" })} />}
      </section>
    );
  });
  return (
    <>
      {onEarlier && <Button onClick={onEarlier}>Show earlier jobs</Button>}
      <Card flush>
        {rows.length > 0 ? (
          rows
        ) : (
          <Empty title="No jobs">
            This run was opened without one. Commands from E2B's SDKs are not jobs, and their output is not saved.
          </Empty>
        )}
      </Card>
    </>
  );
}

function JobLine({ job }: { job: Job }) {
  const now = useNow();
  const { jobId, state, acceptedAt, endedAt, failure, edgepool } = job;
  // A listed job has no result. A harness that keeps output runs commands, and calls only exit code 0 done.
  const exitCode = failure?.exitCode ?? (state === "done" && edgepool?.output ? 0 : undefined);
  const caller = edgepool?.createdByName ?? edgepool?.createdBy;
  return (
    <>
      <span class="state">
        <StateBadge state={state} stopRequested={edgepool?.stopRequested} />
      </span>
      <span class="what">
        <strong>{jobId}</strong> {edgepool?.command && <span class="mono">{commandLine(edgepool.command)}</span>}
      </span>
      <span class="about">
        {exitCode !== undefined && <span>exit code {exitCode} </span>}
        {caller && <span>by {caller} </span>}
        {acceptedAt !== undefined && <span>{duration((endedAt ?? now) - acceptedAt)}</span>}
      </span>
    </>
  );
}
