// The tabs that reach into a live pod.

import type { Run } from "#client";
import { useRef } from "preact/hooks";

import { replace } from "../../lib/route.ts";
import { Empty } from "../../ui/feedback.tsx";
import { Segments } from "../../ui/form.tsx";
import { Card } from "../../ui/layout.tsx";
import { onDemand } from "../../ui/on-demand.tsx";
import { hasLostFiles, livePods } from "../runs/status.tsx";
import { FileBrowser } from "./files/browser.tsx";
import { Ports } from "./ports.tsx";
import type { TabProps } from "./tab.ts";

export const POD_TABS = { terminal: "Terminal", files: "Files", ports: "Ports" };

const Shell = onDemand(async () => (await import("./shell.tsx")).Shell);

export function InPod({ workspace, run, query, linkTo, tab }: TabProps & { tab: string }) {
  const pods = livePods(run).filter(({ stage }) => stage === "Ready");
  const pod = pods.find(({ image }) => image === query.get("image")) ?? pods[0];
  // A run in a manifest pool has no pods to list.
  const place = pod?.name ?? (run.phase === "Ready" && run.pods.length === 0 ? run.runId : undefined);
  // The shell stays open behind the other tabs.
  const shellPlace = useRef<string>(undefined);
  if (tab === "terminal") shellPlace.current = place;

  const isShown = tab in POD_TABS;
  if (place === undefined) return isShown ? <NoPod run={run} /> : null;
  const handle = workspace.run(run.runId, { image: pod?.image });
  return (
    <div class="stack" hidden={!isShown}>
      {pod && pods.length > 1 && (
        <Segments
          label="Pod"
          choices={pods.map(({ image }) => ({ value: image, label: image }))}
          value={pod.image}
          onChange={(image) => replace(linkTo({ image, path: undefined }))}
        />
      )}
      {shellPlace.current === place && (
        <div hidden={tab !== "terminal"}>
          <Shell key={place} run={handle} storageKey={`edgepool.terminal.${workspace.id}.${place}`} />
        </div>
      )}
      {tab === "files" && (
        <FileBrowser
          key={place}
          files={handle.files}
          path={query.get("path") ?? "."}
          linkTo={(path) => linkTo({ path })}
        />
      )}
      {tab === "ports" && <Ports key={place} run={handle} />}
    </div>
  );
}

function NoPod({ run }: { run: Run }) {
  return (
    <Card flush>
      {run.phase === "Paused" ? (
        <Empty title="The run is paused">Its files are kept. Resume it to use them.</Empty>
      ) : hasLostFiles(run) ? (
        <Empty title="The run's pod is gone">Its files went with it. Its jobs' output is kept.</Empty>
      ) : (
        <Empty title="The run's pod is not ready yet">This opens when it is.</Empty>
      )}
    </Card>
  );
}
