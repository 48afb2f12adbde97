// The two places where the demo's jobs can run.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import type { Body, Schemas } from "#client";

import { connectionTo, createNamespace } from "./cluster.ts";
import { ROOT, temporaryFolder, type Cleanup } from "./process.ts";
import { startServer } from "./server.ts";
import { LOCAL_POOLS } from "./worker.ts";

export interface Pool {
  description: string;
  /** The body that registers it. */
  connection: Body<"connect">;
  /** What the Worker needs in order to reach it. */
  vars: Record<string, string>;
  caPem?: string;
}

export async function clusterPool(cleanup: Cleanup): Promise<Pool> {
  const namespace = await createNamespace(cleanup, "edgepool-dev");
  return {
    description: `namespace ${namespace.name} of ${namespace.apiServerUrl}`,
    connection: connectionTo(namespace, { recordCommands: true }),
    vars: {},
    caPem: namespace.caPem,
  };
}

export async function localHarnessPool(cleanup: Cleanup, program: string): Promise<Pool> {
  const secret = randomBytes(24).toString("hex");
  const harness = await startServer(cleanup, [program], /listening on (\S+),/, {
    cwd: await temporaryFolder(cleanup),
    env: { ...process.env, PORT: "0", HARNESS_HOST: "127.0.0.1", HARNESS_SHARED_SECRET: secret },
  });
  const manifest = JSON.parse(
    await readFile(join(ROOT, "deploy/harness-pool.manifest.json"), "utf8"),
  ) as Schemas["ManifestPayload"];
  return {
    description: `a harness process on ${harness.address}`,
    connection: {
      config: {
        kind: "manifest",
        manifest: { ...manifest, baseUrl: `http://${harness.address}`, recordCommands: true },
      },
      secrets: { HARNESS_SHARED_SECRET: secret },
    },
    vars: LOCAL_POOLS,
  };
}
