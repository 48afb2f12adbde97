import type { Workspace } from "#client";

import { go, href, withQuery } from "../../lib/route.ts";
import { FilterBar, FilterSelect, FilterText } from "../../ui/filter-bar.tsx";
import { Page } from "../../ui/layout.tsx";
import { EventList } from "./list.tsx";

const HOUR_MS = 3_600_000;
const PERIODS = [
  { value: "", label: "The last hour" },
  { value: "24", label: "The last day" },
  { value: "168", label: "The last week" },
];

export function Events({ workspace, query }: { workspace: Workspace; query: URLSearchParams }) {
  const [type, runId, hours] = ["type", "run", "hours"].map((name) => query.get(name) ?? undefined);
  return (
    <Page title="Events" lead="Each change in this workspace, and who made it. Newest first.">
      <FilterBar query={query} onChange={(next) => go(withQuery(href(workspace.id, "events"), next))}>
        <FilterText name="type" label="Type" placeholder="job.ended, token.*" value={type} />
        <FilterText name="run" label="Run id" value={runId} />
        <FilterSelect name="hours" label="Period" choices={PERIODS} value={hours} />
      </FilterBar>
      <EventList
        workspace={workspace}
        type={type?.replaceAll(" ", "")}
        runId={runId}
        ageMs={(Number(hours) || 1) * HOUR_MS}
        showsRun
      />
    </Page>
  );
}
