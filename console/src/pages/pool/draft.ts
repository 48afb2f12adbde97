import type { ConfigDocument, FormField } from "#client";

import { InputError, parseJsonObject } from "../../lib/issues.ts";

export type Kind = ConfigDocument["kind"];
type Payload = Record<string, unknown>;

/** The state of the connection form. */
export interface Draft {
  kind: Kind;
  /** The form's fields that are not secret. */
  values: Record<string, string>;
  secrets: Record<string, string>;
  /** The settings that have no form field, as JSON. For a manifest pool, this is the whole manifest. */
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

/** Every kind has this setting, and the API describes no field for it. */
export const RECORD_COMMANDS: FormField = {
  key: "recordCommands",
  type: "checkbox",
  label: "Record each job's command",
  help: "It is stored sealed, with its secrets masked, and is hidden from tokens that only read.",
};

export function payloadOf(config: { kind: string }): Payload {
  return (config as Payload)[config.kind] as Payload;
}

/** What the form starts with. A new connection records commands, and a change of kind keeps that choice. */
export function startingPayload(kind: Kind, stored?: { kind: string }): Payload {
  if (stored?.kind === kind) return payloadOf(stored);
  const recordCommands = !stored || payloadOf(stored).recordCommands === true;
  return { ...(kind === "manifest" && EXAMPLE_MANIFEST), recordCommands };
}

export function draftOf(kind: Kind, fields: FormField[], payload: Payload): Draft {
  const hasField = ([key]: [string, unknown]) => fields.some((field) => field.key === key && !field.secret);
  const entries = Object.entries(payload);
  const rest = entries.filter((entry) => !hasField(entry));
  return {
    kind,
    values: Object.fromEntries(entries.filter(hasField).map(([key, value]) => [key, String(value)])),
    secrets: {},
    rest: rest.length > 0 ? JSON.stringify(Object.fromEntries(rest), null, 2) : "",
  };
}

/** Validates only what is needed to build the request. The API validates the rest. */
export function configOf({ kind, values, rest }: Draft, fields: FormField[]): ConfigDocument {
  const payload = parseJsonObject(rest, `config.${kind}`);
  for (const { key, type } of fields.filter((field) => !field.secret)) {
    const text = values[key]?.trim();
    if (!text) continue;
    if (type === "number" && !/^\d+$/.test(text))
      throw new InputError(`config.${kind}.${key}`, "must be a whole number");
    payload[key] = type === "number" ? Number(text) : type === "checkbox" ? text === "true" : text;
  }
  return { kind, [kind]: payload } as ConfigDocument;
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
