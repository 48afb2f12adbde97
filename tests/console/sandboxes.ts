// Runs that were made through E2B's API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { loadSdks } from "../e2b/sdks.ts";
import { checkPage, confirm, download, follow, see } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export function sandboxTests(deployment: Deployment): void {
  test("a sandbox is named as one, shows its metadata, timeout, files and events, and can be released", async (context) => {
    const workspace = await deployment.connected("agents");
    const { token } = await workspace.createToken({ name: "agent", scopes: ["dispatch"] });
    const { Sandbox } = (await loadSdks(deployment.url, workspace.id, token)).new;
    const patient = { apiHeaders: { prefer: "wait=300" }, requestTimeoutMs: 310_000 };
    const sandbox = await Sandbox.create({ ...patient, metadata: { task: "triage" }, timeoutMs: 9_000_000 });
    await sandbox.commands.run("echo found > notes");

    const page = await deployment.visit(context, "agents/runs");
    await page.getByRole("row", { name: `${sandbox.sandboxId} task=triage Ready E2B sandbox agent` }).waitFor();
    await follow(page, sandbox.sandboxId);
    for (const text of ["E2B sandbox", "Expiresin 2 h"]) await see(page.locator("main > header"), text);
    await see(page, "Commands from E2B's SDKs are not jobs");
    await checkPage(page, "run-sandbox");
    await follow(page, "Files");
    assert.equal((await download(page, "Download notes")).toString(), "found\n");
    await follow(page.getByRole("main"), "Events");
    await see(page.getByRole("row", { name: /^process\.started/ }), "agent");
    await checkPage(page, "run-events");

    await confirm(page, "Release", `run ${sandbox.sandboxId}`);
    await see(page.locator("main > header"), "Released");
    assert.equal(await sandbox.isRunning(), false);
    await workspace.delete();
  });
}
