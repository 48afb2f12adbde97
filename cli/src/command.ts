// What every command is made of: its options, its output, and the deployment that the environment names.

import { parseArgs, type ParseArgsOptionsConfig } from "node:util";

import { Edgepool, type Workspace } from "../../clients/typescript/src/index.ts";

export interface Command {
  summary: string;
  /** The rest of its help, starting with its usage. */
  help: string;
  /** The exit code of a failure that is not the work's own. */
  errorCode?: number;
  /** Returns the exit code. */
  run(args: string[]): Promise<number>;
}

/** The command was called wrongly. Nothing has been sent. */
export class UsageError extends Error {}

export function parse<const Options extends ParseArgsOptionsConfig>(args: string[], options: Options, most = 0) {
  const all = { ...options, json: { type: "boolean" } } as const;
  try {
    const parsed = parseArgs({ args, options: all, allowPositionals: true });
    // Its value is not quoted, as it may be a secret in the wrong place.
    if (parsed.positionals.length > most) throw new Error("there are too many arguments");
    return parsed;
  } catch (error) {
    throw new UsageError((error as Error).message.split(". To specify")[0]);
  }
}

export function required<T>(value: T | undefined, what: string): T {
  if (value === undefined || value === "") throw new UsageError(`${what} is required`);
  return value;
}

export function wholeNumber(text: string | undefined, option: string): number | undefined {
  if (text !== undefined && !/^-?\d+$/.test(text)) throw new UsageError(`${option} must be a whole number`);
  return text === undefined ? undefined : Number(text);
}

export const variable = (name: string) => process.env[name]?.trim() || undefined;

export function deployment(): Edgepool {
  const [url, token] = ["EDGEPOOL_URL", "EDGEPOOL_TOKEN"].map((name) =>
    required(variable(name), `the variable ${name}`),
  );
  return new Edgepool({ url: url ?? "", token: token ?? "" });
}

export function workspace(): Workspace {
  return deployment().workspace(required(variable("EDGEPOOL_WORKSPACE"), "the variable EDGEPOOL_WORKSPACE"));
}
