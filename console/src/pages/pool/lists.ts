// The config's sizes and warm pool, as rows of text.

import type { Schemas } from "#client";

import { InputError, parseWholeNumber } from "../../lib/issues.ts";

/** `other` holds further resources, as `nvidia.com/gpu=1, …`. */
export type SizeRow = Partial<Record<"name" | "cpu" | "memory" | "other", string>>;
export type WarmRow = Partial<Record<"size" | "image" | "instanceSize", string>>;

type Sizes = Record<string, Record<string, string | number>>;

export function sizeRows(sizes: unknown): SizeRow[] {
  return Object.entries((sizes ?? {}) as Sizes).map(([name, { cpu = "", memory = "", ...other }]) => ({
    name,
    cpu: String(cpu),
    memory: String(memory),
    other: Object.entries(other)
      .map((amount) => amount.join("="))
      .join(", "),
  }));
}

export function sizesFrom(rows: SizeRow[], path: string): Sizes {
  const sizes = new Map<string, Sizes[string]>();
  for (const [index, { name = "", cpu = "", memory = "", other = "" }] of rows.entries()) {
    if (!name.trim()) throw new InputError(sizeNamePath(index), "is required");
    if (sizes.has(name.trim())) throw new InputError(sizeNamePath(index), "is used twice");
    const pairs = other.split(",").flatMap((pair) => (pair.trim() ? [pair.split("=").map((part) => part.trim())] : []));
    if (pairs.some((pair) => pair.length !== 2 || pair.includes(""))) {
      throw new InputError(`${path}.${name.trim()}`, "must be a list such as `nvidia.com/gpu=1`");
    }
    const amounts = [["cpu", cpu.trim()], ["memory", memory.trim()], ...pairs].filter(([, amount]) => amount);
    sizes.set(name.trim(), Object.fromEntries(amounts) as Sizes[string]);
  }
  return Object.fromEntries(sizes);
}

/** A size's name is a key in the config, so it has no path of its own there. */
export function sizeNamePath(index: number): string {
  return `sizeName.${index}`;
}

export function warmRows(pool: unknown): WarmRow[] {
  return ((pool ?? []) as Schemas["WarmPods"][]).map((entry) => ({ ...entry, size: String(entry.size) }));
}

export function warmPoolFrom(rows: WarmRow[], path: string) {
  return rows.map((row, index) => ({
    ...row,
    size: parseWholeNumber(row.size ?? "", `${path}.${index}.size`),
    image: row.image?.trim() || undefined,
    instanceSize: row.instanceSize || undefined,
  }));
}
