// Signing in from GitHub Actions, with no stored secret.

import { NetworkError } from "#client";

import { fetchThrough, proxyFor } from "./network.ts";

const TIMEOUT_MS = 10_000;

/** What the runner gives to a job that has `id-token: write`. */
export interface IdTokenService {
  url: string;
  bearer: string;
}

/** A JWT lasts only minutes, so each exchange needs a new one. */
export async function githubJwt(service: IdTokenService, audience: string): Promise<string> {
  const url = new URL(service.url);
  url.searchParams.set("audience", audience);
  const proxy = proxyFor(url.href, process.env);
  const init = { headers: { authorization: `Bearer ${service.bearer}` }, signal: AbortSignal.timeout(TIMEOUT_MS) };
  let response: Response, text: string;
  try {
    response = await (proxy ? fetchThrough(proxy) : fetch)(url.href, { ...init, redirect: "manual" });
    text = await response.text();
  } catch (cause) {
    throw new NetworkError(`could not reach GitHub's token service at ${url.origin}`, { cause });
  }
  const answered = `GitHub's token service answered with status ${response.status}`;
  // The client retries after a NetworkError.
  if (response.status === 429 || response.status >= 500) throw new NetworkError(answered);
  const jwt = response.ok ? valueOf(text) : undefined;
  if (typeof jwt !== "string") throw new Error(`${answered}, and no JWT; the job needs permissions: id-token: write`);
  return jwt;
}

/** The parser's message is dropped, as it may quote the JWT. */
function valueOf(json: string): unknown {
  try {
    return (JSON.parse(json) as { value?: unknown }).value;
  } catch {
    return undefined;
  }
}
