// One file runs both groups, so that they share a Worker and a namespace.

import { after, describe } from "node:test";

import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { connectionTests } from "./connection.ts";
import { deploy } from "./deployment.ts";
import { transportTests } from "./transport.ts";

describe("cat-factory as a client", { concurrency: true, timeout: 600_000 }, async () => {
  const cleanup = new Cleanup();
  const deployment = await setUp(cleanup, deploy);
  after(() => cleanup.run());
  connectionTests(deployment, cleanup);
  transportTests(deployment, cleanup);
});
