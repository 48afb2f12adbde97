import type { CreatedToken, Scope, Token, Workspace } from "#client";
import { useState } from "preact/hooks";

import { plural } from "../lib/format.ts";
import { useLoad } from "../lib/hooks.ts";
import { parseWholeNumber } from "../lib/issues.ts";
import { Button, Snippet } from "../ui/button.tsx";
import { Confirm, FormDialog } from "../ui/dialog.tsx";
import { Await, Empty, Notice } from "../ui/feedback.tsx";
import { CheckField, SelectField, TextField } from "../ui/form.tsx";
import { Card, Page, Table, Time, type Column } from "../ui/layout.tsx";
import { E2bVariables } from "./e2b/variables.tsx";

const SCOPES: Record<Scope, string> = {
  read: "See the pool, its runs and their logs.",
  dispatch: "Start, follow, stop and release jobs.",
  manage: "Everything in this workspace, the connection and tokens included.",
  admission: "Take slots of shared resources.",
};

const LIFETIMES = [
  { value: "3600", label: "In an hour" },
  { value: "86400", label: "In a day" },
  { value: "2592000", label: "In 30 days" },
  { value: "31536000", label: "In a year" },
  { value: "", label: "Never" },
];

function limitsOf({ maxRuns, maxPriority }: Token): string {
  const limits = [
    maxRuns !== undefined && plural(maxRuns, "run"),
    maxPriority !== undefined && `priority ${maxPriority}`,
  ];
  return limits.filter(Boolean).join(", ") || "–";
}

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
    { title: "Pinned to", class: "wrap wide-only", cell: (token) => token.runId ?? token.executionId ?? "–" },
    { title: "At most", class: "wide-only", cell: limitsOf },
    { title: "Created", class: "wide-only", cell: ({ createdAt }) => <Time at={createdAt} /> },
    { title: "Expires", class: "wide-only", cell: ({ expiresAt }) => (expiresAt ? <Time at={expiresAt} /> : "never") },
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
          {created.scopes.some((scope) => scope === "dispatch" || scope === "manage") && (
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
              <Table label="Tokens" columns={columns} rows={tokens} rowKey={({ id }) => id} />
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

function NewToken({
  workspace,
  onCreated,
  onClose,
}: {
  workspace: Workspace;
  onCreated: (token: CreatedToken) => void;
  onClose: () => void;
}) {
  const [name, setName] = useState("");
  const [scopes, setScopes] = useState<Scope[]>(["dispatch"]);
  const [lifetime, setLifetime] = useState("2592000");
  const [runId, setRunId] = useState("");
  const [executionId, setExecutionId] = useState("");
  const [maxRuns, setMaxRuns] = useState("");
  const [maxPriority, setMaxPriority] = useState("");

  const create = async () => {
    const pins = { runId: runId.trim() || undefined, executionId: executionId.trim() || undefined };
    const limits = {
      maxRuns: parseWholeNumber(maxRuns, "maxRuns"),
      maxPriority: parseWholeNumber(maxPriority, "maxPriority"),
    };
    const ttlSeconds = Number(lifetime) || undefined;
    onCreated(await workspace.createToken({ name, scopes, ttlSeconds, ...pins, ...limits }));
  };
  return (
    <FormDialog title="New token" submit="Create" onSubmit={create} onClose={onClose}>
      <div class="fields">
        <TextField name="name" label="Name" placeholder="ci" value={name} onChange={setName} />
        <SelectField name="ttlSeconds" label="Expires" choices={LIFETIMES} value={lifetime} onChange={setLifetime} />
      </div>
      <fieldset class="stack tight">
        <legend>Scopes</legend>
        {(Object.keys(SCOPES) as Scope[]).map((scope) => (
          <CheckField
            name={`scope-${scope}`}
            label={scope}
            hint={SCOPES[scope]}
            value={scopes.includes(scope)}
            onChange={(isOn) => setScopes(isOn ? [...scopes, scope] : scopes.filter((other) => other !== scope))}
          />
        ))}
      </fieldset>
      <details>
        <summary>Limit its share of the pool</summary>
        <div class="fields">
          <TextField
            name="maxRuns"
            label="Runs at once"
            optional
            hint="Its further runs wait, and others pass them."
            value={maxRuns}
            onChange={setMaxRuns}
          />
          <TextField
            name="maxPriority"
            label="Highest priority"
            optional
            hint="From -10000 to 10000. It caps boosts too."
            value={maxPriority}
            onChange={setMaxPriority}
          />
        </div>
      </details>
      <details>
        <summary>Pin it to one run or execution</summary>
        <div class="fields">
          <TextField name="runId" label="Run id" optional value={runId} onChange={setRunId} />
          <TextField
            name="executionId"
            label="Admission execution id"
            optional
            value={executionId}
            onChange={setExecutionId}
          />
        </div>
      </details>
    </FormDialog>
  );
}
