// Runs that were made through E2B's API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { loadSdks } from "../e2b/sdks.ts";
import { checkPage, confirm, download, follow, see } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export function sandboxTests(deployment: Deployment): void {
  test("a sandbox shows its metadata, its timeout, its files and its commands' events, and can be released", async (context) => {
    const workspace = await deployment.connected("agents");
    const { token } = await workspace.createToken({ name: "agent", scopes: ["dispatch"] });
    const { Sandbox } = (await loadSdks(deployment.url, workspace.id, token)).new;
    const patient = { apiHeaders: { prefer: "wait=300" }, requestTimeoutMs: 310_000 };
    const sandbox = await Sandbox.create({ ...patient, metadata: { task: "triage" }, timeoutMs: 9_000_000 });
    await sandbox.commands.run("echo found > notes");

    const page = await deployment.visit(context, "agents/runs");
    await see(page.getByRole("row", { name: sandbox.sandboxId }), "task=triage");
    await checkPage(page, "runs-sandbox");
    await follow(page, sandbox.sandboxId);
    await see(page.locator("main > header"), /in 2 h/);
    await checkPage(page, "run-sandbox");
    await follow(page, "Files");
    assert.equal((await download(page, "Download notes")).toString(), "found\n");
    await follow(page.getByRole("main"), "Events");
    await see(page, "run.");
    await checkPage(page, "run-sandbox-events");
    await follow(page, "Pods");
    await see(page, "lines so far");
    await checkPage(page, "run-sandbox-pods");

    await confirm(page, "Release", `run ${sandbox.sandboxId}`);
    await see(page.locator("main > header"), "Released");
    assert.equal(await sandbox.isRunning(), false);
    await checkPage(page, "run-sandbox-released");
    await workspace.delete();
  });
}
