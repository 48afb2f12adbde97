import type { Stats } from "#client";

import { duration, plural } from "../../lib/format.ts";
import { href } from "../../lib/route.ts";
import { Empty } from "../../ui/feedback.tsx";
import { Badge, Card, Meter } from "../../ui/layout.tsx";
import { runsLink, WITH_SLOT } from "../runs/filter.ts";
import { StartPlot } from "./plot.tsx";

export function Figures({ workspaceId, stats }: { workspaceId: string; stats: Stats }) {
  const { slots, queue, warmPods, endedJobs } = stats;
  const ended = Object.values(endedJobs).reduce((sum, count) => sum + count, 0);
  return (
    <div class="figures">
      <Figure
        title="Slots in use"
        link={runsLink(workspaceId, { phase: WITH_SLOT })}
        value={slots.used}
        of={slots.max}
        warnsWhenFull
      />
      <Figure
        title="Runs in the queue"
        link={runsLink(workspaceId, { phase: "Queued" })}
        value={queue.waiting}
        of={queue.max}
        warnsWhenFull
      />
      <Figure title="Warm pods ready" link={href(workspaceId, "pool")} value={warmPods.ready} of={warmPods.wanted} />
      <Figure
        title="Jobs done in 24 h"
        link={runsLink(workspaceId, { outcome: "done" })}
        value={endedJobs.done ?? 0}
        of={ended}
      />
    </div>
  );
}

interface FigureProps {
  title: string;
  link: string;
  value: number;
  of: number;
  warnsWhenFull?: boolean;
}

function Figure({ title, link, value, of, warnsWhenFull }: FigureProps) {
  return (
    <section class="card figure" aria-label={title}>
      <h2>
        <a href={link}>{title}</a>
      </h2>
      <p class="value">
        {value.toLocaleString()} <small>of {of.toLocaleString()}</small>
      </p>
      <Meter value={value} of={of} tone={warnsWhenFull && value >= of ? "warn" : undefined} />
    </section>
  );
}

export function StartTimes({ times: { p50Ms = 0, p99Ms = 0, recent } }: { times: Stats["startTimes"] }) {
  const legend = recent.length > 0 && (
    <>
      <span class="muted small">
        median {duration(p50Ms)}, p99 {duration(p99Ms)}
      </span>
      <Badge tone="busy">cold</Badge>
      <Badge tone="warn">warm</Badge>
    </>
  );
  return (
    <Card title="Start times" actions={legend}>
      {recent.length > 0 ? (
        <StartPlot starts={recent} />
      ) : (
        <Empty title="No pod has started yet">
          This plots how long each pod takes from getting a slot to being ready.
        </Empty>
      )}
    </Card>
  );
}

export function Failures({ workspaceId, failures }: { workspaceId: string; failures: Stats["failures"] }) {
  const rows = Object.entries(failures).sort(([, a], [, b]) => b - a);
  const link = rows.length > 0 && <a href={runsLink(workspaceId, { outcome: "failed" })}>Failed runs</a>;
  return (
    <Card title="Failures in 24 h" actions={link}>
      {rows.length === 0 ? (
        <Empty title="No job has failed" />
      ) : (
        <ul class="stack">
          {rows.map(([reason, count]) => (
            <li key={reason} class="stack tight">
              <p class="row spread">
                <a href={runsLink(workspaceId, { reason })}>{reason}</a>{" "}
                <span class="muted">{plural(count, "job")}</span>
              </p>
              <Meter value={count} of={rows[0]?.[1] ?? 0} tone="bad" />
            </li>
          ))}
        </ul>
      )}
    </Card>
  );
}
