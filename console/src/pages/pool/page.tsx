import type { Connection, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useLoad } from "../../lib/hooks.ts";
import { useRights } from "../../lib/rights.ts";
import { Button } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Await, WarningList } from "../../ui/feedback.tsx";
import { Card, Page } from "../../ui/layout.tsx";
import { RunCommand } from "../runs/new-job.tsx";
import { Editor, type Saved } from "./editor.tsx";
import { NoPool } from "./no-pool.tsx";
import { Rotate } from "./rotate.tsx";
import { SetUpReport } from "./set-up-report.tsx";
import { StoredTest } from "./stored-test.tsx";
import { Summary } from "./summary.tsx";

const REFRESH_MS = 3000;
const LEAD = "Where this workspace's jobs run.";

export function Pool({ workspace }: { workspace: Workspace }) {
  const { may } = useRights();
  const [saved, setSaved] = useState<Saved>();
  // The connection that the form started from. A refresh must not replace it, or a save would erase the change.
  const [editing, setEditing] = useState<{ base: Connection | null }>();
  const [writes, setWrites] = useState(0);
  const loaded = useLoad(
    (signal) => workspace.getConnection({ signal }),
    [writes],
    ({ connection }) => (connection || !may.manage ? REFRESH_MS : undefined),
  );
  const onWritten = (next?: Saved) => {
    setSaved(next);
    setEditing(undefined);
    setWrites((count) => count + 1);
  };

  const form = editing ?? (may.manage && loaded.data?.connection === null ? { base: null } : undefined);
  if (form) {
    const { base } = form;
    return (
      <Page
        title={base ? "Edit the pool" : "Connect a pool"}
        lead={base ? "Live runs keep the settings that they started with." : LEAD}
      >
        <Editor
          key={base?.etag}
          workspace={workspace}
          current={base}
          onSaved={onWritten}
          onReload={async () => setEditing({ base: (await workspace.getConnection()).connection })}
          onCancel={base ? () => onWritten() : undefined}
        />
      </Page>
    );
  }
  return (
    <Page title="Pool" lead={LEAD} actions={loaded.data?.connection && <RunCommand workspace={workspace} />}>
      <Await loaded={loaded}>
        {({ connection }) =>
          connection ? (
            <Connected
              workspace={workspace}
              connection={connection}
              saved={saved?.connection.etag === connection.etag ? saved : undefined}
              onEdit={() => setEditing({ base: connection })}
              onWritten={onWritten}
            />
          ) : (
            <NoPool workspaceId={workspace.id} />
          )
        }
      </Await>
    </Page>
  );
}

interface ConnectedProps {
  workspace: Workspace;
  connection: Connection;
  /** This page's own write, while that is the latest. Only its answer has the notices. */
  saved?: Saved;
  onEdit: () => void;
  onWritten: (saved?: Saved) => void;
}

function Connected({ workspace, connection, saved, onEdit, onWritten }: ConnectedProps) {
  const { may } = useRights();
  const disconnect = () => workspace.disconnect({ ifMatch: connection.etag }).then(() => onWritten());
  const { notices = [] } = saved?.connection ?? connection;
  return (
    <>
      <WarningList messages={notices} />
      {saved?.applied && <SetUpReport results={saved.applied} />}
      <div class={may.manage ? "split aside-first" : "stack"}>
        <Card title="Connection">
          <Summary connection={connection} />
          {may.manage && (
            <div class="row">
              <Button onClick={onEdit}>Edit</Button>
              <Rotate
                workspace={workspace}
                connection={connection}
                onSaved={(connection) => onWritten({ connection })}
              />
              <Confirm verb="Disconnect" subject={connection.label} onConfirm={disconnect}>
                Its live runs are released, their jobs cancelled and their pods deleted.
              </Confirm>
            </div>
          )}
        </Card>
        {may.manage && (
          <StoredTest
            key={connection.etag}
            workspace={workspace}
            hasPods={connection.kind !== "manifest"}
            startsAtOnce={!!saved}
            shownNotices={notices}
          />
        )}
      </div>
    </>
  );
}
