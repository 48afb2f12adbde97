// Which credentials `connect` sends for a GKE or an AKS context.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { byName, json } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

const KEY = '{"type": "service_account", "private_key": "hunter2"}';
const FILES = { kubeconfig: "contexts: [{name: a}]", "key.json": KEY, "person.json": '{"type": "authorized_user"}' };
const GOOGLE = { GOOGLE_APPLICATION_CREDENTIALS: "key.json" };
const AZURE = { AZURE_CLIENT_ID: "id", AZURE_CLIENT_SECRET: "hunter2" };

/** The Worker's import answers with this kind and these fields. */
async function importing(context: TestContext, kind: string, fields: object = {}) {
  const worker = byName({
    ci: json({}),
    import: json({ config: { kind, [kind]: fields }, problems: [] }),
    test: json({ ok: true, checks: [] }),
    connection: json({ baseUrl: "anywhere" }),
  });
  const { edgepool, seen } = await commandLine(context, worker, FILES);
  return {
    connect: (code: number, args: string[], variables: object) =>
      edgepool(code, ["connect", "--image=i", ...args], { KUBECONFIG: "kubeconfig", ...variables }),
    registered: () => seen.findLast(({ path }) => path.endsWith("/connection"))?.body,
    sent: () => JSON.stringify(seen.map(({ body }) => body)),
  };
}

test("--kind gke sends the key file", async (context) => {
  const { connect, registered } = await importing(context, "gke");
  await connect(0, ["--kind=gke"], GOOGLE);
  assert.deepEqual(registered(), {
    config: { kind: "gke", gke: { image: "i", recordCommands: true } },
    secrets: { googleServiceAccountKey: KEY },
  });
});

test("--kind aks takes the context's tenant, or else the variable's", async (context) => {
  for (const [fields, tenantId] of [
    [{ tenantId: "of-the-file" }, "of-the-file"],
    [{}, "of-the-variable"],
  ] as const) {
    const { connect, registered } = await importing(context, "aks", fields);
    await connect(0, ["--kind=aks"], { ...AZURE, AZURE_TENANT_ID: "of-the-variable" });
    assert.deepEqual(registered(), {
      config: { kind: "aks", aks: { image: "i", recordCommands: true, tenantId } },
      secrets: { azureClientId: "id", azureClientSecret: "hunter2" },
    });
  }
});

test("without --kind, a cloud's credentials stay on this machine", async (context) => {
  for (const [kind, fields] of Object.entries({ gke: {}, aks: { tenantId: "a" } })) {
    const { connect, registered, sent } = await importing(context, kind, fields);
    assert.match(await connect(1, [], { ...GOOGLE, ...AZURE }), new RegExp(`add --kind ${kind}`));
    await connect(0, [], { ...GOOGLE, ...AZURE, EDGEPOOL_CLUSTER_TOKEN: "token" });
    assert.deepEqual(registered(), {
      config: { kind: "kubernetes", kubernetes: { image: "i", recordCommands: true } },
      secrets: { apiToken: "token" },
    });
    assert.doesNotMatch(sent(), /hunter2/);
  }
});

test("missing or wrong credentials are named, and neither quoted nor sent", async (context) => {
  const { connect, sent } = await importing(context, "gke");
  for (const [args, variables, words] of [
    [["--kind=gcp"], {}, /one of: kubernetes, eks, gke, aks/],
    [["--kind=gke", "--setup"], GOOGLE, /--setup makes a ServiceAccount's token/],
    [["--kind=gke"], {}, /GOOGLE_APPLICATION_CREDENTIALS is required/],
    [["--kind=gke"], { GOOGLE_APPLICATION_CREDENTIALS: KEY }, /must be the path/],
    [["--kind=gke"], { GOOGLE_APPLICATION_CREDENTIALS: "person.json" }, /not a service account's/],
    [["--kind=aks"], AZURE, /AZURE_TENANT_ID is required/],
    [["--kind=aks"], { AZURE_TENANT_ID: "a" }, /AZURE_CLIENT_ID is required/],
  ] as const) {
    const output = await connect(2, [...args], variables);
    assert.match(output, words);
    assert.doesNotMatch(output + sent(), /hunter2|authorized_user/);
  }
});
