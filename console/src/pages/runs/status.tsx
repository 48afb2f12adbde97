import type { JobState, Phase, Waiting } from "#client";

import { sentence } from "../../lib/format.ts";
import { Badge, type Tone } from "../../ui/layout.tsx";

export const PHASE_TONES: Record<Phase, Tone> = {
  Queued: "warn",
  Pending: "busy",
  Ready: "good",
  Lost: "bad",
  Terminating: "plain",
  Released: "plain",
};

export const STATE_TONES: Record<JobState, Tone> = {
  queued: "warn",
  starting: "busy",
  running: "busy",
  done: "good",
  failed: "bad",
  lost: "bad",
  cancelled: "plain",
};

const AWAITED: Record<Waiting["on"], string> = {
  slot: "a slot",
  share: "a slot of its caller's share",
  drain: "the drain to end",
  quota: "the namespace's quota",
  node: "a node",
  image: "the image",
  harness: "the harness",
  cluster: "the cluster",
};

export function PhaseBadge({ phase }: { phase: Phase }) {
  return <Badge tone={PHASE_TONES[phase]}>{phase}</Badge>;
}

export function StateBadge({ state }: { state: JobState }) {
  return <Badge tone={STATE_TONES[state]}>{sentence(state)}</Badge>;
}

export function waitingFor({ on, position }: Waiting): string {
  return `Waiting for ${AWAITED[on]}${position ? `, number ${position} in the queue` : ""}`;
}
