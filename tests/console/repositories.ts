// Runs that start with a checkout from the repository cache.

import assert from "node:assert/strict";
import { test } from "node:test";

import { poolWithGitServer } from "../../benches/lib/git-server.ts";
import { Cleanup } from "../../scripts/lib/dev/process.ts";
import { checkPage, see } from "./browser.ts";
import { sh, type Deployment } from "./deployment.ts";

export function repositoryTests(deployment: Deployment): void {
  test("a run shows its source, and says once that its mirror is stale", async (context) => {
    const cleanup = new Cleanup();
    context.after(() => cleanup.run());
    const pool = await poolWithGitServer(cleanup);
    const repos = [{ key: "app", url: `git://${pool.address}/app` }];
    await pool.setUp({ repos });
    const commit = await pool.onServer("git init -q app; cd app; git commit -q --allow-empty -m 1; git rev-parse HEAD");
    const workspace = deployment.admin.workspace("checkouts");
    await workspace.create();
    await workspace.connect(pool.connection({ repos }));
    const source = { repo: "app", ref: "main" };
    await workspace.openRun({ runId: "fresh", source });
    await pool.onServer("rm -r app");
    await workspace.runJob({ ...sh("stale", "status", "git status"), source });
    const { notices: [notice] = [] } = await workspace.getRun("stale");

    const page = await deployment.visit(context, "checkouts/runs/stale");
    await see(page.locator("main > header"), `app · main · ${commit.slice(0, 12)}`);
    await see(page, "On branch main");
    assert.equal(await page.getByText(notice?.message ?? assert.fail("the run has no notice")).count(), 1);
    await checkPage(page, "run-source");
    await workspace.delete();
  });
}
