// All tests share one deployment, as starting it takes longer than any of them.

import { after, describe, test } from "node:test";

import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { accessTests } from "./access.ts";
import { clientTests } from "./client.ts";
import { deploy } from "./deployment.ts";
import { editingTests } from "./editing.ts";
import { inPodTests } from "./in-pod.ts";
import { monitoringTests } from "./monitoring.ts";
import { newJobTests } from "./new-job.ts";
import { operatingTests } from "./operating.ts";
import { outputTests } from "./output.ts";
import { journey, poolTests } from "./pool.ts";
import { repositoryTests } from "./repositories.ts";
import { runTests } from "./runs.ts";
import { sandboxTests } from "./sandboxes.ts";
import { sessionTests } from "./sessions.ts";
import { signInTests } from "./sign-in.ts";
import { workspaceTests } from "./workspaces.ts";

const cleanup = new Cleanup();
after(() => cleanup.run());
const deployment = await setUp(cleanup, deploy);

// First, while the deployment is empty.
test("from an empty deployment to a finished job", (context) => journey(deployment, context));
// Each has a workspace of its own, and spends much of its time waiting for pods.
describe("in use", { concurrency: 4 }, () => {
  outputTests(deployment);
  workspaceTests(deployment);
  repositoryTests(deployment);
  poolTests(deployment);
  editingTests(deployment);
  runTests(deployment);
  newJobTests(deployment);
  inPodTests(deployment);
  sandboxTests(deployment);
  monitoringTests(deployment);
  sessionTests(deployment);
  accessTests(deployment);
  signInTests(deployment);
  operatingTests(deployment);
  clientTests(deployment);
});
