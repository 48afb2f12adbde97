import assert from "node:assert/strict";
import { before, test } from "node:test";

import type { CreatedToken, ErrorBody } from "#client";
import { SignJWT, UnsecuredJWT } from "jose";

import type { Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { deploy, type Deployment } from "./deployment.ts";
import { newKey, startIssuer, type Key } from "./issuer.ts";

export function oidcTests(cleanup: Cleanup, namespace: Namespace): void {
  let deployment: Deployment;
  before(async () => {
    deployment = await deploy(cleanup, namespace);
  });

  /** A workspace that trusts an issuer of its own. */
  async function trusting(id: string, keys: Key[]) {
    const [workspace, issuer] = [await deployment.create(id), await startIssuer(cleanup, keys)];
    const trust = await workspace.createTrust({ ...issuer.trust, scopes: ["read"] });
    const exchange = async (body: { jwt?: string }, headers = {}) => {
      const response = await fetch(`${deployment.runtime.url}/workspaces/${id}/tokens/exchange`, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body: JSON.stringify(body),
      });
      return { status: response.status, ...((await response.json()) as Partial<CreatedToken & { error: ErrorBody }>) };
    };
    return { workspace, issuer, trust, exchange };
  }

  test("RS256, ES256 and EdDSA each buy a token with the trust's rights, which ends with the trust", async () => {
    const keys = [newKey("RS256"), newKey("ES256"), newKey("EdDSA")];
    const { workspace, issuer, trust, exchange } = await trusting("algorithms", keys);
    const holders = [];
    for (const key of keys) {
      const answer = await exchange({ jwt: await issuer.sign(key) });
      assert.partialDeepStrictEqual(answer, { status: 201, name: "ada@example.com", scopes: ["read"] });
      const holder = deployment.open("algorithms", answer.token ?? "");
      assert.deepEqual((await holder.listRuns()).runs, []);
      await assert.rejects(holder.listTokens(), { status: 403 });
      holders.push(holder);
    }
    await workspace.deleteTrust(trust.id);
    for (const holder of holders) await assert.rejects(holder.listRuns(), { status: 401 });
  });

  test("a JWT that does not fit is refused with the reason", async () => {
    const key = newKey("RS256");
    const { workspace, issuer, exchange } = await trusting("refusals", [key]);
    const now = Math.floor(Date.now() / 1000);
    const publicPem = Buffer.from(key.publicKey.export({ type: "spki", format: "pem" }));
    const withPublicKey = new SignJWT(issuer.claims()).setProtectedHeader({ alg: "HS256", kid: key.kid });
    const cases: [string, RegExp][] = [
      [await issuer.sign(key, { aud: "another" }), /its aud is another/],
      [await issuer.sign(key, { iss: `${issuer.url}/another` }), /no trust for its issuer/],
      [await issuer.sign(key, { email: "eve@example.org" }), /its email is eve@example\.org/],
      [new UnsecuredJWT(issuer.claims()).encode(), /not a signed JWT/],
      [await withPublicKey.sign(publicPem), /algorithm is HS256/],
      [await issuer.sign(newKey("RS256", key.kid)), /signature does not match/],
      [await issuer.sign(newKey("ES256", key.kid)), /signature does not match/],
      [await issuer.sign(newKey("ES256")), /no key with its `kid`/],
      [await issuer.sign(key, { iat: now - 1200, exp: now - 600 }), /expired at \d{4}-/],
      [await issuer.sign(key, { exp: undefined }), /no expiry/],
      [await issuer.sign(key, { nbf: now + 500 }), /not valid before \d{4}-/],
    ];
    for (const [jwt, reason] of cases) {
      const { status, error } = await exchange({ jwt });
      assert.match(error?.message ?? "it was accepted", reason);
      assert.deepEqual([status, error?.details.reason], [401, "invalid_jwt"]);
    }
    assert.deepEqual((await workspace.listTokens()).tokens, []);
  });

  test("the keys are fetched once, and again for a rotated key", async () => {
    const [old, rotated] = [newKey("ES256"), newKey("ES256")];
    const published = [old];
    const { issuer, exchange } = await trusting("rotation", published);
    const signIn = async (key: Key) => (await exchange({ jwt: await issuer.sign(key) })).status;
    assert.deepEqual(await Promise.all([old, old, old].map(signIn)), [201, 201, 201]);
    assert.equal(await signIn(old), 201);
    assert.deepEqual(issuer.requests, ["/.well-known/openid-configuration", "/keys"]);

    published[0] = rotated;
    assert.deepEqual([await signIn(rotated), await signIn(rotated)], [201, 201]);
    assert.equal(issuer.requests.filter((path) => path === "/keys").length, 2);
    assert.equal(await signIn(old), 401);
  });

  test("Access's header buys a token only with our own Origin, and opens no other route", async () => {
    const key = newKey("RS256");
    const { issuer, exchange } = await trusting("access", [key]);
    const { url } = deployment.runtime;
    const headers = { "cf-access-jwt-assertion": await issuer.sign(key) };
    for (const origin of [{}, { origin: "null" }, { origin: issuer.url }]) {
      const { status, error } = await exchange({}, { ...headers, ...origin });
      assert.deepEqual([status, error?.details.reason], [403, "foreign_origin"]);
    }
    const own = { ...headers, origin: url };
    assert.partialDeepStrictEqual(await exchange({}, own), { status: 201, name: "ada@example.com" });
    assert.equal((await fetch(`${url}/workspaces/access/runs`, { headers: own })).status, 401);
  });
}
