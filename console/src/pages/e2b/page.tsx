import type { CreatedToken, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useRights } from "../../lib/rights.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Notice } from "../../ui/feedback.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { NewToken } from "../tokens/new-token.tsx";
import { E2bVariables } from "./variables.tsx";

const EXAMPLE = `import { Sandbox } from "e2b";

const sandbox = await Sandbox.create();
console.log((await sandbox.commands.run("uname -a")).stdout);
await sandbox.kill();`;

export function E2b({ workspace }: { workspace: Workspace }) {
  const { may } = useRights();
  const [isCreating, setCreating] = useState(false);
  const [created, setCreated] = useState<CreatedToken>();
  const create = may.manage && (
    <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
      New token
    </Button>
  );
  return (
    <Page
      title="E2B"
      lead="Code that uses E2B's SDKs gets its sandboxes from this pool. Each is a run."
      actions={create}
    >
      <Card title="Variables">
        {created ? (
          <Notice tone="good" title={`These hold the token ${created.name}. Copy them now: it is not shown again.`} />
        ) : (
          <p class="muted">
            In place of <code>TOKEN</code>, put a token with the scope <code>dispatch</code>.
          </p>
        )}
        <E2bVariables workspaceId={workspace.id} token={created?.token ?? "TOKEN"} />
      </Card>
      <Card title="A first sandbox">
        <Snippet label="The example" text={EXAMPLE} />
      </Card>
      {isCreating && <NewToken workspace={workspace} onCreated={setCreated} onClose={() => setCreating(false)} />}
    </Page>
  );
}
