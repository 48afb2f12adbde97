import { e2bVariables } from "#client";

import { FLAG, parse, required, TEXT, UsageError, type Command } from "../command.ts";
import { requiredVariable, workspace } from "../environment.ts";
import { note, print, shellQuoted, table, time } from "../output.ts";
import { RIGHTS_HELP, RIGHTS_OPTIONS, rightsFrom, shareOf } from "../rights.ts";

const OPTIONS = { ...RIGHTS_OPTIONS, run: TEXT, execution: TEXT, e2b: FLAG };
type Values = ReturnType<typeof parse<typeof OPTIONS>>["values"];

export const token: Command = {
  summary: "Create, list or revoke the workspace's tokens",
  help: `create NAME --scope SCOPE [OPTIONS]
       edgepool token create [NAME] --e2b [OPTIONS]
       edgepool token list
       edgepool token revoke ID

${RIGHTS_HELP}
  --run ID                the one run that it may touch
  --execution ID          the one admission execution that it may act for
  --e2b                   print the variables for E2B's SDKs, as lines for eval; the scope is then dispatch by default

create prints the token, this once.
With --run, also give --job-id-prefix, so that the token cannot take the job ids of other runs.`,

  async run(args) {
    const { values, positionals } = parse(args, OPTIONS, 2);
    const [action, subject] = positionals;
    if (action === "create" && values.e2b) {
      await createForE2b(subject ?? "e2b", values);
    } else if (action === "create") {
      const created = await workspace().createToken({
        name: required(subject, "a name"),
        ...rightsFrom(values),
        runId: values.run,
        executionId: values.execution,
      });
      note(`created ${created.id}`);
      print(values.json, created, created.token);
    } else if (action === "list") {
      const list = await workspace().listTokens();
      const rows = list.tokens.map((it) => [
        it.id,
        it.name,
        it.scopes.join(","),
        time(it.expiresAt),
        it.runId ?? it.executionId ?? "",
        shareOf(it),
      ]);
      print(values.json, list, table([["ID", "NAME", "SCOPES", "EXPIRES", "PINNED TO", "SHARE"], ...rows]));
    } else if (action === "revoke") {
      const wanted = required(subject, "a token's id");
      const { tokens } = await workspace().listTokens();
      // The API reports success for an unknown id, which would hide a typo.
      const known = tokens.find(({ id }) => id === wanted);
      if (!known) throw new Error("no live token has that id; see edgepool token list");
      await workspace().revokeToken(known.id);
      print(values.json, { revoked: known.id }, `revoked ${known.id}`);
    } else {
      throw new UsageError("say create, list or revoke");
    }
    return 0;
  },
};

async function createForE2b(name: string, values: Values): Promise<void> {
  const rights = rightsFrom({ scope: ["dispatch"], ...values });
  if (!rights.scopes.some((scope) => ["dispatch", "manage"].includes(scope)))
    throw new UsageError("--e2b needs the scope dispatch or manage, as no other can create sandboxes");
  if (values.run) throw new UsageError("--e2b does not work with --run, as each sandbox is a new run");
  const pool = workspace();
  const created = await pool.createToken({ name, ...rights, executionId: values.execution });
  const variables = e2bVariables(requiredVariable("EDGEPOOL_URL"), pool.id, created.token);
  const lines = Object.entries(variables).map(([name, value]) => `export ${name}=${shellQuoted(value)}`);
  note(`created ${created.id}`);
  print(values.json, { ...created, variables }, lines.join("\n"));
}
