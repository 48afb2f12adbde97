// `token create --e2b`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { json, serve } from "../../clients/typescript/test/server.ts";

const MAIN = join(import.meta.dirname, "../src/main.ts");

test("a shell's eval of --e2b sets each variable, and runs nothing", async (context) => {
  const token = "a'b $(exit 1) `c`";
  const { url, seen } = await serve(context, json({ id: "tok_1", token }));
  const env = { EDGEPOOL_URL: `${url}/`, EDGEPOOL_TOKEN: "token", EDGEPOOL_WORKSPACE: "ci" };
  const script = 'eval "$("$@")" && "$1" --print "JSON.stringify(process.env)"';
  const command = [process.execPath, MAIN, "token", "create", "--e2b", "--max-runs=3"];
  const { stdout, stderr } = await promisify(execFile)("/bin/sh", ["-ec", script, "sh", ...command], { env });
  assert.partialDeepStrictEqual(JSON.parse(stdout), { E2B_API_KEY: token, E2B_API_URL: `${url}/workspaces/ci/e2b` });
  assert.equal(stderr, "created tok_1\n");
  assert.deepEqual(seen[0]?.body, { name: "e2b", scopes: ["dispatch"], maxRuns: 3 });
});
