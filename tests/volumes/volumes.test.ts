// Persistent runs, from the client and the command line to real pods and claims.

import { after, describe } from "node:test";

import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";
import { claimTests } from "./claims.ts";
import { commandLineTests } from "./command-line.ts";
import { deploy } from "./deployment.ts";
import { pausingTests, restartTests } from "./pausing.ts";

const cleanup = new Cleanup();
const deployment = await setUp(cleanup, deploy);
after(() => cleanup.run());

describe("persistent runs", { timeout: 600_000, concurrency: 10 }, () => {
  commandLineTests(deployment);
  pausingTests(deployment);
  claimTests(deployment);
});

describe("a restart of the Worker", { timeout: 300_000 }, () => restartTests(deployment));
