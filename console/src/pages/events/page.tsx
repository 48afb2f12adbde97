import type { Workspace } from "#client";

import { go, href, withQuery } from "../../lib/route.ts";
import { FilterBar, FilterText } from "../../ui/filter-bar.tsx";
import { Page } from "../../ui/layout.tsx";
import { EventList } from "./list.tsx";

export function Events({ workspace, query }: { workspace: Workspace; query: URLSearchParams }) {
  const [type, runId] = ["type", "run"].map((name) => query.get(name) ?? undefined);
  return (
    <Page title="Events" lead="Each change in this workspace, and who made it. Newest first.">
      <FilterBar query={query} onChange={(next) => go(withQuery(href(workspace.id, "events"), next))}>
        <FilterText name="type" label="Type" placeholder="job.ended, token.*" value={type} />
        <FilterText name="run" label="Run id" value={runId} />
      </FilterBar>
      <EventList workspace={workspace} type={type?.replaceAll(" ", "")} runId={runId} showsRun />
    </Page>
  );
}
