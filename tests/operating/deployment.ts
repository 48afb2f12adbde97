// The built Worker in workerd. It may call servers on loopback.

import { Edgepool, type NewJob } from "#client";

import { Runtime } from "../../benches/lib/runtime.ts";
import { connectionTo, type Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { LOCAL_POOLS } from "../../scripts/lib/dev/worker.ts";

export type Deployment = Awaited<ReturnType<typeof deploy>>;

export async function deploy(cleanup: Cleanup, namespace: Namespace) {
  const runtime = await Runtime.start(cleanup, { outbound: namespace, vars: LOCAL_POOLS });
  const open = (id: string, token = runtime.secrets.ADMIN_TOKEN) =>
    new Edgepool({ url: runtime.url, token }).workspace(id);
  return {
    runtime,
    open,

    /** A new workspace. With a config, its pool is the namespace. */
    async create(id: string, config?: object) {
      const workspace = open(id);
      await workspace.create();
      if (config) await workspace.connect(connectionTo(namespace, config));
      return workspace;
    },
  };
}

export function sh(runId: string, jobId: string, script: string): NewJob {
  return { runId, jobId, kind: "exec", spec: { command: ["sh", "-c", script] } };
}
