// The rights that `token create` and `trust create` both give.

import type { Scope } from "#client";

import { required, TEXT, TEXTS, wholeNumber } from "./command.ts";
import { pairs } from "./output.ts";

export const RIGHTS_OPTIONS = {
  scope: TEXTS,
  ttl: TEXT,
  "job-id-prefix": TEXT,
  "max-runs": TEXT,
  "max-priority": TEXT,
};

export const RIGHTS_HELP = `  --scope SCOPE           read, dispatch, manage or admission; may be repeated
  --ttl SECONDS           how long a token lasts
  --max-runs NUMBER       the most slots that its runs hold at once; further runs queue
  --max-priority NUMBER   a higher priority is lowered to this; write a negative one as --max-priority=-5
  --job-id-prefix PREFIX  what the ids of its jobs must start with`;

export const shareOf = ({ maxRuns, maxPriority }: { maxRuns?: number | null; maxPriority?: number | null }) =>
  pairs({ maxRuns, maxPriority });

type Values = { scope?: string[] } & Partial<Record<"ttl" | "job-id-prefix" | "max-runs" | "max-priority", string>>;

export function rightsFrom(values: Values) {
  return {
    scopes: required(values.scope, "--scope").flatMap((scopes) => scopes.split(",")) as Scope[],
    ttlSeconds: wholeNumber(values.ttl, "--ttl"),
    jobIdPrefix: values["job-id-prefix"],
    maxRuns: wholeNumber(values["max-runs"], "--max-runs"),
    maxPriority: wholeNumber(values["max-priority"], "--max-priority"),
  };
}
