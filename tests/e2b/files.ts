// Files and watches in one shared sandbox, and the same files through edgepool's own API.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { fails, type Pool } from "./deployment.ts";
import type { Sandbox, Sdk } from "./sdks.ts";

export function fileTests(sdk: Sdk, sandbox: Sandbox, { workspace }: Pool): void {
  const { files, commands } = sandbox;

  test("both APIs and the commands see the same files", async () => {
    const native = workspace.run(sandbox.sandboxId).files;
    const [name, html] = ["same/a b&é+%20.html", '<a href="/x">é</a>'];
    const { path, type } = await files.write(name, html);
    assert.deepEqual([path, type], [`/home/user/${name}`, "file"]);
    assert.deepEqual([await files.read(`~/${name}`), await native.readText(name)], [html, html]);
    await native.write("same/native", "from edgepool");
    assert.equal(await files.read("same/native"), "from edgepool");
    assert.equal((await commands.run("cat same/*")).stdout, `${html}from edgepool`);
  });

  test("bytes go up as a form, as a stream and gzipped, and come down", async () => {
    const bytes = randomBytes(5 << 20);
    const blob = new Blob([bytes]);
    await files.write("bytes/form", blob);
    await files.write("bytes/stream", blob.stream(), { useOctetStream: true });
    await files.write("bytes/gzip", blob, { gzip: true, useOctetStream: true });
    await commands.run("cd bytes && cmp form stream && cmp form gzip");
    assert.ok(bytes.equals(await files.read("bytes/form", { format: "bytes", gzip: true })));
    const stream = await files.read("bytes/stream", { format: "stream" });
    assert.ok(bytes.equals(await new Response(stream).bytes()));
    await files.write("bytes/empty", "");
    assert.equal(await files.read("bytes/empty"), "");
  });

  test("many files are written at once, listed, described, renamed and removed", async () => {
    const names = ["many/b/deep é.txt", 'many/a "quoted"', "/home/user/many/c"];
    await files.write(names.map((path) => ({ path, data: path })));
    assert.deepEqual(await Promise.all(names.map((path) => files.read(path))), names);
    await commands.run("ln -s c many/link");
    const list = async (depth: number) => (await files.list("many", { depth })).map((it) => it.name);
    assert.deepEqual(await list(1), ['a "quoted"', "b", "c", "link"]);
    assert.deepEqual(await list(2), ['a "quoted"', "b", "deep é.txt", "c", "link"]);

    const { type, size, mode, permissions, owner, group, modifiedTime } = await files.getInfo("many/c");
    assert.deepEqual([type, size, mode, permissions, owner, group], ["file", 17, 0o644, "-rw-r--r--", "user", "user"]);
    assert.equal(modifiedTime?.getTime(), (await workspace.run(sandbox.sandboxId).files.stat("many/c"))?.modifiedAt);
    assert.equal((await files.getInfo("many/link")).symlinkTarget, "/home/user/many/c");

    assert.deepEqual([await files.makeDir("many/new/dir"), await files.makeDir("many/new/dir")], [true, false]);
    assert.equal((await files.rename("many/b", "many/new/b")).path, "/home/user/many/new/b");
    assert.deepEqual([await files.exists("many/b"), await files.exists("many/new/b/deep é.txt")], [false, true]);
    await files.remove("many");
    assert.equal(await files.exists("many"), false);
  });

  test("a file keeps its metadata until it is written again", async () => {
    await files.write("tagged", "1", { metadata: { Author: "Ann" } });
    assert.deepEqual((await files.getInfo("tagged")).metadata, { author: "Ann" });
    await files.write("tagged", "2");
    assert.equal((await files.getInfo("tagged")).metadata, undefined);
  });

  test("failures have the SDK's own types", async () => {
    await fails(files.read("missing"), sdk.FileNotFoundError, /\/home\/user\/missing/);
    await fails(files.getInfo("missing"), sdk.FileNotFoundError);
    await fails(files.list("missing"), sdk.FileNotFoundError);
    await fails(files.rename("missing", "other"), sdk.FileNotFoundError);
    await fails(
      files.watchDir("missing", () => undefined),
      sdk.FileNotFoundError,
    );
    await fails(files.read("/tmp"), sdk.InvalidArgumentError);
    await fails(files.list("/etc/passwd"), sdk.InvalidArgumentError);
    await fails(files.read("/etc/passwd", { user: "mallory" }), sdk.AuthenticationError);
    await fails(files.write("/etc/mine", "x"), sdk.SandboxError, /permission denied/i);
  });

  test("a watch reports changes, also in folders that are made later", async () => {
    await files.makeDir("watched");
    const seen: string[] = [];
    const watch = await files.watchDir(
      "watched",
      ({ type, name, entry }) => void seen.push(`${type} ${name} ${entry?.type ?? ""}`.trim()),
      { recursive: true, includeEntry: true },
    );
    await files.write("watched/sub/file", "1");
    await until("the write", () => seen.includes("write sub/file file"));
    assert.equal(seen[0], "create sub dir");
    await commands.run("rm watched/sub/file");
    await until("the removal", () => seen.includes("remove sub/file"));
    await watch.stop();
  });

  test("a signed URL fails with the reason", async () => {
    for (const [method, url] of [
      ["GET", await sandbox.downloadUrl("same/native")],
      ["POST", await sandbox.uploadUrl("same/native")],
    ] as const) {
      assert.equal(new URL(url).origin, new URL(process.env.E2B_SANDBOX_URL ?? "").origin);
      const answer = await fetch(url, { method });
      assert.equal(answer.status, 501);
      assert.match(((await answer.json()) as { message: string }).message, /signed/i);
    }
  });
}
