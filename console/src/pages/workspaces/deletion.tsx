// A deleted workspace answers no more requests, so it could not say that its pods run on. The console therefore
// disconnects the pool first, and deletes the workspace when the last pod is gone.

import type { Schemas, Workspace } from "#client";
import { useState } from "preact/hooks";

import { plural } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { unlessMissing } from "../../lib/issues.ts";
import { Confirm } from "../../ui/dialog.tsx";
import { Prose } from "../../ui/feedback.tsx";
import { Badge } from "../../ui/layout.tsx";

const REFRESH_MS = 1000;

interface Props {
  workspace: Workspace;
  createdAt: number;
  onDeleted: (removal?: Schemas["ForcedRemoval"]) => void;
}

export function Deletion({ workspace, createdAt, onDeleted }: Props) {
  // Stored, so that the deletion goes on after a reload. The time tells it from a later workspace of the same id.
  const key = `edgepool.deleting.${workspace.id}.${createdAt}`;
  const [isDeleting, setDeleting] = useState(() => sessionStorage.getItem(key) !== null);
  const begin = async () => {
    await workspace.disconnect().catch(unlessMissing);
    sessionStorage.setItem(key, "");
    setDeleting(true);
  };
  const end = (removal?: Schemas["ForcedRemoval"]) => {
    sessionStorage.removeItem(key);
    setDeleting(false);
    onDeleted(removal);
  };
  return isDeleting ? (
    <Progress workspace={workspace} onEnd={end} />
  ) : (
    <Confirm verb="Delete" subject={`workspace ${workspace.id}`} quiet onConfirm={begin}>
      Its pool is disconnected and its pods are deleted. Its tokens and history go with the last pod, so keep this page
      open until its row is gone.
    </Confirm>
  );
}

function Progress({ workspace, onEnd }: { workspace: Workspace; onEnd: Props["onDeleted"] }) {
  const advance = async (signal: AbortSignal) => {
    const left = await podsLeft(workspace, signal).catch(unlessMissing);
    if (left?.count === 0) await workspace.delete();
    if (!left?.count) onEnd();
    return left;
  };
  const { data, error } = useLoad(advance, [], (left) => (left?.count ? REFRESH_MS : undefined));
  const problem = error instanceof Error ? error.message : data?.problem;
  return (
    <div class="deletion">
      <div class="row">
        <Badge tone={problem ? "bad" : "busy"}>Deleting{data && `, ${plural(data.count, "pod")} left`}</Badge>
        {data?.problem && (
          <Confirm
            verb="Give up"
            subject={`on the pods of ${workspace.id}`}
            quiet
            onConfirm={() => workspace.forceDelete().then(onEnd)}
          >
            The workspace is deleted after one last try of 15 s. You get a command that deletes the pods that are left.
          </Confirm>
        )}
      </div>
      {problem && (
        <span class="muted small">
          <Prose text={problem} />
        </span>
      )}
    </div>
  );
}

/** `undefined` if someone has connected a pool again, which calls the deletion off. */
async function podsLeft(workspace: Workspace, signal: AbortSignal) {
  const [{ connection }, { remaining }, { overdueDeletes }] = await Promise.all([
    workspace.getConnection({ signal }),
    workspace.getDrain({ signal }),
    workspace.stats({ signal }),
  ]);
  // The drain's count leaves volumes out.
  return connection
    ? undefined
    : { count: Math.max(remaining, overdueDeletes.length), problem: overdueDeletes[0]?.message };
}
