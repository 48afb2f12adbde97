// One deployment serves every story, as starting it costs more than any of them.

import { after, describe, test } from "node:test";

import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { accessStories } from "./access.ts";
import { clientStories } from "./client.ts";
import { deploy } from "./deployment.ts";
import { journey, poolStories } from "./pool.ts";
import { runStories } from "./runs.ts";

const cleanup = new Cleanup();
after(() => cleanup.run());
const deployment = await setUp(cleanup, deploy);

// First, while the deployment is empty.
test("from an empty deployment to a finished job", (context) => journey(deployment, context));
// Each has a workspace of its own, and spends much of its time waiting for pods.
describe("in use", { concurrency: 3 }, () => {
  poolStories(deployment);
  runStories(deployment);
  accessStories(deployment);
  clientStories(deployment);
});
