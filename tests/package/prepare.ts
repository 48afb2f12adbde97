// How npm installs the repository from git. The build is a copy of the tarball here; the suite `clone` runs the real one.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";
import { checkInstallFromGit } from "./git.ts";
import type { Installed } from "./installed.ts";

const exec = promisify(execFile);

export function testPrepare({ cleanup }: Installed): void {
  test("an install from git gives the tarball's files, and one in a checkout changes nothing", async () => {
    const cwd = await temporaryFolder(cleanup);
    for (const path of [".gitignore", "scripts/lib/prepare.sh"]) await cp(join(ROOT, path), join(cwd, path));
    const manifest = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8")) as object;
    await writeFile(join(cwd, "package.json"), JSON.stringify({ ...manifest, devDependencies: {}, overrides: {} }));
    const build = `#!/bin/sh\nnpm install >&2 && mkdir dist && cp '${ROOT}'/dist/*.tgz dist && echo "$PWD"/dist/*.tgz\n`;
    await writeFile(join(cwd, "scripts/package"), build, { mode: 0o755 });
    const commit = "git init && git add . && git -c user.name=test -c user.email=test@example.com commit -m test";
    await exec("sh", ["-c", commit], { cwd });

    await checkInstallFromGit(cleanup, cwd);

    await exec("npm", ["install", "--no-package-lock"], { cwd });
    assert.deepEqual((await readdir(cwd)).sort(), [".git", ".gitignore", "package.json", "scripts"]);
  });
}
