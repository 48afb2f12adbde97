import { ApiError, type Edgepool, type Schemas, type WorkspaceSummary } from "#client";
import { useState } from "preact/hooks";

import { useLoad } from "../../lib/hooks.ts";
import { readPages } from "../../lib/paged.ts";
import { href } from "../../lib/route.ts";
import type { Session } from "../../lib/session.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Confirm } from "../../ui/dialog.tsx";
import { Await, Empty, Notice } from "../../ui/feedback.tsx";
import { Card, Page, Time } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";
import { DeletionProgress, useDeleting } from "./deletion.tsx";
import { NewWorkspace } from "./new-workspace.tsx";

export function Workspaces({ client, session }: { client: Edgepool; session: Session }) {
  const [pages, setPages] = useState(1);
  const [isCreating, setCreating] = useState(false);
  const [command, setCommand] = useState<string>();
  const listing = useLoad((signal) => list(client, session.workspace, pages, signal), [], undefined, pages);
  const { deleting, remember, forget } = useDeleting();
  const isAdmin = listing.data?.isAdmin;

  const remove = async (summary: WorkspaceSummary) => {
    await client.workspace(summary.id).delete();
    remember(summary);
    listing.reload();
  };
  const onDeleted = (id: string, removal?: Schemas["ForcedRemoval"]) => {
    if (removal?.kubectl) setCommand(removal.kubectl);
    forget(id);
    listing.reload();
  };
  const actionsOf = (summary: WorkspaceSummary) =>
    deleting.includes(summary) ? (
      <DeletionProgress workspace={client.workspace(summary.id)} onEnd={(removal) => onDeleted(summary.id, removal)} />
    ) : (
      <Confirm verb="Delete" subject={`workspace ${summary.id}`} quiet onConfirm={() => remove(summary)}>
        Its tokens stop working at once. Its pods, its paused runs' files and its history are deleted.
      </Confirm>
    );
  const nameOf = (summary: WorkspaceSummary) =>
    deleting.includes(summary) ? summary.id : <a href={href(summary.id)}>{summary.id}</a>;
  const columns: Column<WorkspaceSummary>[] = [
    { title: "Workspace", class: "wrap", cell: nameOf },
    { title: "Created", cell: ({ createdAt }) => <Time at={createdAt} /> },
    { title: "Actions", class: "end", cell: (summary) => isAdmin && actionsOf(summary) },
  ];
  const live = listing.data?.rows.filter(({ id }) => !deleting.some((summary) => summary.id === id)) ?? [];
  const rows = isAdmin ? [...deleting, ...live] : live;
  return (
    <Page
      title="Workspaces"
      lead="Each has one pool, and its own runs and tokens."
      actions={
        isAdmin && (
          <Button kind="primary" icon="plus" onClick={() => setCreating(true)}>
            New workspace
          </Button>
        )
      }
    >
      {command && (
        <Notice
          tone="warn"
          title="The workspace is deleted, but some of its pods may still run. Delete them with this:"
        >
          <Snippet label="The command" text={command} />
        </Notice>
      )}
      <Await loaded={listing}>
        {({ hasMore }) => (
          <>
            <Card flush>
              {rows.length > 0 ? (
                <Table stacks label="Workspaces" columns={columns} rows={rows} rowKey={({ id }) => id} />
              ) : (
                <Empty title="No workspaces yet">Create one, connect it to a cluster, and run your first job.</Empty>
              )}
            </Card>
            {hasMore && <Button onClick={() => setPages(pages + 1)}>Show more</Button>}
            {!isAdmin && <p class="muted">Your token opens this workspace only. Sign out to use another.</p>}
          </>
        )}
      </Await>
      {isCreating && <NewWorkspace token={session.token} onClose={() => setCreating(false)} />}
    </Page>
  );
}

async function list(client: Edgepool, own: string | undefined, pages: number, signal: AbortSignal) {
  try {
    const listing = await readPages(pages, async (page) => {
      const { workspaces, nextCursor } = await client.listWorkspaces(page, { signal });
      return { rows: workspaces, nextCursor };
    });
    return { ...listing, isAdmin: true };
  } catch (error) {
    if (!own || !(error instanceof ApiError && [401, 403].includes(error.status))) throw error;
    return { rows: [await client.workspace(own).get({ signal })], hasMore: false, isAdmin: false };
  }
}
