import type { ConfigDocument, FormField } from "#client";

import { parseJsonObject, parseWholeNumber } from "../../lib/issues.ts";
import { sizeRows, sizesFrom, warmPoolFrom, warmRows, type SizeRow, type WarmRow } from "./lists.ts";
import { payloadOf, put, take, type Payload } from "./payload.ts";
import { settingsOf, type Kind } from "./settings.ts";

/** The state of the connection form. */
export interface Draft {
  kind: Kind;
  /** The form's fields that are not secret. */
  values: Record<string, string>;
  secrets: Record<string, string>;
  sizes: SizeRow[];
  warmPool: WarmRow[];
  /** The settings that have no form field, as JSON. For a manifest pool, this is the manifest. */
  rest: string;
}

const EXAMPLE_MANIFEST = {
  providerId: "my-pool",
  label: "My pool",
  baseUrl: "https://pool.example.com",
  auth: { type: "bearer", secretRef: { key: "apiToken" } },
  dispatch: { method: "POST", pathTemplate: "/jobs", bodyTemplate: "{{input.job}}" },
  poll: { method: "GET", pathTemplate: "/jobs/{{input.jobId}}" },
  release: { method: "DELETE", pathTemplate: "/jobs/{{input.jobId}}" },
  response: { statusPath: "state", resultPath: "result", errorPath: "error" },
};

/** What the form starts with. A new connection records commands, and a change of kind keeps that choice. */
export function startingPayload(kind: Kind, stored?: { kind: string }): Payload {
  if (stored?.kind === kind) return payloadOf(stored);
  const recordCommands = !stored || payloadOf(stored).recordCommands === true;
  return { ...(kind === "manifest" && EXAMPLE_MANIFEST), recordCommands };
}

/** `described` are the fields that the API describes for the kind. */
export function draftOf(kind: Kind, described: FormField[], payload: Payload): Draft {
  const rest = structuredClone(payload);
  const values: Draft["values"] = {};
  for (const { key } of plainFields(kind, described)) {
    values[key] = String((take(rest, key) as string | number | boolean | undefined) ?? "");
  }
  const [sizes, warmPool] = [sizeRows(take(rest, "resourcesBySize")), warmRows(take(rest, "warmPool"))];
  const json = Object.keys(rest).length > 0 ? JSON.stringify(rest, null, 2) : "";
  return { kind, values, secrets: {}, sizes, warmPool, rest: json };
}

/** Validates only what is needed to build the request. The API validates the rest. */
export function configOf({ kind, values, sizes, warmPool, rest }: Draft, described: FormField[]): ConfigDocument {
  const root = `config.${kind}`;
  const payload = parseJsonObject(rest, root);
  for (const { key, type } of plainFields(kind, described)) {
    const text = values[key]?.trim();
    if (!text) continue;
    if (type === "number") put(payload, key, parseWholeNumber(text, `${root}.${key}`));
    else put(payload, key, type === "checkbox" ? text === "true" : text);
  }
  if (sizes.length > 0) payload.resourcesBySize = sizesFrom(sizes, `${root}.resourcesBySize`);
  if (warmPool.length > 0) payload.warmPool = warmPoolFrom(warmPool, `${root}.warmPool`);
  return { kind, [kind]: payload } as ConfigDocument;
}

function plainFields(kind: Kind, described: FormField[]): FormField[] {
  return [...described.filter(({ secret }) => !secret), ...settingsOf(kind)];
}

/** The secrets that the user entered. A blank one is omitted, so that it keeps its stored value. */
export function typedSecrets(secrets: Record<string, string>, keys: string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(secrets).filter(([key, value]) => keys.includes(key) && value.trim()));
}

/**
 * A field for each secret that a manifest refers to. It searches the text, so that the fields stay visible while the
 * JSON is invalid.
 */
export function secretFieldsOf(manifest: string): FormField[] {
  const keys = [...manifest.matchAll(/Ref"\s*:\s*\{\s*"key"\s*:\s*"([\w.-]+)"/g)].map(([, key = ""]) => key);
  return [...new Set(keys)].map((key) => ({ key, label: key, secret: true, required: true }));
}
