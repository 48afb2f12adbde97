// Links of the form `#code=…&workspace=…&run=…`. Released links have `token` in place of `code`.

import { href } from "./route.ts";
import { exchange, storeSession } from "./session.ts";

export function signInLink() {
  // A base64 token may contain `+`, which URLSearchParams would decode as a space.
  const link = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const [code, token, workspace, run] = ["code", "token", "workspace", "run"].map(
    (name) => link.get(name) || undefined,
  );
  return location.hash.startsWith("#/") || !(code ?? token) ? undefined : { code, token, workspace, run };
}

/** Signs in from the address bar's link, if there is one. The link is removed first, whatever comes of it. */
export async function acceptSignInLink(): Promise<void> {
  const link = signInLink();
  if (!link) return;
  const { code, token, workspace, run } = link;
  history.replaceState(null, "", workspace ? href(workspace, ...(run ? ["runs", run] : [])) : href());
  if (token) storeSession({ token, workspace }, false);
  else if (workspace) storeSession(await exchange(workspace, { code }), false);
  else throw new Error("The sign-in link names no workspace. Copy the whole of it.");
}
