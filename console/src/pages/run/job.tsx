import { hasEnded, type Failure, type Job, type Run, type Workspace } from "#client";
import { useState } from "preact/hooks";
import stripAnsi from "strip-ansi";

import { commandLine, sentence } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { Snippet } from "../../ui/button.tsx";
import { Await, Notice, WarningList, withoutRepeats } from "../../ui/feedback.tsx";
import { WaitingNotice } from "../runs/status.tsx";
import { Output } from "./output/index.ts";
import { jobOutput } from "./output/sources.ts";
import { Timeline } from "./timeline.tsx";

interface Props {
  workspace: Workspace;
  run: Run;
  job: Job;
  logLink: string;
}

export function JobDetail({ workspace, run, job, logLink }: Props) {
  const { jobId, state, waiting, acceptedAt, failure, error, edgepool } = job;
  const hasStarted = acceptedAt !== undefined;
  // The run's own notices are above its tabs.
  const notices = withoutRepeats(edgepool?.notices, run.notices);
  return (
    <div class="stack">
      {waiting && <WaitingNotice waiting={waiting} />}
      {edgepool?.stopRequested && (
        <Notice tone="warn" title="A stop is pending">
          The job runs on until its harness confirms. If the cluster is out of reach, edgepool keeps trying.
        </Notice>
      )}
      {failure && <FailureNotice failure={failure} />}
      {!failure && error && (
        <Notice tone={state === "cancelled" ? "plain" : "bad"}>
          <span class="prose">{sentence(error)}</span>
        </Notice>
      )}
      <WarningList messages={notices} />
      {hasStarted && edgepool?.output && <Output source={jobOutput(workspace, job)} />}
      {hasStarted && !edgepool?.output && (
        <Notice tone="plain">
          <span>
            This job's harness keeps no output for each job.{" "}
            {run.pods.length > 0 && <a href={logLink}>See the logs of the run's latest pods</a>}
          </span>
        </Notice>
      )}
      {hasStarted && state === "lost" && (
        <Notice tone="warn">The pod was lost, so the end of the output may be missing.</Notice>
      )}
      {failure?.logTail && (
        <details open>
          <summary>The end of its pod's log</summary>
          <Snippet label="The end of its pod's log" text={stripAnsi(failure.logTail)} />
        </details>
      )}
      <Timeline run={run} job={job} />
      {edgepool?.command && (
        <details>
          <summary>Command{edgepool.commandTruncated && ", without its end"}</summary>
          <Snippet label="The job's command" text={commandLine(edgepool.command)} />
        </details>
      )}
      {hasStarted && hasEnded(job) && <Result workspace={workspace} jobId={jobId} />}
    </div>
  );
}

/** A listed job lacks its result, which can be large, so that is fetched when it is opened. */
function Result({ workspace, jobId }: { workspace: Workspace; jobId: string }) {
  const [isOpen, setOpen] = useState(false);
  const loaded = useLoad(async (signal) => (isOpen ? workspace.getJob(jobId, {}, { signal }) : undefined), [isOpen]);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>Result</summary>
      <Await loaded={loaded}>
        {(job) => <Snippet label="The job's result" text={JSON.stringify(job?.result ?? null, null, 2)} />}
      </Await>
    </details>
  );
}

export function FailureNotice({ failure: { reason, message, retryable } }: { failure: Failure }) {
  return (
    <Notice tone="bad" title={reason}>
      <span class="prose">{sentence(message)}</span>
      {retryable && <span class="small">A new job may succeed, if the command is safe to repeat.</span>}
    </Notice>
  );
}
