import { parse, type Command } from "../command.ts";
import { deployment } from "../environment.ts";
import { print, table } from "../output.ts";

export const keys: Command = {
  summary: "Reseal every workspace under the first key of SECRETS_KEY, and say whether the others can go",
  help: `

It needs the admin token, and exits with 1 while anything is sealed with another key.`,

  async run(args) {
    const { values } = parse(args, {});
    const edgepool = deployment();
    const workspaces = [];
    let cursor: string | undefined;
    do {
      const page = await edgepool.listWorkspaces({ cursor });
      // A workspace reseals its secrets as it wakes.
      for (const { id } of page.workspaces) {
        const { id: keyId, sealedWithOtherKeys } = (await edgepool.workspace(id).stats()).secretsKey;
        workspaces.push({ id, keyId, sealedWithOtherKeys });
      }
      cursor = page.nextCursor;
    } while (cursor);

    // While a deploy is spreading, some workspaces still seal with the old key.
    const isOneKey = new Set(workspaces.map(({ keyId }) => keyId)).size <= 1;
    const ok = isOneKey && workspaces.every(({ sealedWithOtherKeys }) => sealedWithOtherKeys === 0);
    const rows = workspaces.map(({ id, keyId, sealedWithOtherKeys }) => [id, keyId, String(sealedWithOtherKeys)]);
    const verdict = ok ? "Only the first key is needed." : "Keep the other keys, and put back any that was removed.";
    print(values.json, { ok, workspaces }, `${table([["WORKSPACE", "KEY", "UNDER OTHER KEYS"], ...rows])}\n${verdict}`);
    return ok ? 0 : 1;
  },
};
