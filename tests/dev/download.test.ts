// The download of wasm-bindgen, from a server that has the layout of its releases.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";

import { Cleanup, ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";

const exec = promisify(execFile);
const cleanup = new Cleanup();
after(() => cleanup.run());

const cwd = await temporaryFolder(cleanup);
await mkdir(join(cwd, "release"));
await writeFile(join(cwd, "release/wasm-bindgen"), "#!/bin/sh\necho wasm-bindgen 9.0.1\n", { mode: 0o755 });
const { stdout: archive } = await exec("tar", ["-czf", "-", "release"], { cwd, encoding: "buffer" });
const releases = await listen(cleanup, (request, response) => {
  const exists = /^\/(9\.0\.[12])\/wasm-bindgen-\1-(x86_64|aarch64)-[a-z-]+\.tar\.gz$/.test(request.url ?? "");
  if (exists) response.end(archive);
  else response.writeHead(404).end();
});

/** Whether the version is then in the cache, so that it is not compiled. */
async function download(version: string): Promise<boolean> {
  const script = `set -euo pipefail; source scripts/lib/tools.sh
    download_wasm_bindgen $0; if is_cached wasm-bindgen-cli-$0; then echo cached; fi`;
  const env = { ...process.env, EDGEPOOL_CACHE: cwd, EDGEPOOL_WASM_BINDGEN_RELEASES: releases };
  return (await exec("bash", ["-c", script, version], { cwd: ROOT, env })).stdout === "cached\n";
}

test("a release is used if it runs, and one that is wrong or missing is left to be compiled", async () => {
  assert.deepEqual([await download("9.0.1"), await download("9.0.2"), await download("9.0.3")], [true, false, false]);
});
