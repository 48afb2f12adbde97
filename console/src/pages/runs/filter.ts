import type { Phase, Query } from "#client";

import { href, withQuery } from "../../lib/route.ts";

/** The console's URL has the API's own parameters. The API refuses a value that it does not know. */
export type Filter = Pick<Query<"listRuns">, "q" | "outcome" | "reason" | "phase" | "createdBy" | "label">;

/** The phases in which a run holds a slot. */
export const WITH_SLOT: Phase[] = ["Pending", "Ready", "Terminating"];

export function filterOf(query: URLSearchParams): Filter {
  const texts = ["q", "outcome", "reason", "createdBy"].map((name) => [name, query.get(name) ?? undefined]);
  const phase = query.getAll("phase").flatMap((list) => list.split(","));
  return { ...Object.fromEntries(texts), phase, label: query.getAll("label") } as Filter;
}

export function runsLink(workspaceId: string, filter: Filter = {}): string {
  return withQuery(href(workspaceId, "runs"), filter);
}
