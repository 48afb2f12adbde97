import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { ROOT, temporaryFolder, type Cleanup } from "../../scripts/lib/dev/process.ts";

const exec = promisify(execFile);

/** An install from this repository must give a working command, and the files of the package that was last built. */
export async function checkInstallFromGit(cleanup: Cleanup, repository: string, env = process.env): Promise<void> {
  const cwd = await temporaryFolder(cleanup);
  await writeFile(join(cwd, "package.json"), "{}");
  await exec("npm", ["install", "--prefer-offline", `git+${pathToFileURL(repository).href}`], { cwd, env });
  const diff = spawnSync("diff", ["-rq", join(ROOT, "dist/package"), join(cwd, "node_modules/edgepool")]);
  assert.equal(diff.status, 0, diff.output.join(""));
  assert.match((await exec(join(cwd, "node_modules/.bin/edgepool"), ["init"], { cwd })).stdout, /wrote wrangler.toml/);
}
