// What `connect` keeps of an existing connection.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { byName, json } from "../../clients/typescript/test/server.ts";
import { plan, type Sources } from "../src/connection/plan.ts";
import { commandLine } from "./program.ts";

const HERE = { label: "prod", apiServerUrl: "https://a.invalid", namespace: "ci" };
const ELSEWHERE = { label: "other", apiServerUrl: "https://b.invalid", namespace: "runners" };
const SETTINGS = { image: "i", maxRuns: 5, labels: { a: "1", b: "2" } };

function planned(imported: object, more: Partial<Sources> = {}) {
  return plan({
    stored: { kind: "aks", fields: { ...HERE, ...SETTINGS, tenantId: "t" } },
    imported: { kind: "kubernetes", fields: { ...imported } },
    ...{ given: { kind: undefined, fields: {} }, namesContext: false, hasClusterToken: false },
    ...more,
  });
}

test("the same cluster keeps its server, namespace, label and kind", () => {
  for (const [imported, remarks] of [
    [{ ...ELSEWHERE, label: "prod" }, 1],
    [{ ...ELSEWHERE, apiServerUrl: HERE.apiServerUrl }, 0],
  ] as const) {
    const result = planned(imported);
    assert.deepEqual([result.kind, result.fields], ["aks", { ...HERE, ...SETTINGS, tenantId: "t" }]);
    assert.equal(result.remarks.length, remarks);
  }
});

test("another cluster takes those from the kubeconfig, and keeps the other settings", () => {
  assert.deepEqual(planned(ELSEWHERE), { kind: "kubernetes", fields: { ...ELSEWHERE, ...SETTINGS }, remarks: [] });
  const sameServer = { ...ELSEWHERE, apiServerUrl: HERE.apiServerUrl };
  assert.deepEqual(planned(sameServer, { namesContext: true }).fields, { ...sameServer, ...SETTINGS });
  const manifest = { kind: "manifest", fields: { label: "other", baseUrl: "x", maxRuns: 3 } };
  assert.deepEqual(planned(ELSEWHERE, { stored: manifest }).fields, { ...ELSEWHERE, maxRuns: 3 });
});

test("what is given is a merge patch, and a new kind drops the old one's fields", () => {
  const given = { kind: "kubernetes", fields: { maxRuns: null, labels: { a: null, c: "3" } } };
  assert.deepEqual(planned(HERE, { given }).fields, { ...HERE, image: "i", labels: { b: "2", c: "3" } });
});

test("only a new connection gets recordCommands, unless it is told otherwise", () => {
  assert.equal(planned(HERE, { stored: undefined }).fields.recordCommands, true);
  const given = { kind: undefined, fields: { recordCommands: false } };
  assert.equal(planned(HERE, { stored: undefined, given }).fields.recordCommands, false);
});

async function connected(context: TestContext, kind: string, secretKeys: string[], files = {}) {
  const stored = { etag: '"3"', secretKeys, config: { kind, [kind]: { ...HERE, ...SETTINGS } } };
  const notices = [{ message: "small quota" }];
  const worker = byName({
    import: json({ config: { kind: "kubernetes", kubernetes: HERE }, problems: [] }),
    test: json({ ok: true, message: "fine", checks: [], notices, notTried: [{ name: "image", message: "no pod" }] }),
    connection: (response, request) => {
      const written = { ...stored, config: request.body.config, notices, baseUrl: "there" };
      json(request.method === "GET" ? { connection: stored } : written)(response, request);
    },
  });
  const { edgepool, seen } = await commandLine(context, worker, { kubeconfig: "contexts: [{name: a}]", ...files });
  const connect = (code: number, args: string[], variables = {}) =>
    edgepool(code, ["connect", "--no-probe", ...args], { KUBECONFIG: "kubeconfig", ...variables });
  return { connect, seen };
}

test("it needs no image and no secret again, writes with If-Match, and says each thing once", async (context) => {
  const whole = JSON.stringify({ kind: "kubernetes", kubernetes: { maxRuns: 6 } });
  const { connect, seen } = await connected(context, "kubernetes", ["apiToken"], { whole });
  const output = await connect(0, ["--config=whole"]);
  assert.equal(output, "fine\nskip  image: no pod\n\nmaxRuns: 5 -> 6\nnote: small quota\nconnected ci to there\n");
  const { headers, body } = seen.at(-1) ?? assert.fail();
  assert.deepEqual([headers["if-match"], body.secrets, body.keepSecrets], ['"3"', {}, true]);
  assert.match(await connect(0, [], { EDGEPOOL_CLUSTER_TOKEN: "new" }), /secret apiToken: replaced/);
  assert.match(await connect(1, ["--server=https://b.invalid"]), /set EDGEPOOL_CLUSTER_TOKEN/);
});

test("a cloud's stored secrets are replaced only with --kind, and only together", async (context) => {
  const files = { tenant: '{"tenantId": "t"}' };
  const { connect, seen } = await connected(context, "aks", ["azureClientId", "azureClientSecret"], files);
  await connect(0, ["--config=tenant"], { AZURE_CLIENT_ID: "id", AZURE_CLIENT_SECRET: "hunter2" });
  await connect(0, ["--config=tenant", "--kind=aks"]);
  assert.doesNotMatch(JSON.stringify(seen.map(({ body }) => body)), /azureClient/);
  assert.match(await connect(2, ["--config=tenant", "--kind=aks"], { AZURE_CLIENT_ID: "id" }), /SECRET is required/);
});
