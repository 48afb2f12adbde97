// The config that `connect` tests: the stored one, the kubeconfig's context and the flags, combined.

import type { Fields } from "../kubeconfig-files.ts";
import { mergePatch, type Config } from "./document.ts";

/** For each kind, the fields that only it has. */
export const KINDS: Record<string, string[] | undefined> = {
  kubernetes: [],
  eks: ["region", "clusterName"],
  gke: [],
  aks: ["tenantId", "authorityHost"],
};

const CLOUD_FIELDS = Object.values(KINDS).flatMap((fields = []) => fields);
const CLUSTER_FIELDS = ["label", "apiServerUrl", "namespace", ...CLOUD_FIELDS];
/** All that a manifest pool can pass on to a cluster. */
const POOL_FIELDS = [
  ...["maxRuns", "maxQueuedRuns", "recordCommands", "retentionSeconds", "maxLifetimeSeconds"],
  ...["idleTimeoutSeconds", "queueTimeoutSeconds", "startTimeoutSeconds"],
];

export interface Sources {
  stored: Config | undefined;
  /** What the Worker made of the kubeconfig's context. */
  imported: Config;
  /** From the flags and `--config`. The fields are a merge patch. */
  given: { kind: string | undefined; fields: Fields };
  namesContext: boolean;
  hasClusterToken: boolean;
}

export interface Plan extends Config {
  /** Kept settings that the user may not expect. */
  remarks: string[];
}

export function plan(sources: Sources): Plan {
  const { stored, imported, given } = sources;
  const same = isSameCluster(sources) ? stored : undefined;
  // Google's and Azure's variables are often set for other programs, so their kinds are never guessed.
  const guess = imported.kind === "eks" && !sources.hasClusterToken ? "eks" : "kubernetes";
  const kind = given.kind ?? same?.kind ?? guess;
  const kept = same?.fields ?? (stored ? settingsOf(stored) : { recordCommands: true });
  const base = same?.kind === kind ? kept : { ...imported.fields, ...kept };
  const fitsKind = (key: string) => !CLOUD_FIELDS.includes(key) || KINDS[kind]?.includes(key) === true;
  const fields = mergePatch(only(base, fitsKind), given.fields);

  const remarks = [];
  const isKept = (key: string) => Boolean(fields[key]) && !(key in given.fields);
  if (same && isKept("apiServerUrl") && fields.apiServerUrl !== imported.fields.apiServerUrl)
    remarks.push(`The server stays ${String(fields.apiServerUrl)}, unlike the kubeconfig's. --server changes it.`);
  for (const key of same ? [] : ["binding", "access"].filter(isKept))
    remarks.push(`This is another cluster, and ${key} stays as it was. {"${key}": null} in --config removes it.`);
  if (sources.hasClusterToken && kind !== "kubernetes" && !given.kind)
    remarks.push(`The kind stays ${kind}, which does not use EDGEPOOL_CLUSTER_TOKEN. --kind changes it.`);
  return { kind, fields, remarks };
}

/** The label comes from the context's name. It still matches where the stored server is a Tunnel's host. */
function isSameCluster({ stored, imported, namesContext }: Sources): boolean {
  if (!stored || !KINDS[stored.kind]) return false;
  const agree = (key: string) => plain(stored.fields[key]) === plain(imported.fields[key]);
  return agree("label") || (agree("apiServerUrl") && !namesContext);
}

/** Whether the Worker will keep the stored secrets: it never sends them to a new address. */
export function isSameAddress(stored: Config, { kind, fields }: Config): boolean {
  const agree = (key: string) => plain(stored.fields[key]) === plain(fields[key]);
  return stored.kind === kind && ["apiServerUrl", "binding", "authorityHost"].every(agree);
}

const plain = (value: unknown) => (typeof value === "string" ? value.replace(/\/+$/, "") : value);

function settingsOf({ kind, fields }: Config): Fields {
  return only(fields, (key) => (KINDS[kind] ? !CLUSTER_FIELDS.includes(key) : POOL_FIELDS.includes(key)));
}

const only = (fields: Fields, isWanted: (key: string) => boolean): Fields =>
  Object.fromEntries(Object.entries(fields).filter(([key]) => isWanted(key)));
