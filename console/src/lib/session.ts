import { Edgepool, type Body } from "#client";

export interface Session {
  token: string;
  /** The workspace to open first. Optional only for the admin. */
  workspace?: string;
}

const KEY = "edgepool.session";

export function storedSession(): Session | undefined {
  const text = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
  return text ? (JSON.parse(text) as Session) : undefined;
}

/** The token is stored for this tab only, unless the user chose to stay signed in. */
export function storeSession(session: Session, remember: boolean): void {
  // A session of this tab would hide the remembered one.
  sessionStorage.removeItem(KEY);
  (remember ? localStorage : sessionStorage).setItem(KEY, JSON.stringify(session));
}

export function forgetSession(): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}

/** Without a code, the Worker goes by the header that Cloudflare Access adds. */
export async function exchange(workspace: string, body: Body<"exchangeToken">): Promise<Session> {
  const { token } = await connect("").workspace(workspace).exchangeToken(body);
  return { token, workspace };
}

/** The client does not retry: pages do that themselves, so that they can show the error meanwhile. */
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
