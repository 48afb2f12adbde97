import type { Run } from "#client";

import { duration } from "../../lib/format.ts";
import { useNow } from "../../lib/hooks.ts";
import { STATE_TONES } from "../runs/status.tsx";

/** The steps of one job. If its pod already existed, "Got a node" has the same time as "Queued". */
export function Timeline({ job, run }: { job: Run["jobs"][number]; run: Run }) {
  const now = useNow();
  const { createdAt, acceptedAt, endedAt } = job;
  const pod = run.pods.findLast(({ queuedAt }) => queuedAt <= (acceptedAt ?? endedAt ?? Infinity));
  const placedAt =
    pod?.placedAt !== undefined && pod.placedAt <= (endedAt ?? Infinity)
      ? Math.max(pod.placedAt, createdAt)
      : acceptedAt;
  const steps = [
    { name: "Queued", at: createdAt },
    ...(run.pods.length > 0 ? [{ name: "Got a node", at: placedAt }] : []),
    { name: "Started", at: acceptedAt },
    { name: "Ended", at: endedAt },
  ];
  const next = endedAt === undefined ? steps.find(({ at }) => at === undefined) : undefined;
  return (
    <ol class="timeline" aria-label="Timeline">
      {steps.map((step, index) => {
        const before = steps.slice(0, index).findLast(({ at }) => at !== undefined)?.at;
        const tone =
          step === next
            ? "busy"
            : step.at === undefined
              ? undefined
              : step.name === "Ended"
                ? STATE_TONES[job.state]
                : "good";
        return (
          <li key={step.name} data-tone={tone} aria-current={step === next ? "step" : undefined}>
            <strong>{step.name}</strong>
            <span class="muted small">
              {step.at !== undefined
                ? new Date(step.at).toLocaleTimeString()
                : endedAt === undefined
                  ? "not yet"
                  : "never"}
            </span>
            {before !== undefined && (step.at !== undefined || step === next) && (
              <span class="muted small">+{duration((step.at ?? now) - before)}</span>
            )}
          </li>
        );
      })}
    </ol>
  );
}
