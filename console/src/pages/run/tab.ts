import type { Run, Workspace } from "#client";

/** What the run's page gives its tabs. */
export interface TabProps {
  workspace: Workspace;
  run: Run;
  query: URLSearchParams;
  /** This page's URL, with these parameters changed. */
  linkTo: (changes: Record<string, string | undefined>) => string;
}
