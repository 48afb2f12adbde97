// The built Worker and a namespace that allows claims. Each test has a workspace of its own in them.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import type { TestContext } from "node:test";

import { Edgepool, type Phase, type RunHandle } from "#client";

import { claimOf, Pods } from "../../benches/lib/contenders.ts";
import { until } from "../../benches/lib/measure.ts";
import { Runtime } from "../../benches/lib/runtime.ts";
import { webSocketThrough } from "../../cli/src/network.ts";
import { allowClaims, connectionTo, createNamespace, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { ROOT, temporaryFolder, type Cleanup } from "../../scripts/lib/dev/process.ts";

export type Deployment = Awaited<ReturnType<typeof deploy>>;

const FINALIZER = "example.com/held";
export const STORAGE = { size: "64Mi" };
export const PERSISTENT = { options: { persistent: true } };

export const untilPhase = (run: RunHandle, phase: Phase) =>
  until(`the phase ${phase}`, async () => (await run.get()).phase === phase);

export async function deploy(cleanup: Cleanup) {
  const [namespace, withoutClaims, home] = await Promise.all([
    createNamespace(cleanup, "edgepool-volumes"),
    createNamespace(cleanup, "edgepool-no-volumes"),
    temporaryFolder(cleanup),
  ]);
  await allowClaims(namespace);
  const runtime = await Runtime.start(cleanup, { outbound: namespace });
  const webSocket = await webSocketThrough(undefined);
  const admin = new Edgepool({ url: runtime.url, token: runtime.secrets.ADMIN_TOKEN, webSocket });
  const inside = (args: string[], input?: string) => kubectl([`--namespace=${namespace.name}`, ...args], input);

  const pods = new Pods(namespace);
  const { claims } = pods;

  /** The names of the pods that mount the claim. */
  const podsOn = async (claim: string) =>
    (await pods.list()).filter((pod) => claimOf(pod) === claim).map(({ metadata }) => metadata.name);
  const hasClaim = async (name: string) => (await claims.send("GET", `/${name}`)).status !== 404;

  async function pool(config: object = {}, where = namespace) {
    const workspace = admin.workspace(`w-${randomBytes(4).toString("hex")}`);
    await workspace.create();
    await workspace.connect(connectionTo(where, { storage: STORAGE, ...config }));
    const env = {
      ...{ EDGEPOOL_URL: runtime.url, EDGEPOOL_TOKEN: runtime.secrets.ADMIN_TOKEN, EDGEPOOL_WORKSPACE: workspace.id },
      NODE_COMPILE_CACHE: join(home, "compiled"),
    };
    /** Starts the command line. `exits` asserts its code, and returns all that it printed. */
    function start(args: string[]) {
      let output = "";
      const child = execFile(process.execPath, [join(ROOT, "cli/src/main.ts"), ...args], { cwd: home, env });
      cleanup.add(() => Promise.resolve(child.kill()));
      for (const stream of [child.stdout, child.stderr]) stream?.on("data", (text: string) => (output += text));
      const closed = once(child, "close");
      return {
        child,
        prints: (text: string) => until(text, () => output.includes(text) || child.exitCode !== null),
        async exits(code: number) {
          await closed;
          assert.equal(child.exitCode, code, output);
          return output;
        },
      };
    }
    return {
      workspace,
      /** Opens a persistent run that holds the file `kept`. */
      open: async () => {
        const run = await workspace.openRun(PERSISTENT);
        await run.files.write("kept", "the same");
        const view = await run.get();
        return { run, claim: view.persistent?.claim ?? assert.fail(), pod: view.pods[0]?.name ?? assert.fail() };
      },
      start,
      edgepool: (code: number, args: string[]) => start(args).exits(code),
    };
  }

  return {
    ...{ runtime, namespace, withoutClaims, home, inside, claims, pool, podsOn, hasClaim },
    untilClaimIsGone: (name: string) => until(`the claim ${name} to go`, async () => !(await hasClaim(name))),

    /** Keeps an object from going, until the returned function is called or the test ends. */
    hold: async (context: TestContext, object: string) => {
      const patch = (metadata: object) => inside(["patch", object, "--patch", JSON.stringify({ metadata })]);
      await patch({ finalizers: [FINALIZER] });
      const letGo = () => patch({ "$deleteFromPrimitiveList/finalizers": [FINALIZER] });
      context.after(() => letGo().catch(() => undefined));
      return letGo;
    },
  };
}
