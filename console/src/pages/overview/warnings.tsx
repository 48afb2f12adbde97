import type { Stats } from "#client";

import { plural, sentence } from "../../lib/format.ts";
import { useRights } from "../../lib/rights.ts";
import { href } from "../../lib/route.ts";
import { Notice } from "../../ui/feedback.tsx";
import { Time } from "../../ui/layout.tsx";

const EXPIRY_WARNING_MS = 14 * 86_400_000;
const PODS_SHOWN = 5;

function PodList({ pods }: { pods: { pod: string; message?: string }[] }) {
  return (
    <ul>
      {pods.slice(0, PODS_SHOWN).map(({ pod, message }) => (
        <li key={pod} class="prose">
          <code>{pod}</code> {message}
        </li>
      ))}
    </ul>
  );
}

export function Warnings({ workspaceId, stats }: { workspaceId: string; stats: Stats }) {
  const { tokenExpiresAt, overdueDeletes, abandonedPods, warmPods, secretsKey } = stats;
  const { may } = useRights();
  const left = (tokenExpiresAt ?? Infinity) - Date.now();
  return (
    <>
      {tokenExpiresAt !== undefined && left < EXPIRY_WARNING_MS && (
        <Notice
          tone={left > 0 ? "warn" : "bad"}
          title={
            <>
              The cluster token {left > 0 ? "expires" : "expired"} <Time at={tokenExpiresAt} />
            </>
          }
        >
          <span>
            Without it no pod can be started or deleted.{" "}
            {may.manage && <a href={href(workspaceId, "pool")}>Rotate the secret</a>}
          </span>
        </Notice>
      )}
      {overdueDeletes.length > 0 && (
        <Notice tone="bad" title={`${plural(overdueDeletes.length, "pod")} should have been deleted by now`}>
          <PodList pods={overdueDeletes} />
          <span>edgepool keeps trying.</span>
        </Notice>
      )}
      {abandonedPods.length > 0 && (
        <Notice tone="bad" title={`${plural(abandonedPods.length, "pod")} could not be deleted in the last 7 days`}>
          <PodList pods={abandonedPods} />
          <span>edgepool has given up on these. Delete any that still exist with kubectl.</span>
        </Notice>
      )}
      {warmPods.error && (
        <Notice tone="warn" title="A warm pod failed">
          <span class="prose">{sentence(warmPods.error)}</span>
        </Notice>
      )}
      {secretsKey.sealedWithOtherKeys > 0 && (
        <Notice
          tone="warn"
          title={`${plural(secretsKey.sealedWithOtherKeys, "value")} still encrypted with an earlier key`}
        >
          <span>
            Keep that key in <code>SECRETS_KEY</code> until this notice is gone.
          </span>
        </Notice>
      )}
    </>
  );
}
