// Reading and changing the stored connection.

import { createInterface } from "node:readline";

import type { ConfigDocument, Connection } from "#client";

import { FLAG, keyAndValue, parse, required, UsageError, type Command } from "../command.ts";
import { changesBetween, describeChanges } from "../connection/changes.ts";
import { noteNotices } from "../connection/checklist.ts";
import { fromDocument, parseObject, storedConnection } from "../connection/document.ts";
import { editThen } from "../connection/editor.ts";
import { keysOf, patchOf, valueAt } from "../connection/paths.ts";
import { workspace } from "../environment.ts";
import { readText } from "../files.ts";
import { interruption } from "../interrupt.ts";
import { note, print } from "../output.ts";

/**
 * The notices that a local cluster always gets, each with the fields that cause it. They are printed only when one of
 * those changes.
 */
const ADDRESS_NOTICES: Partial<Record<string, string[]>> = {
  unreachable_from_edge: ["apiServerUrl", "binding"],
  registry_on_localhost: ["harnessRegistry", "harnessImage"],
};

export const config: Command = {
  summary: "Read or change the connection's settings and secrets",
  help: `get [PATH]
       edgepool config set PATH=VALUE... [--test]
       edgepool config edit [--test]
       edgepool config secret NAME[,NAME...] [--add] [--no-test]

A PATH names a field, such as maxRuns, resources.limits.cpu or nodeSelector.kubernetes.io/arch. A VALUE is JSON or text.
null removes the field, an object is merged into it, and a list replaces it. --test writes only if the test passes,
which starts no pod and so does not try the image.

edit opens VISUAL or EDITOR. It writes nothing if someone else changed the connection meanwhile.

secret reads the value from standard input, and tests it before it replaces the stored one. Several secrets that only
work together take one line each. A name that is not stored yet needs --add.`,

  async run(args) {
    // --json may come before the action.
    const at = args.findIndex((arg) => !arg.startsWith("-"));
    const action = new Map(Object.entries({ get, set, edit, secret })).get(args[at] ?? "");
    if (!action) throw new UsageError("say get, set, edit or secret");
    await action(args.toSpliced(at, 1));
    return 0;
  },
};

async function get(args: string[]): Promise<void> {
  const { values, positionals } = parse(args, {}, 1);
  const [path] = positionals;
  const connection = await storedConnection(workspace());
  const { kind, fields } = fromDocument(connection.config);
  const keys = path === undefined ? undefined : keysOf(path, kind);
  const value = keys ? valueAt(keys[0] === "kind" ? { kind } : fields, keys) : connection.config;
  if (value === undefined) throw new Error(`${path} is not set; edgepool config get prints all that is`);
  print(values.json, value, typeof value === "string" ? value : JSON.stringify(value, undefined, 2));
  noteNotices(connection.notices);
}

async function set(args: string[]): Promise<void> {
  const { values, positionals } = parse(args, { test: FLAG }, Infinity);
  required(positionals[0], "PATH=VALUE");
  const [assignments, pool] = [positionals.map((pair) => keyAndValue(pair, "set")), workspace()];
  const before = await storedConnection(pool);
  const config = { [before.kind]: patchOf(assignments, fromDocument(before.config)) };
  report(values.json, before, await pool.patchConnection({ config }, { test: values.test }));
}

async function edit(args: string[]): Promise<void> {
  const { values } = parse(args, { test: FLAG });
  const pool = workspace();
  const before = await storedConnection(pool);
  // Without this, Ctrl-C would end the process before it could say where the edit is.
  const options = { ifMatch: before.etag, test: values.test, signal: interruption() };
  const after = await editThen(`${JSON.stringify(before.config, undefined, 2)}\n`, (text) => {
    const config = parseObject(text, "the edited file") as unknown as ConfigDocument;
    return pool.connect({ config, keepSecrets: true }, options);
  });
  report(values.json, before, after ?? before);
}

async function secret(args: string[]): Promise<void> {
  const { values, positionals } = parse(args, { add: FLAG, "no-test": FLAG }, Infinity);
  const names = required(positionals[0], "a secret's name").split(",");
  if (positionals.length > 1 || names.some((name) => name === "" || name.includes("=")))
    throw new UsageError("give only the secret's name, and its value on standard input, as others can read arguments");
  const pool = workspace();
  const before = await storedConnection(pool);
  // A misspelt name would pass the test, as the secret that was meant is still there.
  const stored = before.secretKeys;
  if (!values.add && stored.length > 0 && names.some((name) => !stored.includes(name)))
    throw new UsageError(`the stored secrets are ${stored.join(", ")}; give --add for another`);
  const given = process.stdin.isTTY ? await askFor(names) : await readValues(names.length);
  if (given.length !== names.length || given.some((value) => value.trim() === ""))
    throw new UsageError(`standard input must hold ${names.length > 1 ? "one line for each name" : "the value"}`);
  const secrets = Object.fromEntries(names.map((name, index) => [name, given[index] ?? ""]));
  report(values.json, before, await pool.patchConnection({ secrets }, { test: !values["no-test"] }), names);
}

/** A single value may have many lines, as a key file does. */
async function readValues(count: number): Promise<string[]> {
  const text = (await readText("-")).replace(/(\r?\n)+$/, "");
  return count === 1 ? [text] : text.split(/\r?\n/);
}

/** Readline without an output does not echo. */
async function askFor(names: string[]): Promise<string[]> {
  const values: string[] = [];
  const lines = createInterface({ input: process.stdin, terminal: true });
  note(`Type or paste ${names.join(", then ")}, and press Enter. It is not shown.`);
  for await (const line of lines) if (values.push(line) === names.length) break;
  lines.close();
  return values;
}

function report(json: boolean | undefined, before: Connection, after: Connection, givenSecrets?: string[]): void {
  const changes = changesBetween(before, after, givenSecrets);
  print(json, { connection: after, changes }, describeChanges(changes));
  const isChanged = (field: string) => changes.fields.some(({ path }) => path === field);
  noteNotices(after.notices?.filter(({ code }) => ADDRESS_NOTICES[code]?.some(isChanged) ?? true));
}
