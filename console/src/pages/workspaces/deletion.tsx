// A deleted workspace leaves the API's list at once, while its pods may run on. The browser remembers the workspaces
// that it deleted, and shows each until its last pod is gone.

import type { Schemas, Workspace, WorkspaceSummary } from "#client";
import { useState } from "preact/hooks";

import { plural } from "../../lib/format.ts";
import { useLoad } from "../../lib/hooks.ts";
import { unlessMissing } from "../../lib/issues.ts";
import { Confirm } from "../../ui/dialog.tsx";
import { Prose } from "../../ui/feedback.tsx";
import { Badge } from "../../ui/layout.tsx";

const KEY = "edgepool.deleting";
const REFRESH_MS = 1000;

const stored = () => JSON.parse(localStorage.getItem(KEY) ?? "[]") as WorkspaceSummary[];

export function useDeleting() {
  const [deleting, setDeleting] = useState(stored);
  const others = (id: string) => stored().filter((summary) => summary.id !== id);
  const store = (next: WorkspaceSummary[]) => {
    localStorage.setItem(KEY, JSON.stringify(next));
    setDeleting(next);
  };
  return {
    deleting,
    remember: (summary: WorkspaceSummary) => store([...others(summary.id), summary]),
    forget: (id: string) => store(others(id)),
  };
}

interface Props {
  workspace: Workspace;
  /** Gets the pods that were given up, if any were. */
  onEnd: (removal?: Schemas["ForcedRemoval"]) => void;
}

export function DeletionProgress({ workspace, onEnd }: Props) {
  const read = async (signal: AbortSignal) => {
    const deletion = await workspace.getDeletion({ signal }).catch(unlessMissing);
    if (!deletion) onEnd();
    return deletion;
  };
  const { data, error } = useLoad(read, [], (deletion) => deletion && REFRESH_MS);
  const problem = error instanceof Error ? error.message : data?.problem;
  return (
    <div class="deletion">
      <div class="row">
        <Badge tone={problem ? "bad" : "busy"}>Deleting{data && `, ${plural(data.podsLeft, "pod")} left`}</Badge>
        {data?.problem && (
          <Confirm
            verb="Give up"
            subject={`on the pods of ${workspace.id}`}
            quiet
            onConfirm={() => workspace.forceDelete().then(onEnd)}
          >
            edgepool tries for another 15 s. You then get a command that deletes the pods that are left.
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
