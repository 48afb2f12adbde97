import type { Connection, Schemas } from "#client";

import { Facts, Time } from "../../ui/layout.tsx";
import { payloadOf } from "./payload.ts";

export function Summary({ connection }: { connection: Connection }) {
  const pool = payloadOf(connection.config) as Partial<Schemas["KubernetesPayload"]>;
  const mono = (text?: string) => text && <span class="mono">{text}</span>;
  const amounts = (given: Record<string, string> = {}) =>
    Object.entries(given)
      .map((amount) => amount.join(" "))
      .join(", ");
  return (
    <Facts
      facts={{
        Name: connection.label,
        Kind: connection.kind,
        Address: mono(connection.baseUrl),
        Namespace: mono(pool.namespace),
        Image: mono(pool.image),
        "Pods at once": pool.maxRuns,
        Requests: amounts(pool.resources?.requests),
        Limits: amounts(pool.resources?.limits),
        Sizes: Object.keys(pool.resourcesBySize ?? {}).join(", "),
        "Warm pods": pool.warmPool?.reduce((sum, { size }) => sum + size, 0),
        Volumes: pool.storage?.size,
        Secrets: mono(connection.secretKeys.join(", ")),
        Connected: <Time at={connection.connectedAt} />,
      }}
    />
  );
}
