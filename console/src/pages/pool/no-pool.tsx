import { useRights } from "../../lib/rights.ts";
import { href } from "../../lib/route.ts";
import { Empty } from "../../ui/feedback.tsx";
import { Card } from "../../ui/layout.tsx";

export function NoPool({ workspaceId }: { workspaceId: string }) {
  const { may } = useRights();
  const connect = (
    <a class="button primary" href={href(workspaceId, "pool")}>
      Connect a pool
    </a>
  );
  return (
    <Card flush>
      <Empty title="No pool is connected" action={may.manage && connect}>
        {may.manage
          ? "Give this workspace a cluster, and each run gets a pod in it."
          : "Ask this workspace's manager to connect one."}
      </Empty>
    </Card>
  );
}
