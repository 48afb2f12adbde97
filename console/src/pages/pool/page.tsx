import type { Connection, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useLoad } from "../../lib/hooks.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Await, Notice, Prose } from "../../ui/feedback.tsx";
import { Card, Facts, Page, Time } from "../../ui/layout.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { payloadOf } from "./draft.ts";
import { Editor } from "./editor.tsx";
import { Rotate } from "./rotate.tsx";
import { StoredTest } from "./stored-test.tsx";

export function Pool({ workspace }: { workspace: Workspace }) {
  // After a save, show its response instead of the loaded connection: only that response has the notices.
  const [written, setWritten] = useState<{ connection: Connection | null; count: number }>();
  const [isEditing, setEditing] = useState(false);
  const loaded = useLoad((signal) => workspace.getConnection({ signal }), []);
  const connection = (written ?? loaded.data)?.connection;

  const onWritten = (next: Connection | null) => {
    setWritten({ connection: next, count: (written?.count ?? 0) + 1 });
    setEditing(false);
  };
  const reload = async () => setWritten({ ...(await workspace.getConnection()), count: written?.count ?? 0 });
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
            key={connection?.etag}
            workspace={workspace}
            current={connection ?? null}
            onSaved={onWritten}
            onReload={reload}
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
