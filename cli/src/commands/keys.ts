import type { Edgepool } from "#client";

import { FLAG, parse, type Command } from "../command.ts";
import { deployment, variable } from "../environment.ts";
import { note, print, table } from "../output.ts";
import { addKey, keyId, newKey, readKeys, SECRETS_FILE, splitKeys, UPLOAD } from "../secrets-file.ts";

export const keys: Command = {
  summary: "Reseal every workspace under the first key of SECRETS_KEY, and say whether the others can go",
  help: `[--rotate]

  --rotate  only put a new key first in ${SECRETS_FILE}, for you to upload

It needs the admin token, and exits with 1 until the Worker and every workspace use the first key, and no other.
That key is the first of the variable SECRETS_KEY, or else of ${SECRETS_FILE}, or else the Worker's own.`,

  async run(args) {
    const { values } = parse(args, { rotate: FLAG });
    const edgepool = deployment();
    // This comes first, as it fails for a wrong token. The Worker's health would only leave out the key.
    const workspaces = await wakeAll(edgepool);
    const { secretsKeyId: live } = await edgepool.health();
    if (!live) throw new Error("the Worker does not name its key: set SECRETS_KEY there, or deploy this release");
    const saved = (await readKeys()).map(keyId);
    if (values.rotate) return rotate(live, saved, values.json);

    const isSaved = saved.includes(live);
    if (saved.length > 0 && !isSaved) note(`warning: ${SECRETS_FILE} lacks the Worker's key, so never upload it`);
    const [given] = splitKeys(variable("SECRETS_KEY")).map(keyId);
    const expected = given ?? (isSaved ? saved[0] : undefined) ?? live;
    const obstacle = obstacleOf(expected, live, workspaces);
    const rows = workspaces.map(({ id, keyId, sealedWithOtherKeys }) => [id, keyId, String(sealedWithOtherKeys)]);
    const verdict = obstacle ? `Keep the other keys, ${obstacle}` : "Only the first key is needed.";
    const text = `${table([["WORKSPACE", "KEY", "UNDER OTHER KEYS"], ...rows])}\n${verdict}`;
    print(values.json, { ok: !obstacle, expectedKeyId: expected, workspaces }, text);
    return obstacle ? 1 : 0;
  },
};

type Workspaces = Awaited<ReturnType<typeof wakeAll>>;

/** A workspace reseals its secrets as it wakes. */
async function wakeAll(edgepool: Edgepool) {
  const workspaces = [];
  let cursor: string | undefined;
  do {
    const page = await edgepool.listWorkspaces({ cursor });
    for (const { id } of page.workspaces) {
      const { id: keyId, sealedWithOtherKeys } = (await edgepool.workspace(id).stats()).secretsKey;
      workspaces.push({ id, keyId, sealedWithOtherKeys });
    }
    cursor = page.nextCursor;
  } while (cursor);
  return workspaces;
}

function obstacleOf(expected: string, live: string, workspaces: Workspaces): string | undefined {
  if (live !== expected) {
    return `as the Worker's first key is ${live}, not ${expected}. If you have uploaded the new one, try again.`;
  }
  // A running Durable Object keeps the Worker's earlier secrets for a few minutes.
  if (workspaces.some(({ keyId }) => keyId !== expected)) {
    return `as not every workspace has the key ${expected} yet. Try again in five minutes.`;
  }
  const isResealed = workspaces.every(({ sealedWithOtherKeys }) => sealedWithOtherKeys === 0);
  return isResealed ? undefined : "and put back any that was removed.";
}

async function rotate(live: string, saved: string[], json: boolean | undefined): Promise<number> {
  if (!saved.includes(live)) {
    throw new Error(`${SECRETS_FILE} in this folder must hold the Worker's key, ${live}, or an upload would lose it`);
  }
  const key = newKey();
  await addKey(key);
  const text = `Put the key ${keyId(key)} first in ${SECRETS_FILE}. Keep a copy of the file, and then run:`;
  print(json, { keyId: keyId(key) }, `${text}\n\n  ${UPLOAD}\n  npx edgepool keys`);
  return 0;
}
