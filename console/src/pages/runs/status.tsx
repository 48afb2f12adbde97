import { hasEnded, type JobState, type Phase, type Pod, type Run, type Waiting } from "#client";

import { sentence } from "../../lib/format.ts";
import { Notice } from "../../ui/feedback.tsx";
import { Badge, Time, type Tone } from "../../ui/layout.tsx";

export const PHASE_TONES: Record<Phase, Tone> = {
  Queued: "warn",
  Pending: "busy",
  Ready: "good",
  Paused: "warn",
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
  share: "its caller's other runs to end",
  drain: "the drain to end",
  quota: "the namespace's quota",
  volume: "its volume",
  repository: "its repository",
  node: "a node",
  image: "the image",
  harness: "the harness",
  cluster: "the cluster",
};

export function PhaseBadge({ phase }: { phase: Phase }) {
  return <Badge tone={PHASE_TONES[phase]}>{phase}</Badge>;
}

export function StateBadge({ state, stopRequested }: { state: JobState; stopRequested?: boolean }) {
  if (stopRequested) return <Badge tone="warn">Stopping</Badge>;
  return <Badge tone={STATE_TONES[state]}>{sentence(state)}</Badge>;
}

export function livePods({ pods }: Run): Pod[] {
  return pods.filter(({ stage, failure }) => !failure && stage !== "Deleting" && stage !== "Gone");
}

/** Only a live sandbox has a deadline. A paused or released one looks like any other run. */
export function isSandbox({ expiresAt }: Run): boolean {
  return expiresAt !== undefined;
}

export function hasLostFiles({ phase }: Run): boolean {
  return phase === "Lost" || phase === "Terminating" || phase === "Released";
}

export function hasFailed({ state }: { state: JobState }): boolean {
  return state === "failed" || state === "lost";
}

/** One failed job makes a failed run, whatever came after it. */
export function OutcomeBadge({ run: { outcome, jobs } }: { run: Run }) {
  if (outcome) return <StateBadge state={outcome} />;
  const job = jobs.findLast((job) => !hasEnded(job)) ?? jobs.at(-1);
  return job ? <StateBadge {...job} /> : null;
}

export function waitingFor({ on, position }: Waiting): string {
  return `Waiting for ${AWAITED[on]}${position ? `, number ${position} in the queue` : ""}`;
}

export function WaitingNotice({ waiting }: { waiting: Waiting }) {
  return (
    <Notice tone="busy" title={waitingFor(waiting)}>
      <span class="prose">{sentence(waiting.message)}</span>
      <span class="small">
        Began <Time at={waiting.since} />
      </span>
    </Notice>
  );
}
