import type { CreatedToken, Token, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useLoad } from "../../lib/hooks.ts";
import { permissionsOf } from "../../lib/rights.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Await, Empty, Notice } from "../../ui/feedback.tsx";
import { Card, Page, Time } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";
import { E2bVariables } from "../e2b/variables.tsx";
import { NewToken } from "./new-token.tsx";
import { describeLimits } from "./rights.tsx";

export function Tokens({ workspace }: { workspace: Workspace }) {
  const listing = useLoad((signal) => workspace.listTokens({ signal }), []);
  const [isCreating, setCreating] = useState(false);
  const [created, setCreated] = useState<CreatedToken>();

  const onCreated = (token: CreatedToken) => {
    setCreated(token);
    listing.reload();
  };
  const revoke = async (id: string) => {
    await workspace.revokeToken(id);
    if (created?.id === id) setCreated(undefined);
    listing.reload();
  };
  const columns: Column<Token>[] = [
    { title: "Name", class: "wrap", cell: ({ name }) => <strong>{name}</strong> },
    { title: "Scopes", cell: ({ scopes }) => scopes.join(", ") },
    { title: "Limits", class: "wrap", cell: describeLimits },
    { title: "Created", cell: ({ createdAt }) => <Time at={createdAt} /> },
    { title: "Expires", cell: ({ expiresAt }) => (expiresAt ? <Time at={expiresAt} /> : "never") },
    {
      title: "Actions",
      class: "end",
      cell: ({ id, name }) => (
        <Confirm verb="Revoke" subject={`token ${name}`} quiet onConfirm={() => revoke(id)}>
          Whatever uses it is refused from now on. Jobs that it started go on.
        </Confirm>
      ),
    },
  ];
  return (
    <Page
      title="Tokens"
      lead="Give each caller its own token, with only the scopes that it needs."
      actions={
        listing.data && (
          <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
            New token
          </Button>
        )
      }
    >
      {created && (
        <Notice tone="good" title={`Copy the token ${created.name} now. It is not shown again.`}>
          <Snippet label="The new token" text={created.token} />
          {permissionsOf(created).createSandboxes && (
            <details>
              <summary>Use it with E2B's SDKs</summary>
              <E2bVariables workspaceId={workspace.id} token={created.token} />
            </details>
          )}
        </Notice>
      )}
      <Await loaded={listing}>
        {({ tokens }) => (
          <Card flush>
            {tokens.length > 0 ? (
              <Table stacks label="Tokens" columns={columns} rows={tokens} rowKey={({ id }) => id} />
            ) : (
              <Empty title="No tokens yet">
                Only the admin token opens this workspace. Keep that one out of CI and browsers.
              </Empty>
            )}
          </Card>
        )}
      </Await>
      {isCreating && <NewToken workspace={workspace} onCreated={onCreated} onClose={() => setCreating(false)} />}
    </Page>
  );
}
