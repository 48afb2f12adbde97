import type { Phase, Run, Workspace } from "#client";
import { useState } from "preact/hooks";

import { duration, plural, sentence } from "../../lib/format.ts";
import { useLoad, useNow } from "../../lib/hooks.ts";
import { readPages } from "../../lib/paged.ts";
import { href } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Empty } from "../../ui/feedback.tsx";
import { Segments } from "../../ui/form.tsx";
import { Card, Page, Table, Time, type Column } from "../../ui/layout.tsx";
import { RunCommand } from "./new-job.tsx";
import { PHASE_TONES, PhaseBadge, StateBadge, waitingFor } from "./status.tsx";

const REFRESH_MS = 2000;
const PHASES = (["All", ...Object.keys(PHASE_TONES)] as (Phase | "All")[]).map((value) => ({ value, label: value }));

export function Runs({ workspace }: { workspace: Workspace }) {
  const [phase, setPhase] = useState<Phase | "All">("All");
  const [search, setSearch] = useState("");
  const [pages, setPages] = useState(1);
  const read = (signal: AbortSignal) =>
    readPages(pages, async (page) => {
      const { runs, nextCursor } = await workspace.listRuns(
        { ...page, phase: phase === "All" ? undefined : phase },
        { signal },
      );
      return { rows: runs, nextCursor };
    });
  const listing = useLoad(read, [phase], () => REFRESH_MS, pages);

  const wanted = search.trim().toLowerCase();
  const matches = (run: Run) =>
    [run.runId, ...run.jobs.map(({ jobId }) => jobId)].some((id) => id.toLowerCase().includes(wanted));
  return (
    <Page
      title="Runs"
      lead="Newest first. A run is a sequence of jobs that share a pod."
      actions={<RunCommand workspace={workspace} />}
    >
      <div class="row spread">
        <Segments label="Phase" choices={PHASES} value={phase} onChange={setPhase} />
        <input
          class="input"
          type="search"
          aria-label="Filter by run or job id"
          placeholder="Filter by id"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      </div>
      <Await loaded={listing}>
        {({ rows, hasMore }) => (
          <>
            <Card flush>
              {rows.some(matches) ? (
                <RunTable workspace={workspace} runs={rows.filter(matches)} />
              ) : phase === "All" && !wanted ? (
                <Empty title="No runs yet">Run a command here, or dispatch a job through the API.</Empty>
              ) : (
                <Empty
                  title="No run matches"
                  action={
                    wanted && (
                      <a class="button" href={href(workspace.id, "runs", search.trim())}>
                        Open this id as a run
                      </a>
                    )
                  }
                >
                  {hasMore && `The newest ${plural(rows.length, "run")} were searched.`}
                </Empty>
              )}
            </Card>
            {hasMore && <Button onClick={() => setPages(pages + 1)}>Show older runs</Button>}
          </>
        )}
      </Await>
    </Page>
  );
}

export function RunTable({ workspace, runs }: { workspace: Workspace; runs: Run[] }) {
  const now = useNow();
  const columns: Column<Run>[] = [
    { title: "Run", class: "wrap", cell: ({ runId }) => <a href={href(workspace.id, "runs", runId)}>{runId}</a> },
    { title: "Phase", cell: ({ phase }) => <PhaseBadge phase={phase} /> },
    { title: "Last job", cell: ({ jobs }) => jobs.slice(-1).map(({ state }) => <StateBadge state={state} />) },
    { title: "Note", class: "note wide-only", cell: noteOn },
    { title: "Created", class: "wide-only", cell: ({ createdAt }) => <Time at={createdAt} /> },
    { title: "Duration", class: "wide-only", cell: ({ createdAt, endedAt }) => duration((endedAt ?? now) - createdAt) },
  ];
  return <Table label="Runs" columns={columns} rows={runs} rowKey={({ runId }) => runId} />;
}

function noteOn({ jobs }: Run): string {
  const job = jobs.at(-1);
  return job?.waiting ? waitingFor(job.waiting) : sentence(job?.error ?? "");
}
