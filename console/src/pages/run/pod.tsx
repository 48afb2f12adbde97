import type { Pod } from "#client";

import { plural } from "../../lib/format.ts";
import { Badge, Card, Facts, type Tone } from "../../ui/layout.tsx";

const STAGE_TONES: Partial<Record<string, Tone>> = {
  Queued: "warn",
  Creating: "busy",
  Starting: "busy",
  Ready: "good",
};

export function PodCard({ pod }: { pod: Pod }) {
  const lines = (texts: string[]) =>
    texts.length > 0 && (
      <ul>
        {texts.map((text) => (
          <li>{text}</li>
        ))}
      </ul>
    );
  const explained = (name: string, { reason, message }: { reason?: string; message?: string }) =>
    [name, reason, message].filter(Boolean).join(": ");
  const containers = pod.containers.map(({ name, restartCount, lastTerminated: last }) =>
    [
      name,
      restartCount > 0 && plural(restartCount, "restart"),
      last && `${last.reason ?? "exited"} with ${last.exitCode}`,
    ]
      .filter(Boolean)
      .join(", "),
  );
  // Hide waiting reasons and conditions for a failed or terminating pod: they would only say that it is not ready.
  const showsStatus = !pod.failure && pod.stage in STAGE_TONES;
  const unmet = pod.conditions.filter(({ type, status }) => (type === "DisruptionTarget") === (status === "True"));
  return (
    <Card title={pod.name} actions={<Badge tone={STAGE_TONES[pod.stage] ?? "plain"}>{pod.stage}</Badge>}>
      <Facts
        facts={{
          Image: pod.image,
          Node: pod.node,
          Size: pod.size,
          Start: pod.readyAt !== undefined && (pod.warm ? "warm" : "cold"),
          Generation: pod.generation > 1 && pod.generation,
          Containers: lines(containers),
          Waiting: showsStatus && lines(pod.waiting.map((waiting) => explained(waiting.container, waiting))),
          Conditions:
            showsStatus &&
            lines(unmet.map((condition) => explained(`${condition.type} is ${condition.status}`, condition))),
          Lost: pod.failure?.reason,
        }}
      />
    </Card>
  );
}
