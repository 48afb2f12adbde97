import type { CreatedToken, Scope, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useTexts } from "../../lib/hooks.ts";
import { href } from "../../lib/route.ts";
import { FormDialog } from "../../ui/dialog.tsx";
import { SelectField, TextField } from "../../ui/form.tsx";
import { LimitFields, limitsFrom, NO_LIMITS, ScopeFields } from "./rights.tsx";

const LIFETIMES = [
  { value: "3600", label: "In an hour" },
  { value: "86400", label: "In a day" },
  { value: "2592000", label: "In 30 days" },
  { value: "31536000", label: "In a year" },
  { value: "", label: "Never" },
];

interface Props {
  workspace: Workspace;
  onCreated: (token: CreatedToken) => void;
  onClose: () => void;
}

export function NewToken({ workspace, onCreated, onClose }: Props) {
  const [scopes, setScopes] = useState<Scope[]>(["dispatch"]);
  const [texts, bind] = useTexts({ name: "", lifetime: "2592000", runId: "", executionId: "", ...NO_LIMITS });

  const create = async () => {
    const pins = { runId: texts.runId.trim() || undefined, executionId: texts.executionId.trim() || undefined };
    const ttlSeconds = Number(texts.lifetime) || undefined;
    onCreated(await workspace.createToken({ name: texts.name, scopes, ttlSeconds, ...pins, ...limitsFrom(texts) }));
  };
  return (
    <FormDialog
      title="New token"
      submit="Create"
      onSubmit={create}
      link={href(workspace.id, "tokens")}
      onClose={onClose}
    >
      <div class="fields">
        <TextField name="name" label="Name" placeholder="ci" {...bind("name")} />
        <SelectField name="ttlSeconds" label="Expires" choices={LIFETIMES} {...bind("lifetime")} />
      </div>
      <ScopeFields scopes={scopes} onChange={setScopes} />
      <LimitFields bind={bind} />
      <details>
        <summary>Limit it to one run or execution</summary>
        <div class="fields">
          <TextField
            name="runId"
            label="Run id"
            optional
            hint="Give it a job id prefix too, so that it cannot take other runs' ids."
            {...bind("runId")}
          />
          <TextField name="executionId" label="Admission execution id" optional {...bind("executionId")} />
        </div>
      </details>
    </FormDialog>
  );
}
