import type { Query } from "#client";

import { href, withQuery } from "../../lib/route.ts";

/** The console's URL has the API's own parameters. The API refuses a value that it does not know. */
export type Filter = Pick<Query<"listRuns">, "q" | "outcome" | "phase" | "createdBy" | "label">;

export function filterOf(query: URLSearchParams): Filter {
  const [q, outcome, phase, createdBy] = ["q", "outcome", "phase", "createdBy"].map(
    (name) => query.get(name) ?? undefined,
  );
  return { q, outcome, phase, createdBy, label: query.getAll("label") } as Filter;
}

export function runsLink(workspaceId: string, filter: Filter = {}): string {
  return withQuery(href(workspaceId, "runs"), filter);
}
