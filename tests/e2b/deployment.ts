// The built Worker in workerd, with a namespace of the real cluster as the pool of each workspace.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";

import { e2bVariables, Edgepool } from "#client";

import { Pods } from "../../benches/lib/contenders.ts";
import { until } from "../../benches/lib/measure.ts";
import { Runtime } from "../../benches/lib/runtime.ts";
import { connectionTo, HARNESS_IMAGE, type Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import type { Sandbox } from "./sdks.ts";

export type Deployment = Awaited<ReturnType<typeof deploy>>;
export type Pool = Awaited<ReturnType<Deployment["pool"]>>;

/** Like E2B's image, this one has bash and Python, and runs as `user` in /home/user. */
export const LIKE_E2B = { image: "localhost/sandbox:dev", harnessImage: HARNESS_IMAGE };

/** A small or busy node may take longer than the default of 55 s to start many pods at once. */
const PATIENT = { apiHeaders: { prefer: "wait=300" }, requestTimeoutMs: 310_000 };

export async function deploy(cleanup: Cleanup, namespace: Namespace) {
  const runtime = await Runtime.start(cleanup, { outbound: namespace });
  const admin = new Edgepool({ url: runtime.url, token: runtime.secrets.ADMIN_TOKEN });
  return {
    runtime,

    /** A new workspace. By default its pods have the harness's own image, which starts soonest and lacks bash. */
    async pool(id: string, config: object = {}) {
      const workspace = admin.workspace(id);
      await workspace.create();
      await workspace.connect(connectionTo(namespace, { labels: { pool: id }, ...config }));
      const { token } = await workspace.createToken({ name: "agent", scopes: ["dispatch"] });
      const { E2B_API_URL: url = "" } = e2bVariables(runtime.url, id, token);
      const pods = async () => {
        const list = await new Pods(namespace).api.call<{ items: unknown[] }>("GET", `?labelSelector=pool%3D${id}`);
        return list.items.length;
      };
      return {
        workspace,
        /** For an SDK's calls, where the variables name another workspace. */
        options: { apiUrl: url, sandboxUrl: url, apiKey: token, ...PATIENT },
        pods,
        untilNoPods: () => until(`the pods of ${id} to go`, async () => (await pods()) === 0),
      };
    },
  };
}

export async function killedAfter(context: TestContext, creating: Promise<Sandbox>): Promise<Sandbox> {
  const sandbox = await creating;
  context.after(() => sandbox.kill());
  return sandbox;
}

/** Unlike `assert.rejects`, it checks the class and the message. */
export async function fails(work: Promise<unknown>, type: new (...args: never[]) => Error, message = /./) {
  await assert.rejects(work, (error: Error) => {
    assert.ok(error instanceof type, `${error.name} is no ${type.name}: ${error.message}`);
    assert.match(error.message, message);
    return true;
  });
}
