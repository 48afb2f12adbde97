import { hasEnded, type Run, type Workspace } from "#client";

import { useAction } from "../../lib/action.ts";
import { plural } from "../../lib/format.ts";
import { useRights } from "../../lib/rights.ts";
import { href } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Failure } from "../../ui/feedback.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { hasLostFiles } from "../runs/status.tsx";

interface Props {
  workspace: Workspace;
  run: Run;
}

export function RunActions({ workspace, run }: Props) {
  const { runId, phase, persistent } = run;
  if (!useRights().may.dispatch) return null;
  return (
    <>
      {phase === "Paused" && <Resume workspace={workspace} run={run} />}
      {persistent && phase !== "Paused" && !hasLostFiles(run) && <Pause workspace={workspace} run={run} />}
      {phase !== "Released" && phase !== "Terminating" && (
        <Confirm verb="Release" subject={`run ${runId}`} onConfirm={() => workspace.releaseRun(runId)}>
          Its pods {persistent && "and its volume "}are deleted with their files, and its unfinished jobs are cancelled.
        </Confirm>
      )}
      <RunCommand workspace={workspace} run={run} />
    </>
  );
}

function Pause({ workspace, run: { runId, jobs } }: Props) {
  const unfinished = jobs.filter((job) => !hasEnded(job)).length;
  // It is forced only when the dialog has said that jobs are cancelled.
  const pause = () => workspace.pauseRun(runId, { force: unfinished > 0 });
  return (
    <Confirm verb="Pause" subject={`run ${runId}`} onConfirm={pause}>
      Its pod is deleted with its processes, and the files of its working directory are kept.
      {unfinished > 0 && ` This cancels ${plural(unfinished, "unfinished job")}.`}
    </Confirm>
  );
}

function Resume({ workspace, run: { runId } }: Props) {
  const action = useAction(() => ({ title: `Resume run ${runId}`, link: href(workspace.id, "runs", runId) }));
  return (
    <>
      {action.error !== undefined && <Failure error={action.error} />}
      <Button icon="play" busy={!!action.busy} onClick={() => action.run(() => workspace.resumeRun(runId))}>
        Resume
      </Button>
    </>
  );
}
