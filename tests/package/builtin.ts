// The harness that comes in the package: the Worker's registry, `edgepool image`, and `connect` with a user's image.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Edgepool } from "#client";

import { loadImage, PYTHON_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { temporaryFolder } from "../../scripts/lib/dev/process.ts";
import type { Installed } from "./installed.ts";

const exec = promisify(execFile);
const crane = async (...args: string[]) => (await exec("crane", args)).stdout.trim();

/** The `e_machine` of an ELF header. */
const MACHINES = { amd64: 62, arm64: 183 };

export function testBuiltinHarness({ edgepool, env, namespace, cleanup }: Installed): void {
  const url = () => env.EDGEPOOL_URL ?? "";
  const repository = () => `${new URL(url()).host}/edgepool-harness`;

  async function fieldsOf(workspace: string) {
    const pool = new Edgepool({ url: url(), token: env.EDGEPOOL_TOKEN ?? "" }).workspace(workspace);
    const config = (await pool.getConnection()).connection?.config;
    return config?.kind === "kubernetes" ? config.kubernetes : undefined;
  }

  test("a registry client pulls the harness for each architecture, and cannot change it", async () => {
    const [tag = ""] = (await crane("ls", repository())).split("\n");
    const image = `${repository()}:${tag}`;
    assert.match(await crane("validate", "--remote", image), /^PASS/);
    const cwd = await temporaryFolder(cleanup);
    const isQuickBuild = process.env.EDGEPOOL_BUILD === "dev";
    for (const [architecture, machine] of Object.entries(MACHINES)) {
      if (isQuickBuild && architecture !== process.arch.replace("x64", "amd64")) continue;
      await crane("export", `--platform=linux/${architecture}`, image, join(cwd, "root.tar"));
      await exec("tar", ["-xf", "root.tar"], { cwd });
      assert.equal((await readFile(join(cwd, "edgepool-harness"))).readUInt16LE(18), machine);
    }
    await assert.rejects(crane("tag", image, "other"), /read-only/);
    await assert.rejects(crane("manifest", `${repository()}:builtin-0`), new RegExp(`has only .*${tag}`));
  });

  test("connect keeps an image's own harness", async () => {
    const keys = Object.keys((await fieldsOf("ci")) ?? {}).sort();
    assert.deepEqual(keys, ["apiServerUrl", "image", "label", "namespace", "recordCommands"]);
  });

  test("connect gives any other image the built-in one, and says what to do if nodes cannot pull it", async () => {
    const workspace = { EDGEPOOL_WORKSPACE: "python" };
    const connect = ["connect", "--image", PYTHON_IMAGE, "--namespace", namespace];
    // The node has a loopback address of its own, so it cannot reach this Worker.
    const refused = await edgepool(1, connect, workspace);
    assert.match(refused.stderr, /no harness answers in localhost\/python:dev/);
    assert.match(refused.stdout, /^FAIL +pod: the node cannot pull the built-in harness.*\n.*`edgepool image`/m);
    assert.equal(await fieldsOf("python"), undefined);

    const archive = join(await temporaryFolder(cleanup), "harness.tar");
    const name = (await edgepool(0, ["image", "--output", archive])).stdout;
    await loadImage(archive);
    const { stdout } = await edgepool(0, connect, workspace);
    assert.ok(stdout.includes(`harness: the built-in harness is ${name}`), stdout);
    assert.equal((await fieldsOf("python"))?.harnessImage, "builtin");
    assert.equal((await edgepool(0, ["run", "--", "python", "-c", "print(6 * 7)"], workspace)).stdout, "42\n");
  });
}
