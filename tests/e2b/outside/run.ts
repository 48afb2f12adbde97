// Runs LangChain's and Inspect AI's tests of a sandbox over edgepool. They come from their wheels, through pytest.

import { spawn } from "node:child_process";
import { once } from "node:events";

import { e2bVariables } from "#client";

import { main } from "../../../benches/lib/measure.ts";
import { createNamespace } from "../../../scripts/lib/dev/cluster.ts";
import { temporaryFolder } from "../../../scripts/lib/dev/process.ts";
import { deploy, LIKE_E2B } from "../deployment.ts";

await main(async (cleanup) => {
  const deployment = await deploy(cleanup, await createNamespace(cleanup, "edgepool-e2b-suites"));
  const { options, untilNoPods } = await deployment.pool("main", LIKE_E2B);
  // With no other variables, neither library finds a key or a setting that would make it call a service of its own.
  const home = await temporaryFolder(cleanup);
  const own = { PATH: process.env.PATH, HOME: home, PYTHONDONTWRITEBYTECODE: "1" };
  const env = { ...own, ...e2bVariables(deployment.runtime.url, "main", options.apiKey) };
  const flags = ["--asyncio-mode=auto", "-p", "no:cacheprovider", "-q", "-rxXs", "--tb=short"];
  const pytest = spawn("pytest", [...flags, import.meta.dirname], {
    cwd: home,
    env,
    stdio: "inherit",
  });
  await once(pytest, "exit");
  if (pytest.exitCode !== 0) throw new Error("pytest failed");
  await untilNoPods();
});
