// The settings that have a field, beyond those that the API describes. A key is a path in the config.

import type { ConfigDocument, FormField } from "#client";

export type Kind = ConfigDocument["kind"];

const text = (key: string, label: string, placeholder?: string, help?: string) => ({ key, label, placeholder, help });
const number = (...given: Parameters<typeof text>) => ({ ...text(...given), type: "number" });

export const RECORD_COMMANDS: FormField = {
  key: "recordCommands",
  type: "checkbox",
  label: "Record each job's command",
  help: "It is stored encrypted, with its secrets masked, and is hidden from tokens that only read.",
};

export const LIMITS: FormField[] = [
  number("maxRuns", "Pods at once", "100"),
  number("maxQueuedRuns", "Runs in the queue", "1000", "A full queue refuses new runs."),
  number("queueTimeoutSeconds", "Seconds in the queue", "3600", "Waiting for a slot, for quota or for a node."),
  number("startTimeoutSeconds", "Seconds to start", "300", "The image pull is included."),
  number("idleTimeoutSeconds", "Seconds idle", "1800", "Then a run without a job gives up its pod."),
  number("maxLifetimeSeconds", "Seconds that a pod may live", "21600"),
  number("retentionSeconds", "Seconds that ended runs are kept", "604800"),
];

export const RESOURCES: FormField[] = [
  text("resources.requests.cpu", "CPU request", undefined, "Such as `500m` or `2`."),
  text("resources.limits.cpu", "CPU limit"),
  text("resources.requests.memory", "Memory request", undefined, "Such as `512Mi` or `4Gi`."),
  text("resources.limits.memory", "Memory limit"),
  text("resources.requests.ephemeral-storage", "Disk request"),
  text("resources.limits.ephemeral-storage", "Disk limit"),
  text("shmSize", "Size of /dev/shm"),
];

export const STORAGE: FormField[] = [
  text("storage.size", "Size of each volume", undefined, "Such as `10Gi`. Without it, no run can be paused."),
  text("storage.className", "Storage class", undefined, "By default, the cluster's own."),
  number("storage.maxPausedRuns", "Paused runs at once", "100"),
  number("storage.maxPausedSeconds", "Seconds that a run may stay paused", "604800", "Then its files are deleted."),
];

export const HARNESS: FormField = text(
  "harnessImage",
  "Harness image",
  undefined,
  "`builtin` adds edgepool's own harness to an image that has none.",
);

export function settingsOf(kind: Kind): FormField[] {
  return [RECORD_COMMANDS, ...LIMITS, ...(kind === "manifest" ? [] : [HARNESS, ...RESOURCES, ...STORAGE])];
}
