// The built Worker signs in to stand-ins for Google and Entra. They answer all of its requests, so none leaves.

import assert from "node:assert/strict";
import { createPublicKey, verify } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { Edgepool } from "#client";
import { convertV4MiniflareOptions, Miniflare, Response, type Request } from "miniflare";

import { builtWorker } from "../../scripts/lib/dev/miniflare.ts";
import { ROOT } from "../../scripts/lib/dev/process.ts";
import { newSecrets } from "../../scripts/lib/dev/worker.ts";

const GOOGLE = "https://oauth2.googleapis.com/token";
const ENTRA = "https://login.microsoftonline.com/tenant/oauth2/v2.0/token";
const CLUSTER = { label: "a", apiServerUrl: "https://cluster.invalid", namespace: "runners", image: "runner" };
const KEY_FILE = await readFile(join(ROOT, "tests/fixtures/google/key.json"), "utf8");
const ACCOUNT = JSON.parse(KEY_FILE) as { private_key: string; client_email: string };
const CLIENT = { azureClientId: "application-1", azureClientSecret: "a+b&c=d~e" };

function googleAccepts(form: URLSearchParams): boolean {
  const [header = "", payload = "", signature = ""] = form.get("assertion")?.split(".") ?? [];
  const claims = JSON.parse(Buffer.from(payload, "base64url").toString()) as Record<string, unknown>;
  const key = createPublicKey(ACCOUNT.private_key);
  return (
    form.get("grant_type") === "urn:ietf:params:oauth:grant-type:jwt-bearer" &&
    verify("sha256", Buffer.from(`${header}.${payload}`), key, Buffer.from(signature, "base64url")) &&
    claims.iss === ACCOUNT.client_email &&
    claims.aud === GOOGLE &&
    Math.abs(Number(claims.iat) - Date.now() / 1000) < 60
  );
}

function entraAccepts(form: URLSearchParams): boolean {
  return (
    form.get("grant_type") === "client_credentials" &&
    form.get("scope") === "6dae42f8-4368-4678-94ff-3960e28e3630/.default" &&
    form.get("client_id") === CLIENT.azureClientId &&
    form.get("client_secret") === CLIENT.azureClientSecret
  );
}

test("gke and aks pass the connection test with one token each", { timeout: 120_000 }, async (context) => {
  const asked: string[] = [];
  async function outboundService(request: Request): Promise<Response> {
    const accepts = { [GOOGLE]: googleAccepts, [ENTRA]: entraAccepts }[request.url];
    const body = await request.text();
    if (accepts) {
      asked.push(request.url);
      return accepts(new URLSearchParams(body))
        ? Response.json({ access_token: "issued", expires_in: 3599 })
        : Response.json({ error: "invalid_client" }, { status: 401 });
    }
    if (request.headers.get("authorization") !== "Bearer issued")
      return Response.json({ kind: "Status", code: 401, message: "Unauthorized" }, { status: 401 });
    if (request.url.includes("dryRun")) return new Response(body, { status: 201 });
    return Response.json({ gitVersion: "v1.34.0", status: { allowed: true } });
  }
  const secrets = newSecrets();
  const worker = new Miniflare(
    convertV4MiniflareOptions({
      ...builtWorker(),
      bindings: secrets,
      outboundService,
      handleStructuredLogs: () => undefined,
    }),
  );
  context.after(() => worker.dispose());
  const workspace = new Edgepool({ url: (await worker.ready).origin, token: secrets.ADMIN_TOKEN }).workspace("main");
  await workspace.create();

  const aks = { kind: "aks", aks: { ...CLUSTER, tenantId: "tenant" } } as const;
  for (const connection of [
    { config: { kind: "gke", gke: CLUSTER } as const, secrets: { googleServiceAccountKey: KEY_FILE } },
    { config: aks, secrets: CLIENT },
  ]) {
    const { ok, message } = await workspace.testConnection(connection);
    assert.ok(ok, message);
  }
  assert.deepEqual(asked, [GOOGLE, ENTRA]);

  const refused = await workspace.testConnection({ config: aks, secrets: { ...CLIENT, azureClientSecret: "wrong" } });
  assert.match(refused.message, /Microsoft Entra gave no token, and answered 401: invalid_client/);
});
