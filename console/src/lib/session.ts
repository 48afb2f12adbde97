import { Edgepool } from "#client";

import { href } from "./route.ts";

export interface Session {
  token: string;
  /** The workspace to open first. Only the admin can do without one. */
  workspace?: string;
}

const KEY = "edgepool.session";

export function storedSession(): Session | undefined {
  const text = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
  return text ? (JSON.parse(text) as Session) : undefined;
}

/** The token stays in this tab unless the user asks for more. */
export function storeSession(session: Session, remember: boolean): void {
  (remember ? localStorage : sessionStorage).setItem(KEY, JSON.stringify(session));
}

export function forgetSession(): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

/** Takes in a link of the form `#token=…&workspace=…&run=…`, and wipes the token from the address bar. */
export function acceptSignInLink(): boolean {
  // A token in base64 may hold a plus sign, which is no space here.
  const link = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const [token, workspace, run] = ["token", "workspace", "run"].map((name) => link.get(name) ?? undefined);
  if (location.hash.startsWith("#/") || !token) return false;
  storeSession({ token, workspace }, false);
  history.replaceState(null, "", workspace ? href(workspace, ...(run ? ["runs", run] : [])) : href());
  return true;
}

/** Pages retry by themselves, and show the failure meanwhile. */
export function connect(token: string, onRefused?: () => void): Edgepool {
  return new Edgepool({
    url: location.origin,
    token,
    retries: 0,
    fetch: async (url, init) => {
      const response = await fetch(url, init);
      if (response.status === 401 && url.includes("/workspaces/")) onRefused?.();
      return response;
    },
  });
}
