// An OIDC issuer on loopback, with a discovery document and a key set.

import { generateKeyPairSync, randomUUID } from "node:crypto";

import { SignJWT, type JWTPayload } from "jose";

import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";

export const AUDIENCE = "edgepool-tests";

const GENERATORS = {
  RS256: () => generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: () => generateKeyPairSync("ec", { namedCurve: "P-256" }),
  EdDSA: () => generateKeyPairSync("ed25519"),
};

export type Key = ReturnType<typeof newKey>;

export function newKey(alg: keyof typeof GENERATORS, kid: string = randomUUID()) {
  return { alg, kid, ...GENERATORS[alg]() };
}

/** It publishes what `keys` holds at the time of a request. */
export async function startIssuer(cleanup: Cleanup, keys: Key[]) {
  const requests: string[] = [];
  const url: string = await listen(cleanup, ({ url: path = "" }, response) => {
    const published = keys.map(({ alg, kid, publicKey }) => ({ ...publicKey.export({ format: "jwk" }), alg, kid }));
    const documents: Partial<Record<string, object>> = {
      "/.well-known/openid-configuration": { issuer: url, jwks_uri: `${url}/keys` },
      "/keys": { keys: published },
    };
    requests.push(path);
    response.writeHead(documents[path] ? 200 : 404).end(JSON.stringify(documents[path]));
  });

  const claims = (changes: JWTPayload = {}): JWTPayload => {
    const now = Math.floor(Date.now() / 1000);
    return { iss: url, aud: AUDIENCE, sub: "u1", email: "ada@example.com", iat: now, exp: now + 600, ...changes };
  };
  return {
    url,
    requests,
    claims,
    /** Admits the default claims. */
    trust: { issuer: url, audience: AUDIENCE, claims: { email: "*@example.com" } },
    sign: ({ alg, kid, privateKey }: Key, changes?: JWTPayload) =>
      new SignJWT(claims(changes)).setProtectedHeader({ alg, kid }).sign(privateKey),
  };
}
