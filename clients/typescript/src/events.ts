// Follows the event log by its cursor, so that a repeated request loses and repeats nothing.

import type { CallOptions } from "./transport.ts";
import type { Query, WorkspaceEvent } from "./types.ts";
import type { Workspace } from "./workspace.ts";

export interface FollowEventsOptions extends Omit<Query<"listEvents">, "wait" | "limit">, CallOptions {}

const LONG_POLL_SECONDS = 25;

export async function* followEvents(
  workspace: Workspace,
  { after, tail, since, type, runId, ...options }: FollowEventsOptions,
): AsyncGenerator<WorkspaceEvent, never> {
  const filter = { since, type, runId };
  // Until a first answer, the usual retries apply, so that a wrong address fails soon.
  let page = await workspace.listEvents({ ...filter, after, tail }, options);
  for (const patient = { ...options, retries: options.retries ?? Infinity }; ;) {
    yield* page.events;
    page = await workspace.listEvents({ ...filter, after: page.nextCursor, wait: LONG_POLL_SECONDS }, patient);
  }
}
