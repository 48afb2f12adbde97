import type { Run, Workspace } from "#client";
import { useState } from "preact/hooks";

import { Card } from "../../ui/layout.tsx";
import { Output } from "./output/index.ts";
import { podLog } from "./output/sources.ts";
import { PodCard } from "./pod.tsx";

const HARNESS_CONTAINER = "executor";

interface Props {
  workspace: Workspace;
  run: Run;
}

export function Pods({ workspace, run }: Props) {
  return (
    <div class="split">
      <div>
        <Logs workspace={workspace} run={run} />
      </div>
      <div class="stack">
        {run.pods.toReversed().map((pod) => (
          <PodCard key={pod.name} pod={pod} />
        ))}
      </div>
    </div>
  );
}

/** The API serves only the log of each image's latest pod. */
function Logs({ workspace, run }: Props) {
  const pods = run.pods.filter((pod) => pod === run.pods.findLast(({ image }) => image === pod.image));
  const logs = pods.flatMap((pod) =>
    [...new Set([HARNESS_CONTAINER, ...pod.containers.map(({ name }) => name)])].map((container) => ({
      label: pods.length > 1 ? `${pod.image}: ${container}` : container,
      pod,
      // With no container name, the API returns a deleted pod's saved log, from the container that caused its end.
      source: { image: pod.image, container: container === HARNESS_CONTAINER ? undefined : container },
    })),
  );
  const [label, setLabel] = useState<string>();
  const shown = logs.find((log) => log.label === label) ?? logs[0];
  if (!shown) return null;
  const picker = logs.length > 1 && (
    <select
      class="input"
      aria-label="Container"
      value={shown.label}
      onChange={(event) => setLabel(event.currentTarget.value)}
    >
      {logs.map((log) => (
        <option>{log.label}</option>
      ))}
    </select>
  );
  return (
    <Card title={`Log of ${shown.pod.name}`} actions={picker}>
      {shown.pod.stage === "Gone" && <p class="muted">The pod is gone, and only the end of its log was saved.</p>}
      <Output key={`${shown.pod.name} ${shown.label}`} source={podLog(workspace, run.runId, shown.source)} />
    </Card>
  );
}
