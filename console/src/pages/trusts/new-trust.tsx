import type { Scope, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useTexts } from "../../lib/hooks.ts";
import { parseWholeNumber } from "../../lib/issues.ts";
import { href } from "../../lib/route.ts";
import { FormDialog } from "../../ui/dialog.tsx";
import { TextField } from "../../ui/form.tsx";
import { RowsField } from "../../ui/rows-field.tsx";
import { LimitFields, limitsFrom, NO_LIMITS, ScopeFields } from "../tokens/rights.tsx";

type Claim = { name?: string; value?: string };

interface Props {
  workspace: Workspace;
  onCreated: () => void;
  onClose: () => void;
}

/** Rows of one name become a list of values. */
function claimsFrom(rows: Claim[]): Record<string, string[]> {
  const claims = new Map<string, string[]>();
  for (const { name = "", value = "" } of rows) {
    if (name.trim() || value.trim()) claims.set(name.trim(), [...(claims.get(name.trim()) ?? []), value.trim()]);
  }
  return Object.fromEntries(claims);
}

export function NewTrust({ workspace, onCreated, onClose }: Props) {
  const [scopes, setScopes] = useState<Scope[]>(["dispatch"]);
  const [claims, setClaims] = useState<Claim[]>([{}]);
  const [texts, bind] = useTexts({ name: "", issuer: "", audience: location.origin, ttl: "", keys: "", ...NO_LIMITS });

  const create = async () => {
    await workspace.createTrust({
      name: texts.name.trim() || undefined,
      issuer: texts.issuer.trim(),
      audience: texts.audience.trim(),
      claims: claimsFrom(claims),
      scopes,
      ttlSeconds: parseWholeNumber(texts.ttl, "ttlSeconds"),
      jwksUrl: texts.keys.trim() || undefined,
      ...limitsFrom(texts),
    });
    onCreated();
  };
  return (
    <FormDialog
      title="New trust"
      submit="Create"
      onSubmit={create}
      link={href(workspace.id, "trusts")}
      onClose={onClose}
    >
      <TextField name="name" label="Name" optional placeholder="ci" {...bind("name")} />
      <TextField
        name="issuer"
        label="Issuer"
        hint="`https://token.actions.githubusercontent.com` for GitHub Actions, or `https://TEAM.cloudflareaccess.com`."
        {...bind("issuer")}
      />
      <TextField
        name="audience"
        label="Audience"
        hint="This address for GitHub Actions, or the Access application's AUD tag."
        {...bind("audience")}
      />
      <RowsField
        title="Claims"
        noun="claim"
        hint="Each must match. One * stands for any text. Repeat a claim to allow several values."
        rows={claims}
        onChange={setClaims}
      >
        {(bindRow, { name = "" }) => (
          <>
            <TextField name="claim" label="Claim" placeholder="repository_id" {...bindRow("name")} />
            <TextField name={`claims.${name.trim()}`} label="Value" {...bindRow("value")} />
          </>
        )}
      </RowsField>
      <ScopeFields scopes={scopes} onChange={setScopes} />
      <LimitFields bind={bind} />
      <details>
        <summary>Lifetime and keys</summary>
        <div class="stack">
          <TextField
            name="ttlSeconds"
            label="Seconds that a token lasts"
            optional
            placeholder="3600"
            {...bind("ttl")}
          />
          <TextField
            name="jwksUrl"
            label="URL of its keys"
            optional
            hint="Only for an issuer without a discovery document."
            {...bind("keys")}
          />
        </div>
      </details>
    </FormDialog>
  );
}
