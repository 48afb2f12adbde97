#!/usr/bin/env node
// The command line: picks the command, and turns its errors into messages and exit codes.

import { ApiError } from "../../clients/typescript/src/index.ts";
import manifest from "../package/package.json" with { type: "json" };
import { UsageError, type Command } from "./command.ts";
import { apply } from "./commands/apply.ts";
import { connect } from "./commands/connect.ts";
import { init } from "./commands/init.ts";
import { keys } from "./commands/keys.ts";
import { run } from "./commands/run.ts";
import { logs, release, runs } from "./commands/runs.ts";
import { token } from "./commands/token.ts";
import { Interrupted } from "./interrupt.ts";
import { note, print, table } from "./output.ts";

const COMMANDS = new Map<string, Command>(
  Object.entries({ init, connect, run, runs, logs, release, apply, token, keys }),
);

const HELP = `Usage: edgepool COMMAND [--json] [--help]

${table([...COMMANDS].map(([name, { summary }]) => [`  ${name}`, summary]))}

EDGEPOOL_URL, EDGEPOOL_TOKEN and EDGEPOOL_WORKSPACE name the deployment, your token and the workspace.
No command takes a secret as an argument.`;

function explain(error: unknown, name: string, json: boolean): void {
  const message = error instanceof Error ? error.message : String(error);
  const { reason, remedy, issues = [], requestId } = error instanceof ApiError ? error : ({} as Partial<ApiError>);
  print(json, { error: { message, reason, remedy, issues, requestId } }, "");
  note(`edgepool: ${message}`);
  if (issues.length > 1) for (const issue of issues) note(`  ${issue.path ?? "the request"}: ${issue.message}`);
  if (remedy) note(remedy);
  if (error instanceof UsageError) note(`See edgepool ${name} --help`);
}

async function main([name = "", ...args]: string[]): Promise<number> {
  const command = COMMANDS.get(name);
  // What follows `--` belongs to the job.
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (name === "--version") {
    console.log(manifest.version);
  } else if (["--help", "-h", "help"].includes(name)) {
    console.log(HELP);
  } else if (!command) {
    note(name ? `edgepool: there is no such command\n\n${HELP}` : HELP);
    return 2;
  } else if (own.includes("--help") || own.includes("-h")) {
    console.log(`${command.summary}.\n\nUsage: edgepool ${name} ${command.help}`);
  } else {
    try {
      return await command.run(args);
    } catch (error) {
      explain(error, name, own.includes("--json"));
      if (error instanceof Interrupted) return error.exitCode;
      return command.errorCode ?? (error instanceof UsageError ? 2 : 1);
    }
  }
  return 0;
}

// The reader of a pipe has had enough.
process.stdout.on("error", () => process.exit(141));
process.exitCode = await main(process.argv.slice(2));
