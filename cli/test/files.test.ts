// The files that users name, as their editors and shells save them.

import assert from "node:assert/strict";
import { test } from "node:test";

import { json } from "../../clients/typescript/test/server.ts";
import { commandLine, CONNECTING } from "./program.ts";

const ENCODINGS = {
  "UTF-8 with a byte order mark": (text: string) => Buffer.from(`\ufeff${text}`),
  "UTF-16 from PowerShell": (text: string) => Buffer.from(`\ufeff${text}`, "utf16le"),
  "big-endian UTF-16": (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
};

const CONNECT = ["connect", "--image", "runner", "--kubeconfig", "kubeconfig"];

for (const [name, encode] of Object.entries(ENCODINGS)) {
  test(`connect reads ${name}`, async (context) => {
    const files = {
      kubeconfig: encode("contexts:\r\n- name: é\r\n"),
      "more.json": encode('{\r\n"label": "é"\r\n}\r\n'),
    };
    const { edgepool, seen } = await commandLine(context, CONNECTING, files);
    await edgepool(0, [...CONNECT, "--config", "more.json"], { EDGEPOOL_CLUSTER_TOKEN: "token" });
    assert.match(String(seen[1]?.body.kubeconfig), /"current-context":"é"/);
    const kubernetes = { label: "é", image: "runner", recordCommands: true };
    assert.deepEqual(seen.at(-1)?.body.config, { kind: "kubernetes", kubernetes });
  });
}

test("connect takes the config from the API's request body, and says that it ignores its secrets", async (context) => {
  const config = { kind: "kubernetes", kubernetes: { maxRuns: 3 } };
  const files = {
    kubeconfig: "contexts:\n- name: a\n",
    "body.json": JSON.stringify({ config, secrets: { apiToken: "hunter2" } }),
  };
  const { edgepool, seen } = await commandLine(context, CONNECTING, files);
  const printed = await edgepool(0, [...CONNECT, "--config", "body.json"], { EDGEPOOL_CLUSTER_TOKEN: "token" });
  assert.match(printed, /the secrets in --config were ignored/);
  assert.partialDeepStrictEqual(seen.at(-1)?.body, { config, secrets: { apiToken: "token" } });
  assert.doesNotMatch(JSON.stringify(seen), /hunter2/);
});

test("a file that cannot be read is named with the cause, and nothing is sent", async (context) => {
  const files = { "ansi.yaml": Buffer.from("a: é\n", "latin1"), "broken.json": '{\n"a": "hunter2",\n}' };
  const { edgepool, seen } = await commandLine(context, json({}), files);
  assert.match(await edgepool(1, ["apply", "-f", "ansi.yaml"]), /ansi.yaml is not UTF-8 text/);
  assert.match(await edgepool(1, ["apply", "-f", "none.yaml"]), /cannot read none.yaml: no such file/);
  assert.match(await edgepool(1, CONNECT), /there is no file kubeconfig/);
  const broken = await edgepool(2, [...CONNECT, "--config", "broken.json"]);
  assert.match(broken, /broken.json must hold one JSON object.*line 3/);
  assert.doesNotMatch(broken, /hunter2/);
  assert.deepEqual(seen, []);
});

test("apply says where each of several files starts, as a fault's line is counted over them all", async (context) => {
  const issues = [{ path: "yaml", message: "is not valid (line 5)" }];
  const refused = json({ error: { message: "refused", details: { reason: "invalid_input" }, issues } }, 400);
  const { edgepool, seen } = await commandLine(context, refused, { "a.yaml": "a: 1\nb: 2\n", "b.yaml": "c: [" });
  assert.match(await edgepool(1, ["apply", "-f", "a.yaml", "-f", "b.yaml"]), /b.yaml starts at line 5/);
  assert.equal(String(seen[0]?.body.yaml).split("\n")[5 - 1], "c: [");
});

test("a kubectl that cannot be started is named with the cause", async (context) => {
  const { edgepool } = await commandLine(context, json({}), { kubectl: "not executable" });
  assert.match(await edgepool(1, ["connect"]), /kubectl: .*EACCES/);
});
