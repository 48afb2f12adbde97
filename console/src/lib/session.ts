import { Edgepool, type Body } from "#client";

export interface Session {
  token: string;
  /** The workspace to open first. Optional only for the admin. */
  workspace?: string;
}

const KEY = "edgepool.session";
/** Changes at each sign-out. A tab cannot reach another's storage, so each session records the value that it began under. */
const SIGN_OUT_KEY = "edgepool.signOut";

function read(storage: Storage): Session | undefined {
  const stored = JSON.parse(storage.getItem(KEY) ?? "null") as (Session & { signOut?: string | null }) | null;
  if (stored && (stored.signOut ?? null) === localStorage.getItem(SIGN_OUT_KEY)) return stored;
  storage.removeItem(KEY);
  return undefined;
}

export function storedSession(): Session | undefined {
  return read(sessionStorage) ?? read(localStorage);
}

/** The token is stored for this tab only, unless the user chose to stay signed in. */
export function storeSession(session: Session, remember: boolean): void {
  // A session of this tab would hide the remembered one.
  sessionStorage.removeItem(KEY);
  const stored = { ...session, signOut: localStorage.getItem(SIGN_OUT_KEY) };
  (remember ? localStorage : sessionStorage).setItem(KEY, JSON.stringify(stored));
}

/** Forgets a token that was refused. A remembered session with another token stays. */
export function forgetToken(token: string): void {
  for (const storage of [sessionStorage, localStorage]) if (read(storage)?.token === token) storage.removeItem(KEY);
}

export function signOutEverywhere(): void {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
  localStorage.setItem(SIGN_OUT_KEY, String(Date.now()));
}

/** Returns a function that removes the listener. */
export function onSignOutElsewhere(listener: () => void): () => void {
  const check = ({ key }: StorageEvent) => {
    if (key !== SIGN_OUT_KEY) return;
    sessionStorage.removeItem(KEY);
    listener();
  };
  addEventListener("storage", check);
  return () => removeEventListener("storage", check);
}

/** Without a code, the Worker goes by the header that Cloudflare Access adds. */
export async function exchange(workspace: string, body: Body<"exchangeToken">): Promise<Session> {
  const { token } = await connect("").workspace(workspace).exchangeToken(body);
  return { token, workspace };
}

/**
 * The client does not retry: pages do that themselves, so that they can show the error meanwhile. `onAnswer` gets each
 * answer's status, and the workspace that was asked, if any.
 */
export function connect(token: string, onAnswer?: (status: number, workspace?: string) => void): Edgepool {
  return new Edgepool({
    url: location.origin,
    token,
    retries: 0,
    fetch: async (url, init) => {
      const response = await fetch(url, init);
      const workspace = new URL(url).pathname.split("/")[2];
      onAnswer?.(response.status, workspace && decodeURIComponent(workspace));
      return response;
    },
  });
}
