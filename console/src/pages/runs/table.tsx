import type { Run } from "#client";

import { duration, sentence } from "../../lib/format.ts";
import { useNow } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { Time } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";
import { runsLink, type Filter } from "./filter.ts";
import { hasFailed, isSandbox, OutcomeBadge, PhaseBadge, waitingFor } from "./status.tsx";

interface Props {
  workspaceId: string;
  /** The filter that a link to a label or a caller narrows. */
  filter?: Filter;
}

export function RunTable({ runs, ...links }: Props & { runs: Run[] }) {
  const now = useNow();
  const nameOf = ({ runId, labels }: Run) => (
    <div class="row">
      <a href={href(links.workspaceId, "runs", runId)}>{runId}</a>
      <Labels {...links} labels={labels} />
    </div>
  );
  const columns: Column<Run>[] = [
    { title: "Run", class: "wrap", cell: nameOf },
    { title: "Phase", cell: ({ phase }) => <PhaseBadge phase={phase} /> },
    { title: "Outcome", cell: (run) => <OutcomeBadge run={run} /> },
    { title: "Note", class: "note wide-only", cell: noteOn },
    { title: "Caller", class: "short wide-only", cell: (run) => <Caller {...links} run={run} /> },
    { title: "Created", class: "wide-only", cell: ({ createdAt }) => <Time at={createdAt} /> },
    { title: "Duration", class: "wide-only", cell: ({ createdAt, endedAt }) => duration((endedAt ?? now) - createdAt) },
  ];
  return <Table label="Runs" columns={columns} rows={runs} rowKey={({ runId }) => runId} />;
}

export function Labels({ workspaceId, filter, labels }: Props & Pick<Run, "labels">) {
  const linkTo = (label: string) =>
    runsLink(workspaceId, { ...filter, label: [...new Set([...(filter?.label ?? []), label])] });
  return (
    <>
      {Object.entries(labels).map(([key, value]) => (
        <a key={key} class="label" href={linkTo(`${key}=${value}`)}>
          {key}={value}
        </a>
      ))}
    </>
  );
}

export function Caller({ workspaceId, filter, run }: Props & { run: Run }) {
  const createdBy = run.createdByName ?? run.createdBy;
  return createdBy ? <a href={runsLink(workspaceId, { ...filter, createdBy })}>{createdBy}</a> : null;
}

function noteOn(run: Run): string {
  const waiting = run.waiting ?? run.jobs.at(-1)?.waiting;
  if (waiting) return waitingFor(waiting);
  const error = (run.jobs.findLast(hasFailed) ?? run.jobs.at(-1))?.error;
  return sentence(error ?? (isSandbox(run) ? "E2B sandbox" : ""));
}
