import { e2bVariables } from "#client";

import { Snippet } from "../../ui/button.tsx";

export function E2bVariables({ workspaceId, token }: { workspaceId: string; token: string }) {
  const variables = Object.entries(e2bVariables(location.origin, workspaceId, token));
  return (
    <Snippet label="E2B's variables" text={variables.map(([name, value]) => `export ${name}=${value}`).join("\n")} />
  );
}
