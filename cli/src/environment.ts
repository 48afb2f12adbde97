// The deployment and the workspace that the environment names.

import { Edgepool, renewingToken, type OpenWebSocket, type TokenSource, type Workspace } from "#client";

import { required, UsageError } from "./command.ts";
import { githubJwt } from "./github.ts";
import { fetchThrough, proxyFor, webSocketThrough } from "./network.ts";

export const variable = (name: string) => process.env[name]?.trim() || undefined;

export const requiredVariable = (name: string) => required(variable(name), `the variable ${name}`);

/** Shared by a command's clients, so that it signs in once. */
let signIn: TokenSource | undefined;

export function deployment(webSocket?: OpenWebSocket): Edgepool {
  const [url, token] = [
    requiredVariable("EDGEPOOL_URL"),
    variable("EDGEPOOL_TOKEN") ?? (signIn ??= signInThroughGitHub()),
  ];
  const proxy = checkedProxy();
  const options = { url, token, headers: extraHeaders(), fetch: proxy ? fetchThrough(proxy) : undefined, webSocket };
  try {
    return new Edgepool(options);
  } catch (cause) {
    throw new UsageError(`check EDGEPOOL_URL and EDGEPOOL_TOKEN: ${(cause as Error).message}`, { cause });
  }
}

export function workspace(webSocket?: OpenWebSocket): Workspace {
  return deployment(webSocket).workspace(requiredVariable("EDGEPOOL_WORKSPACE"));
}

/** The workspace, for a command that opens terminals or tunnels. */
export async function workspaceWithSockets(): Promise<Workspace> {
  return workspace(await webSocketThrough(checkedProxy()));
}

/** What a JWT for this deployment has as its `aud`. */
export const audience = () => variable("EDGEPOOL_AUDIENCE") ?? new URL(requiredVariable("EDGEPOOL_URL")).origin;

function signInThroughGitHub(): TokenSource {
  const [url, bearer] = [variable("ACTIONS_ID_TOKEN_REQUEST_URL"), variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")];
  if (!url || !bearer) {
    const advice = ", unless the job has `permissions: id-token: write` and the workspace trusts the repository";
    throw new UsageError(`the variable EDGEPOOL_TOKEN is required${variable("GITHUB_ACTIONS") ? advice : ""}`);
  }
  if (!URL.canParse(url)) throw new UsageError("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL");
  return renewingToken(async () => workspace().exchangeToken({ jwt: await githubJwt({ url, bearer }, audience()) }));
}

function checkedProxy(): string | undefined {
  const proxy = proxyFor(requiredVariable("EDGEPOOL_URL"), process.env);
  // The value is not quoted, as it may hold a password.
  if (proxy && !URL.canParse(proxy))
    throw new UsageError("the proxy in HTTPS_PROXY, http_proxy or ALL_PROXY is not a URL");
  return proxy;
}

function extraHeaders(): Record<string, string> {
  const header = (line: string): [string, string] => {
    const [, name, value] = /^([\w-]+):\s*([ -~]*)$/.exec(line) ?? [];
    if (!name || !value) throw new UsageError("each line of EDGEPOOL_HEADERS must read NAME: VALUE, in ASCII");
    return [name.toLowerCase(), value];
  };
  const lines = (variable("EDGEPOOL_HEADERS") ?? "").split("\n").map((line) => line.trim());
  return Object.fromEntries(lines.filter(Boolean).map(header));
}
