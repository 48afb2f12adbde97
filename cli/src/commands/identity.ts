// Who the caller is, and a link that opens the console as that caller.

import { parse, TEXT, wholeNumber, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { note, print, table, time } from "../output.ts";

export const whoami: Command = {
  summary: "Print your token's name, scopes and limits",
  help: "[--json]",

  async run(args) {
    const { values } = parse(args, {});
    const me = await workspace().whoami();
    const facts = {
      ...{ name: me.name, id: me.id, scopes: me.scopes.join(","), expires: time(me.expiresAt) || "never" },
      ...{ run: me.runId, execution: me.executionId, "job id prefix": me.jobIdPrefix },
      ...{ "max runs": me.maxRuns, "max priority": me.maxPriority },
    };
    const rows = Object.entries(facts).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
    print(values.json, me, table(rows));
    return 0;
  },
};

export const consoleLink: Command = {
  summary: "Print a one-time link that opens the console, signed in",
  help: `[--run ID] [--ttl SECONDS]

  --run ID       open this run's page
  --ttl SECONDS  how long the link may stay unused; 300 by default

Whoever opens the link first gets your token's rights in this workspace.`,

  async run(args) {
    const { values } = parse(args, { run: TEXT, ttl: TEXT });
    const link = await workspace().createSignInCode({
      runId: values.run,
      ttlSeconds: wholeNumber(values.ttl, "--ttl"),
    });
    print(values.json, link, link.url);
    note(`It works once, until ${time(link.expiresAt)}.`);
    return 0;
  },
};
