// The difference that a write made to the connection.

import { isDeepStrictEqual } from "node:util";

import type { Connection } from "#client";

import { fromDocument, isObject } from "./document.ts";
import { valueAt } from "./paths.ts";

export interface Changes {
  /** A side on which the field is not set is absent. */
  fields: { path: string; from?: unknown; to?: unknown }[];
  /** Stored values cannot be read, so a secret that was given again counts as replaced. */
  secrets: { name: string; change: "added" | "replaced" | "removed" }[];
}

export function changesBetween(before: Connection, after: Connection, givenSecrets: string[] = []): Changes {
  const flat = ({ config }: Connection) => ({ kind: config.kind, ...fromDocument(config).fields });
  const changeOf = (name: string) => {
    if (!before.secretKeys.includes(name)) return "added";
    if (!after.secretKeys.includes(name)) return "removed";
    return givenSecrets.includes(name) ? "replaced" : undefined;
  };
  const secrets = [...new Set([...before.secretKeys, ...after.secretKeys])].flatMap((name): Changes["secrets"] => {
    const change = changeOf(name);
    return change ? [{ name, change }] : [];
  });
  return { fields: difference(flat(before), flat(after), []), secrets };
}

function difference(from: unknown, to: unknown, keys: string[]): Changes["fields"] {
  if (isDeepStrictEqual(from, to)) return [];
  const [old = {}, current = {}] = [from, to];
  const inner = isObject(old) && isObject(current) ? Object.keys({ ...old, ...current }) : [];
  if (inner.length === 0) return [{ path: keys.join("."), from, to }];
  return inner.flatMap((key) => difference(valueAt(from, [key]), valueAt(to, [key]), [...keys, key]));
}

export function describeChanges({ fields, secrets }: Changes): string {
  const shown = (value: unknown) => (value === undefined ? "(not set)" : JSON.stringify(value));
  const lines = [
    ...fields.map(({ path, from, to }) => `${path}: ${shown(from)} -> ${shown(to)}`),
    ...secrets.map(({ name, change }) => `secret ${name}: ${change}`),
  ];
  return lines.join("\n") || "nothing changed";
}
