import type { Drain } from "#client";

import { plural } from "../../lib/format.ts";
import { Notice } from "../../ui/feedback.tsx";
import { Time } from "../../ui/layout.tsx";

export function DrainNotice({ drain: { since, remaining, jobs, queued } }: { drain: Drain }) {
  return (
    <Notice tone="warn" title={remaining > 0 ? "The pool is being drained" : "The pool is drained"}>
      <span>
        {remaining > 0 && `${plural(remaining, "pod")} left, with ${plural(jobs, "unfinished job")}. `}
        {queued > 0 && `${plural(queued, "run")} in the queue. `}
        No new pod starts until the drain is ended.
      </span>
      {since !== undefined && (
        <span class="small">
          Began <Time at={since} />
        </span>
      )}
    </Notice>
  );
}
