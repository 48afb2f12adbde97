#!/usr/bin/env node
// The command line: picks the command, and turns its errors into messages and exit codes.

import manifest from "../../package.json" with { type: "json" };
import { UsageError, type Command } from "./command.ts";
import { apply } from "./commands/apply.ts";
import { config } from "./commands/config.ts";
import { connect } from "./commands/connect.ts";
import { cp } from "./commands/cp.ts";
import { drain } from "./commands/drain.ts";
import { events } from "./commands/events.ts";
import { exec, shell } from "./commands/exec.ts";
import { forward } from "./commands/forward.ts";
import { consoleLink, whoami } from "./commands/identity.ts";
import { image } from "./commands/image.ts";
import { init } from "./commands/init.ts";
import { jobs } from "./commands/jobs.ts";
import { keys } from "./commands/keys.ts";
import { output } from "./commands/output.ts";
import { pause, resume } from "./commands/pause.ts";
import { run } from "./commands/run.ts";
import { logs, release, runs } from "./commands/runs.ts";
import { test } from "./commands/test.ts";
import { token } from "./commands/token.ts";
import { trust } from "./commands/trust.ts";
import { webhook } from "./commands/webhook.ts";
import { explain } from "./explain.ts";
import { Interrupted, stopOnOutputError } from "./interrupt.ts";
import { note, table } from "./output.ts";

const COMMANDS = new Map<string, Command>(
  Object.entries({
    init,
    connect,
    config,
    test,
    run,
    exec,
    shell,
    cp,
    forward,
    output,
    runs,
    jobs,
    logs,
    pause,
    resume,
    release,
    events,
    webhook,
    drain,
    apply,
    token,
    trust,
    whoami,
    console: consoleLink,
    keys,
    image,
  }),
);

const HELP = `Usage: edgepool COMMAND [--json] [--help]

${table([...COMMANDS].map(([name, { summary }]) => [`  ${name}`, summary]))}

EDGEPOOL_URL, EDGEPOOL_TOKEN and EDGEPOOL_WORKSPACE name the deployment, your token and the workspace.
In GitHub Actions, a trust can take the place of EDGEPOOL_TOKEN.
No command takes a secret as an argument.`;

async function main([name = "", ...args]: string[]): Promise<number> {
  if (name === "help" && args[0]) return main([args[0], "--help"]);
  const command = COMMANDS.get(name);
  stopOnOutputError(command?.errorCode ?? 1);
  // What follows `--` belongs to the job.
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (name === "--version") {
    console.log(manifest.version);
  } else if (["--help", "-h", "help"].includes(name)) {
    console.log(HELP);
  } else if (!command) {
    const fault = name.startsWith("-") ? "options go after the command" : "there is no such command";
    note(name ? `edgepool: ${fault}\n\n${HELP}` : HELP);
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

process.exitCode = await main(process.argv.slice(2));
