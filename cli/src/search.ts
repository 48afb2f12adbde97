// The filters and the paging that `runs` and `jobs` share.

import { keyAndValue, TEXT, TEXTS, wholeNumber } from "./command.ts";
import { note } from "./output.ts";

export const SEARCH_OPTIONS = { label: TEXTS, "created-by": TEXT, search: TEXT, limit: TEXT, cursor: TEXT };

export const SEARCH_HELP = `  --label KEY=VALUE   only those with this label; may be repeated
  --created-by TOKEN  only those of the token with this id or name
  --search TEXT       only those where the run's or a job's id holds this text
  --limit NUMBER      the most rows to print
  --cursor CURSOR     where the page before ended`;

type Values = { label?: string[] } & Partial<Record<"created-by" | "search" | "limit" | "cursor", string>>;

export function searchQuery(values: Values) {
  return {
    label: values.label?.map((pair) => keyAndValue(pair, "--label").join("=")),
    createdBy: values["created-by"],
    q: values.search,
    limit: wholeNumber(values.limit, "--limit"),
    cursor: values.cursor,
  };
}

export function noteMore({ nextCursor }: { nextCursor?: string }, json: boolean | undefined): void {
  if (nextCursor && !json) note(`There are more: add --cursor ${nextCursor}`);
}
