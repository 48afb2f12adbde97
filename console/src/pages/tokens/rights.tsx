// The scopes and limits, which tokens and trusts have in common.

import type { Scope, Token } from "#client";

import { plural } from "../../lib/format.ts";
import { parseWholeNumber } from "../../lib/issues.ts";
import { CheckField, TextField, type Bound } from "../../ui/form.tsx";

const SCOPES: Record<Scope, string> = {
  read: "See the pool, its events, its runs and their output.",
  dispatch: "Start, follow, stop and release jobs, and use their files and terminals.",
  manage: "Everything in this workspace, the connection and tokens included.",
  admission: "Take slots of shared resources.",
};

export const NO_LIMITS = { maxRuns: "", maxPriority: "", jobIdPrefix: "" };

export function limitsFrom({ maxRuns, maxPriority, jobIdPrefix }: typeof NO_LIMITS) {
  return {
    maxRuns: parseWholeNumber(maxRuns, "maxRuns"),
    maxPriority: parseWholeNumber(maxPriority, "maxPriority"),
    jobIdPrefix: jobIdPrefix.trim() || undefined,
  };
}

export function describeLimits(token: Pick<Token, "runId" | "executionId" | keyof typeof NO_LIMITS>): string {
  const { runId, executionId, jobIdPrefix, maxRuns, maxPriority } = token;
  const limits = [
    runId !== undefined && `only run ${runId}`,
    executionId !== undefined && `only execution ${executionId}`,
    jobIdPrefix !== undefined && `job ids ${jobIdPrefix}…`,
    maxRuns !== undefined && plural(maxRuns, "run"),
    maxPriority !== undefined && `priority ${maxPriority}`,
  ];
  return limits.filter(Boolean).join(", ") || "none";
}

export function ScopeFields({ scopes, onChange }: { scopes: Scope[]; onChange: (scopes: Scope[]) => void }) {
  return (
    <fieldset class="stack tight">
      <legend>Scopes</legend>
      {(Object.keys(SCOPES) as Scope[]).map((scope) => (
        <CheckField
          name={`scope-${scope}`}
          label={scope}
          hint={SCOPES[scope]}
          value={scopes.includes(scope)}
          onChange={(isOn) => onChange(isOn ? [...scopes, scope] : scopes.filter((other) => other !== scope))}
        />
      ))}
    </fieldset>
  );
}

type Bind = (key: keyof typeof NO_LIMITS) => Bound;

export function LimitFields({ bind }: { bind: Bind }) {
  return (
    <details>
      <summary>Limit its share of the pool</summary>
      <div class="fields">
        <TextField
          name="maxRuns"
          label="Runs at once"
          optional
          hint="Further runs queue, without delaying other callers."
          {...bind("maxRuns")}
        />
        <TextField
          name="maxPriority"
          label="Highest priority"
          optional
          hint="From -10000 to 10000."
          {...bind("maxPriority")}
        />
        <TextField
          name="jobIdPrefix"
          label="Job id prefix"
          optional
          hint="It may dispatch only jobs whose ids start with this."
          {...bind("jobIdPrefix")}
        />
      </div>
    </details>
  );
}
