import type { Connection, TestResult, Workspace } from "#client";
import { useEffect, useState } from "preact/hooks";

import { useAction, useLoad } from "../../lib/hooks.ts";
import { InputError } from "../../lib/issues.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm, FormDialog } from "../../ui/dialog.tsx";
import { Await, Empty, Failure, Notice, Prose } from "../../ui/feedback.tsx";
import { TextField } from "../../ui/form.tsx";
import { Card, Facts, Page, Time } from "../../ui/layout.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { Checklist } from "./checklist.tsx";
import { payloadOf, typedSecrets } from "./draft.ts";
import { Editor } from "./editor.tsx";

export function Pool({ workspace }: { workspace: Workspace }) {
  // A write's answer replaces what was loaded, as only it carries the notices.
  const [written, setWritten] = useState<{ connection: Connection | null; count: number }>();
  const [isEditing, setEditing] = useState(false);
  const loaded = useLoad((signal) => workspace.getConnection({ signal }), []);
  const connection = (written ?? loaded.data)?.connection;

  const onWritten = (next: Connection | null) => {
    setWritten({ connection: next, count: (written?.count ?? 0) + 1 });
    setEditing(false);
  };
  if (connection && !isEditing) {
    const disconnect = () => workspace.disconnect().then(() => onWritten(null));
    return (
      <Page title="Pool" lead="Where this workspace's jobs run." actions={<RunCommand workspace={workspace} />}>
        {connection.notices?.map(({ message }) => (
          <Notice tone="warn">
            <Prose text={message} />
          </Notice>
        ))}
        <div class="split aside-first">
          <Card title="Connection">
            <Summary connection={connection} />
            <div class="row">
              <Button onClick={() => setEditing(true)}>Edit</Button>
              <Rotate workspace={workspace} connection={connection} onSaved={onWritten} />
              <Confirm verb="Disconnect" subject={connection.label} onConfirm={disconnect}>
                Its live runs are released, their jobs cancelled and their pods deleted.
              </Confirm>
            </div>
          </Card>
          <StoredTest
            key={written?.count}
            workspace={workspace}
            hasPods={connection.kind !== "manifest"}
            startsAtOnce={!!written}
          />
        </div>
      </Page>
    );
  }
  return (
    <Page
      title={connection ? "Edit the pool" : connection === null ? "Connect a pool" : "Pool"}
      lead={connection ? "Live runs keep the settings that they started with." : "Where this workspace's jobs run."}
    >
      <Await loaded={loaded}>
        {() => (
          <Editor
            workspace={workspace}
            current={connection ?? null}
            onSaved={onWritten}
            onCancel={connection ? () => setEditing(false) : undefined}
          />
        )}
      </Await>
    </Page>
  );
}

function Summary({ connection }: { connection: Connection }) {
  const { namespace, image } = payloadOf(connection.config) as Partial<Record<string, string>>;
  const mono = (text?: string) => text && <span class="mono">{text}</span>;
  return (
    <Facts
      facts={{
        Name: connection.label,
        Kind: connection.kind,
        Address: mono(connection.baseUrl),
        Namespace: mono(namespace),
        Image: mono(image),
        Secrets: mono(connection.secretKeys.join(", ")),
        Connected: <Time at={connection.connectedAt} />,
      }}
    />
  );
}

function Rotate({
  workspace,
  connection,
  onSaved,
}: {
  workspace: Workspace;
  connection: Connection;
  onSaved: (connection: Connection) => void;
}) {
  const [typed, setTyped] = useState<Record<string, string>>();
  const { config, secretKeys } = connection;
  const rotate = async () => {
    const secrets = typedSecrets(typed ?? {}, secretKeys);
    const count = Object.keys(secrets).length;
    if (count === 0) throw new InputError(`secrets.${secretKeys[0] ?? ""}`, "needs a new value");
    // Merging takes a config, which must not undo a change made since this page loaded.
    const latest = async () => (await workspace.getConnection()).connection?.config ?? config;
    onSaved(
      await (count === secretKeys.length
        ? workspace.replaceSecrets({ secrets })
        : workspace.connect({ config: await latest(), secrets, keepSecrets: true })),
    );
  };
  if (secretKeys.length === 0) return null;
  return (
    <>
      <Button onClick={() => setTyped({})}>Rotate secrets</Button>
      {typed && (
        <FormDialog title="Rotate secrets" submit="Rotate" onSubmit={rotate} onClose={() => setTyped(undefined)}>
          <p class="muted">
            Live runs use the new values at once. {secretKeys.length > 1 && "An empty field keeps its value."}
          </p>
          {secretKeys.map((key) => (
            <TextField
              name={`secrets.${key}`}
              label={key}
              secret
              value={typed[key] ?? ""}
              onChange={(value) => setTyped({ ...typed, [key]: value })}
            />
          ))}
        </FormDialog>
      )}
    </>
  );
}

function StoredTest({
  workspace,
  hasPods,
  startsAtOnce,
}: {
  workspace: Workspace;
  hasPods: boolean;
  startsAtOnce: boolean;
}) {
  const [result, setResult] = useState<TestResult>();
  const action = useAction();
  const test = (name: "plain" | "probe") =>
    action.run(async () => {
      setResult(undefined);
      setResult(await workspace.testConnection({ stored: true, probe: name === "probe" }));
    }, name);
  useEffect(() => {
    if (startsAtOnce) test("plain");
  }, []);

  const buttons = (
    <>
      <Button busy={action.busy === "plain"} onClick={() => test("plain")}>
        Test
      </Button>
      {hasPods && (
        <Button busy={action.busy === "probe"} onClick={() => test("probe")}>
          Test with a real pod
        </Button>
      )}
    </>
  );
  return (
    <Card title="Test" actions={buttons} flush>
      {action.error !== undefined ? (
        <div class="padded">
          <Failure error={action.error} />
        </div>
      ) : result ? (
        <Checklist result={result} />
      ) : (
        <Empty title={action.busy ? "Testing…" : "Not tested on this visit"}>
          The test checks the route, the credentials and each permission that jobs need.
        </Empty>
      )}
    </Card>
  );
}
