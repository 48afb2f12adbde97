// A connection's config as plain JSON: `{kind, KIND: {...fields}}`.

import type { ConfigDocument, Connection, Workspace } from "#client";

import { UsageError } from "../command.ts";
import type { Fields } from "../kubeconfig-files.ts";

export interface Config {
  kind: string;
  fields: Fields;
}

export const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function fromDocument(document: object): Config {
  const { kind, [String((document as Fields).kind)]: fields } = document as Fields;
  return { kind: String(kind), fields: isObject(fields) ? fields : {} };
}

/** The Worker checks the fields. */
export const toDocument = ({ kind, fields }: Config) => ({ kind, [kind]: fields }) as unknown as ConfigDocument;

export async function storedConnection(pool: Workspace): Promise<Connection> {
  const { connection } = await pool.getConnection();
  if (!connection) throw new Error(`workspace ${pool.id} has no connection; make one with edgepool connect`);
  return connection;
}

/** RFC 7386, as the Worker applies it: objects are merged, `null` removes a key, and a list is replaced whole. */
export function mergePatch(target: Fields, patch: Fields): Fields {
  const merged = new Map(Object.entries(target));
  for (const [key, value] of Object.entries(patch)) {
    const old = merged.get(key);
    if (value === null) merged.delete(key);
    else merged.set(key, isObject(value) ? mergePatch(isObject(old) ? old : {}, value) : value);
  }
  return Object.fromEntries(merged);
}

/** `source` names the text in an error. */
export function parseObject(text: string, source: string): Fields {
  let place: string | undefined;
  try {
    if (text.trimStart().startsWith("{")) return JSON.parse(text) as Fields;
  } catch (error) {
    // The rest of the parser's message may quote the file.
    place = /\((line \d+ column \d+)\)$/.exec((error as Error).message)?.[1];
  }
  const advice = `with nothing around it and no comments or trailing commas${place ? `; see ${place}` : ""}`;
  throw new UsageError(`${source} must hold one JSON object, ${advice}`);
}
