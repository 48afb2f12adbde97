// The interface of a command, and the parsing of its arguments.

import { parseArgs, type ParseArgsOptionsConfig } from "node:util";

export interface Command {
  summary: string;
  /** The rest of its help, starting with its usage. */
  help: string;
  /** The exit code when edgepool itself fails, as opposed to the job. */
  errorCode?: number;
  /** Returns the exit code. */
  run(args: string[]): Promise<number>;
}

/** The command was called wrongly. Nothing has been sent. */
export class UsageError extends Error {}

export const TEXT = { type: "string" } as const;
export const TEXTS = { type: "string", multiple: true } as const;
export const FLAG = { type: "boolean" } as const;

export function parse<const Options extends ParseArgsOptionsConfig>(args: string[], options: Options, most = 0) {
  const all = { ...options, json: FLAG } as const;
  try {
    const parsed = parseArgs({ args, options: all, allowPositionals: true });
    // Its value is not quoted, as it may be a secret in the wrong place.
    if (parsed.positionals.length > most) throw new Error("there are too many arguments");
    // As in `--run "$RUN"` where RUN is not set.
    const empty = Object.entries(parsed.values).find(([, value]) => [value].flat().includes(""));
    if (empty) throw new Error(`--${empty[0]} is empty`);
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

/** The first `=` ends the key. */
export function keyAndValue(pair: string, option: string): [string, string] {
  const [, key, value = ""] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
  if (!key) throw new UsageError(`${option} takes KEY=VALUE`);
  return [key, value];
}

/** Splits the arguments at `--` into edgepool's own and the command. */
export function splitCommand(args: string[]): [own: string[], command: string[]] {
  if (!args.includes("--")) throw new UsageError("put -- before the command");
  const command = args.slice(args.indexOf("--") + 1);
  required(command[0], "a command");
  return [args.slice(0, args.indexOf("--")), command];
}
