// A standard output that cannot be written.

import assert from "node:assert/strict";
import { open } from "node:fs/promises";
import { devNull } from "node:os";
import { test } from "node:test";

import { byName, json, octets } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

const POOL = byName({ runs: json({ runs: [] }), r: json({ phase: "Ready" }), files: octets("content") });

test("a failed write is an error with its cause, also if it is the last", async (context) => {
  const { writingTo } = await commandLine(context, POOL);
  const readOnly = await open(devNull, "r");
  context.after(() => readOnly.close());
  for (const args of [["runs"], ["cp", "r:file", "-"]]) {
    const [code, errors] = await writingTo(readOnly.fd, args);
    assert.equal(code, 1, errors);
    assert.match(errors, /^edgepool: cannot write to standard output: EBADF/);
  }
});

test("a closed pipe ends a command silently, with 141", async (context) => {
  const { writingTo } = await commandLine(context, POOL);
  assert.deepEqual(await writingTo("closed", ["runs"]), [141, ""]);
});
