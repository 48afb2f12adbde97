import type { Workspace } from "#client";
import { useState } from "preact/hooks";

import { useLoad } from "../../lib/hooks.ts";
import { readPages } from "../../lib/paged.ts";
import { go } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Empty } from "../../ui/feedback.tsx";
import { FilterBar, FilterSelect, FilterText } from "../../ui/filter-bar.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { filterOf, runsLink, WITH_SLOT, type Filter } from "./filter.ts";
import { RunCommand } from "./new-job.tsx";
import { PHASE_TONES } from "./status.tsx";
import { RunTable } from "./table.tsx";

const REFRESH_MS = 2000;
const ANY = { value: "", label: "Any" };
const PHASES = [
  ANY,
  { value: WITH_SLOT.join(), label: "Holding a slot" },
  ...Object.keys(PHASE_TONES).map((value) => ({ value, label: value })),
];
const OUTCOMES = [ANY, { value: "failed", label: "Failed" }, { value: "done", label: "Done" }];

export function Runs({ workspace, query }: { workspace: Workspace; query: URLSearchParams }) {
  const filter = filterOf(query);
  return (
    <Page
      title="Runs"
      lead="Newest first. A run is a sequence of jobs that share a pod."
      actions={<RunCommand workspace={workspace} />}
    >
      <FilterBar query={query} onChange={(next) => go(runsLink(workspace.id, next))}>
        <FilterText name="q" label="Run or job id" placeholder="Any part of it" value={filter.q} />
        <FilterSelect name="outcome" label="Outcome" choices={OUTCOMES} value={filter.outcome} />
        <FilterText name="reason" label="Failure reason" placeholder="OOMKilled" value={filter.reason} />
        <FilterSelect name="phase" label="Phase" choices={PHASES} value={filter.phase?.toString()} />
        <FilterText name="createdBy" label="Caller" placeholder="A token's name" value={filter.createdBy} />
        {(filter.label?.length ? filter.label : [""]).map((label) => (
          <FilterText name="label" label="Label" placeholder="key=value" value={label} />
        ))}
      </FilterBar>
      <Matches key={query.toString()} workspace={workspace} filter={filter} isFiltered={query.size > 0} />
    </Page>
  );
}

function Matches({ workspace, filter, isFiltered }: { workspace: Workspace; filter: Filter; isFiltered: boolean }) {
  const [pages, setPages] = useState(1);
  const read = (signal: AbortSignal) =>
    readPages(pages, async (page) => {
      const { runs, nextCursor } = await workspace.listRuns({ ...page, ...filter }, { signal });
      return { rows: runs, nextCursor };
    });
  return (
    <Await loaded={useLoad(read, [], () => REFRESH_MS, pages)}>
      {({ rows, hasMore }) => (
        <>
          <Card flush>
            {rows.length > 0 ? (
              <RunTable workspaceId={workspace.id} runs={rows} filter={filter} />
            ) : isFiltered ? (
              <Empty title="No run matches" />
            ) : (
              <Empty title="No runs yet">A run starts with its first job.</Empty>
            )}
          </Card>
          {hasMore && <Button onClick={() => setPages(pages + 1)}>Show older runs</Button>}
        </>
      )}
    </Await>
  );
}
