import { segment } from "./transport.ts";

/** The environment variables that point E2B's SDKs at a workspace. The token needs the scope `dispatch` or `manage`. */
export function e2bVariables(baseUrl: string, workspaceId: string, token: string): Record<string, string> {
  const url = `${baseUrl.replace(/\/+$/, "")}/workspaces/${segment(workspaceId)}/e2b`;
  return {
    E2B_API_URL: url,
    E2B_SANDBOX_URL: url,
    E2B_API_KEY: token,
    // No name under .invalid resolves, so a call that ignores the two URLs cannot take the token to E2B.
    E2B_DOMAIN: "edgepool.invalid",
    // The SDKs otherwise refuse a key that does not look like one of E2B's.
    E2B_VALIDATE_API_KEY: "false",
  };
}
