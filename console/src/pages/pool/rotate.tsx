import { ApiError, type Connection, type TestResult, type Workspace } from "#client";
import { useState } from "preact/hooks";

import { InputError } from "../../lib/issues.ts";
import { Button } from "../../ui/button.tsx";
import { FormDialog } from "../../ui/dialog.tsx";
import { TextField } from "../../ui/form.tsx";
import { Card } from "../../ui/layout.tsx";
import { Checklist } from "./checklist.tsx";
import { typedSecrets } from "./draft.ts";

interface Props {
  workspace: Workspace;
  connection: Connection;
  onSaved: (connection: Connection) => void;
}

export function Rotate(props: Props) {
  const [isOpen, setOpen] = useState(false);
  if (props.connection.secretKeys.length === 0) return null;
  return (
    <>
      <Button onClick={() => setOpen(true)}>Rotate secrets</Button>
      {isOpen && <RotateDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function RotateDialog({ workspace, connection, onSaved, onClose }: Props & { onClose: () => void }) {
  // The secrets are meant for the connection as it was when the dialog opened.
  const [{ secretKeys, etag }] = useState(connection);
  const [typed, setTyped] = useState<Record<string, string>>({});
  const [failedTest, setFailedTest] = useState<TestResult>();

  const save = async (test: boolean) => {
    const secrets = typedSecrets(typed, secretKeys);
    const count = Object.keys(secrets).length;
    if (count === 0) throw new InputError(`secrets.${secretKeys[0] ?? ""}`, "needs a new value");
    // A patch checks the config again, which fails if the deployment's policy has become stricter.
    const method = count === secretKeys.length ? "replaceSecrets" : "patchConnection";
    onSaved(await workspace[method]({ secrets }, { test, ifMatch: etag }));
  };
  const testAndSave = async () => {
    setFailedTest(undefined);
    try {
      await save(true);
    } catch (error) {
      if (!(error instanceof ApiError && error.details.test)) throw error;
      setFailedTest(error.details.test);
      throw new Error("Nothing was saved, so the old secrets are still in use.", { cause: error });
    }
  };
  const change = (key: string, value: string) => {
    setTyped({ ...typed, [key]: value });
    setFailedTest(undefined);
  };
  const override = failedTest && { label: "Save anyway", onSubmit: () => save(false) };
  return (
    <FormDialog title="Rotate secrets" submit="Rotate" onSubmit={testAndSave} override={override} onClose={onClose}>
      <p class="muted">
        The new values are tested first. Live runs then use them at once.{" "}
        {secretKeys.length > 1 && "An empty field keeps its value."}
      </p>
      {secretKeys.map((key) => (
        <TextField
          name={`secrets.${key}`}
          label={key}
          secret
          value={typed[key] ?? ""}
          onChange={(value) => change(key, value)}
        />
      ))}
      {failedTest && (
        <Card flush>
          <Checklist result={{ ...failedTest, checks: failedTest.checks.filter(({ ok }) => !ok), notTried: [] }} />
        </Card>
      )}
    </FormDialog>
  );
}
