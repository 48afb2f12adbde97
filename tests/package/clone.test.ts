// What a newcomer does with a fresh clone of the last commit.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { Cleanup, ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";
import { checkInstallFromGit } from "./git.ts";

const exec = promisify(execFile);
const env = { ...process.env, EDGEPOOL_BUILD: undefined, CARGO_TARGET_DIR: undefined };

test("a fresh clone runs a job with scripts/dev --once", { timeout: 1_200_000 }, async (context) => {
  const cleanup = new Cleanup();
  context.after(() => cleanup.run());
  const cwd = await temporaryFolder(cleanup);
  await exec("git", ["clone", "--quiet", "--depth=1", pathToFileURL(ROOT).href, cwd]);
  assert.match((await exec("scripts/dev", ["--once"], { cwd, env })).stdout, /^Hello from cf-run-/m);
});

test("an install from git builds the tarball's files, byte for byte", { timeout: 2_400_000 }, async (context) => {
  const cleanup = new Cleanup();
  context.after(() => cleanup.run());
  await exec("scripts/package", { cwd: ROOT, env: { ...process.env, EDGEPOOL_BUILD: undefined } });
  await checkInstallFromGit(cleanup, ROOT, env);
});
