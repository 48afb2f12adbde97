// `config`: its paths and values, and what becomes of an edit or a secret.

import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { test, type TestContext } from "node:test";

import { json, refusal, type Step } from "../../clients/typescript/test/server.ts";
import { keyAndValue } from "../src/command.ts";
import { patchOf } from "../src/connection/paths.ts";
import { commandLine } from "./program.ts";

const FIELDS = { image: "i", maxRuns: 10, binding: "B", args: ["a"], labels: { "a.b/c": "1" } };
const view = (kubernetes: object, more = {}) => {
  const config = { kind: "kubernetes", kubernetes };
  return { kind: "kubernetes", etag: '"7"', secretKeys: ["apiToken"], config, ...more };
};
const patch = (...pairs: string[]) =>
  patchOf(
    pairs.map((pair) => keyAndValue(pair, "set")),
    { kind: "kubernetes", fields: FIELDS },
  );

async function connected(context: TestContext, write: Step, files = {}) {
  const read = json({ connection: view(FIELDS) });
  return commandLine(
    context,
    (response, request) => (request.method === "GET" ? read : write)(response, request),
    files,
  );
}

test("a path may have a prefix and dotted keys, and a value is JSON unless text is meant", () => {
  for (const [pairs, expected] of [
    [["maxRuns=5", "config.access=true", "kubernetes.image=a=b"], { maxRuns: 5, access: true, image: "a=b" }],
    [['config.kubernetes.args=["x"]', "maxRuns=null", "label=null"], { args: ["x"], maxRuns: null, label: null }],
    [["nodeSelector.k8s.io/gpu=true", "nodeSelector.v=1.10"], { nodeSelector: { "k8s.io/gpu": "true", v: "1.10" } }],
    [['annotations.a.b={"c":1}', 'labels.x="null"'], { annotations: { "a.b": '{"c":1}' }, labels: { x: "null" } }],
    [["resources.limits.nvidia.com/gpu=1"], { resources: { limits: { "nvidia.com/gpu": "1" } } }],
    [["namespace=2024", "binding=7", 'labels={"a":"b"}'], { namespace: "2024", binding: "7", labels: { a: "b" } }],
    [["storage.size=1000000", "storage.maxPausedRuns=5"], { storage: { size: "1000000", maxPausedRuns: 5 } }],
    [["__proto__.a=1"], JSON.parse('{"__proto__": {"a": 1}}') as object],
  ] as const) {
    assert.deepEqual(patch(...pairs), expected);
  }
});

test("a change that a merge patch would get wrong is refused", () => {
  assert.throws(() => patch("args.0=b"), /inside a list/);
  assert.throws(() => patch("warmPool[0].count=1"), /inside a list/);
  assert.throws(() => patch("labels=null", "labels.a=b"), /overlaps/);
  assert.throws(() => patch("args=[a]"), /not valid JSON/);
  assert.throws(() => patch("kind=eks"), /changes the kind/);
  assert.throws(() => patch("a..b=1"), /a dot between/);
});

test("get prints text bare, and the rest as JSON", async (context) => {
  const { edgepool } = await connected(context, json({}));
  assert.deepEqual(JSON.parse(await edgepool(0, ["config", "get"])), view(FIELDS).config);
  assert.equal(await edgepool(0, ["config", "get", "labels.a.b/c"]), "1\n");
  assert.equal(await edgepool(0, ["config", "--json", "get", "kind"]), '"kubernetes"\n');
  assert.match(await edgepool(1, ["config", "get", "toString"]), /toString is not set/);
});

test("set prints the difference and the notices", async (context) => {
  const after = view({ ...FIELDS, maxRuns: 50, labels: undefined }, { notices: [{ message: "small quota" }] });
  const { edgepool, seen } = await connected(context, json(after));
  const output = await edgepool(0, ["config", "set", "maxRuns=50", "labels=null", "--test"]);
  assert.equal(output, 'maxRuns: 10 -> 50\nlabels.a.b/c: "1" -> (not set)\nnote: small quota\n');
  const body = { config: { kubernetes: { maxRuns: 50, labels: null } } };
  assert.partialDeepStrictEqual(seen.at(-1), { method: "PATCH", query: { test: "true" }, body });
});

test("a notice about an address is printed only for a change that concerns it", async (context) => {
  const notices = [
    { code: "unreachable_from_edge", message: "the apiserver is local" },
    { code: "registry_on_localhost", message: "the registry is local" },
    { code: "unknown_key", message: "a key was ignored" },
  ];
  for (const [field, value, expected] of [
    ["maxRuns", 5, ["a key was ignored"]],
    ["binding", undefined, ["the apiserver is local", "a key was ignored"]],
    ["harnessImage", "builtin", ["the registry is local", "a key was ignored"]],
  ] as const) {
    const { edgepool } = await connected(context, json(view({ ...FIELDS, [field]: value }, { notices })));
    const output = await edgepool(0, ["config", "set", `${field}=${value ?? "null"}`]);
    assert.deepEqual(output.match(/(?<=^note: ).*/gm), expected);
  }
});

test("an edit is written with If-Match, and kept if it is not written", async (context) => {
  let answer = json(view({ ...FIELDS, maxRuns: 11 }));
  const script = `const [, , to, code, file] = process.argv, fs = require("node:fs");
    fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace("10", to));
    process.exitCode = Number(code);`;
  const { edgepool, seen, cwd } = await connected(context, (...all) => answer(...all), { "editor.cjs": script });
  const edit = (code: number, to: string, editorCode = 0) =>
    edgepool(code, ["config", "edit"], { VISUAL: `"${process.execPath}" editor.cjs ${to} ${editorCode}`, TMPDIR: cwd });
  const keptBy = (output: string) => readFile(/kept in (.*)/.exec(output)?.[1] ?? assert.fail(output), "utf8");

  assert.equal(await edit(0, "10"), "nothing changed\n");
  assert.equal(seen.length, 1);
  assert.equal(await edit(0, "11"), "maxRuns: 10 -> 11\n");
  assert.partialDeepStrictEqual(seen.at(-1), { headers: { "if-match": '"7"' }, body: { keepSecrets: true } });
  assert.deepEqual(await readdir(cwd), ["editor.cjs"]);

  answer = refusal(412, "precondition_failed");
  assert.match(await keptBy(await edit(1, "12")), /"maxRuns": 12/);
  assert.match(await keptBy(await edit(2, "twelve")), /twelve/);
  assert.match(await keptBy(await edit(1, "13", 1)), /13/);
});

test("a secret comes from standard input, and is tested unless that is declined", async (context) => {
  const { edgepool, seen } = await connected(context, json(view(FIELDS)));
  assert.equal(await edgepool(0, ["config", "secret", "apiToken"], {}, "a\nb\r\n"), "secret apiToken: replaced\n");
  assert.partialDeepStrictEqual(seen.at(-1), { query: { test: "true" }, body: { secrets: { apiToken: "a\nb" } } });
  await edgepool(0, ["config", "secret", "id,key", "--add", "--no-test"], {}, "a\nb\n");
  assert.deepEqual([seen.at(-1)?.query, seen.at(-1)?.body], [{}, { secrets: { id: "a", key: "b" } }]);

  seen.length = 0;
  assert.match(await edgepool(2, ["config", "secret", "apitoken"], {}, "a"), /are apiToken; give --add/);
  assert.match(await edgepool(2, ["config", "secret", "apiToken"], {}, "\n"), /must hold the value/);
  for (const args of [["apiToken", "hunter2"], ["apiToken=hunter2"]]) {
    assert.doesNotMatch(await edgepool(2, ["config", "secret", ...args], {}, "a"), /hunter2/);
  }
  assert.ok(seen.every(({ method }) => method === "GET"));
});
