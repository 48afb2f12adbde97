// E2B's own SDKs, unchanged, against the built Worker and the real cluster.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { after, describe, test } from "node:test";
import { promisify } from "node:util";

import { allowClaims, createNamespace, HARNESS_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { commandTests } from "./commands.ts";
import { controlTests } from "./control.ts";
import { deploy, LIKE_E2B } from "./deployment.ts";
import { fileTests } from "./files.ts";
import { pausingTests } from "./pausing.ts";
import { runTests } from "./runs.ts";
import { loadSdks } from "./sdks.ts";

const PYTHONS = process.env.EDGEPOOL_E2B_PYTHONS?.split(":");
if (!PYTHONS) throw new Error("run this suite with scripts/test e2b, which installs the SDKs for Python");

const cleanup = new Cleanup();
const { namespace, deployment, main, stored, sdks } = await setUp(cleanup, async () => {
  const namespace = await createNamespace(cleanup, "edgepool-e2b");
  await allowClaims(namespace);
  const deployment = await deploy(cleanup, namespace);
  const resources = { requests: { cpu: "10m", memory: "16Mi" }, limits: { cpu: "1", memory: "256Mi" } };
  const main = await deployment.pool("main", { ...LIKE_E2B, resources, imageVariants: { small: HARNESS_IMAGE } });
  const stored = await deployment.pool("stored", { storage: { size: "100Mi" } });
  return {
    namespace,
    deployment,
    main,
    stored,
    sdks: await loadSdks(deployment.runtime.url, "main", main.options.apiKey),
  };
});
after(() => cleanup.run());

describe("E2B's SDKs", { timeout: 600_000, concurrency: true }, () => {
  for (const [version, sdk] of Object.entries(sdks)) {
    describe(`the ${version} one for JavaScript`, () => {
      describe("the control plane", () => controlTests(sdk, main));
      describe("in a sandbox", async () => {
        const sandbox = await sdk.Sandbox.create({ envs: { FROM: "create", KEPT: "kept" }, timeoutMs: 600_000 });
        after(() => sandbox.kill());
        describe("commands", { concurrency: 3 }, () => commandTests(sdk, sandbox, main));
        describe("files", { concurrency: 3 }, () => fileTests(sdk, sandbox, main));
      });
    });
  }
  for (const [index, python] of PYTHONS.entries()) {
    for (const style of ["Sync", "Async"]) {
      test(`the ${index ? "new" : "old"} one for Python: ${style}`, async () => {
        const env = { ...process.env, STORED_URL: stored.options.apiUrl, STORED_KEY: stored.options.apiKey };
        await promisify(execFile)(python, [join(import.meta.dirname, "python_sdk.py"), style], { env });
      });
    }
  }
  describe("a sandbox is a run", () => runTests(sdks.new, deployment, () => deploy(cleanup, namespace)));
  describe("in a pool with storage", () => pausingTests(sdks, stored));
});

test("no pod is left", { timeout: 300_000 }, async () => {
  await main.untilNoPods();
  await stored.untilNoPods();
});
