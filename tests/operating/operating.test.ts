// What a team uses to operate a pool, with the built Worker in workerd and the real cluster.

import { after, describe } from "node:test";

import { createNamespace } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { metricsTests } from "./metrics.ts";
import { oidcTests } from "./oidc.ts";
import { searchTests } from "./search.ts";
import { webhookTests } from "./webhooks.ts";

const cleanup = new Cleanup();
const namespace = await setUp(cleanup, () => createNamespace(cleanup, "edgepool-operating"));
after(() => cleanup.run());

// Each group has a workerd of its own, as most of them kill it.
describe("operating a pool", { timeout: 600_000, concurrency: true }, () => {
  describe("metrics", { concurrency: 1 }, () => metricsTests(cleanup, namespace));
  describe("webhooks", { concurrency: 1 }, () => webhookTests(cleanup, namespace));
  describe("sign-in by OIDC", { concurrency: 1 }, () => oidcTests(cleanup, namespace));
  describe("search", { concurrency: 1 }, () => searchTests(cleanup, namespace));
});
