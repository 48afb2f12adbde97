// Creating and deleting workspaces, and what a missing one or a missing pool leads to.

import assert from "node:assert/strict";
import { test } from "node:test";

import { checkPage, confirm, fill, follow, press, see, seeFieldError } from "./browser.ts";
import type { Deployment } from "./deployment.ts";
import { startRelay } from "./relay.ts";

export function workspaceTests(deployment: Deployment): void {
  const { admin } = deployment;

  test("a workspace whose pods cannot be deleted stays listed, with their count, until they are gone", async (context) => {
    const relay = await startRelay(context, deployment.namespace.apiServerUrl);
    const workspace = await deployment.connected("a-stuck", { apiServerUrl: relay.url });
    await Promise.all([workspace.openRun(), workspace.openRun()]);
    const page = await deployment.visit(context, "");
    relay.cut();
    await confirm(page, "Delete", "workspace a-stuck");
    const row = page.getByRole("row", { name: /a-stuck/ });
    await see(row, "Deleting, 2 pods left");
    await assert.rejects(workspace.get(), { status: 404 });
    await page.reload();
    await see(row, "Deleting, 2 pods left");
    await checkPage(page, "workspaces");
    relay.mend();
    await row.waitFor({ state: "detached" });
    await assert.rejects(workspace.getDeletion(), { status: 404 });
  });

  test("giving up on a deleted workspace's pods shows the command that deletes them", async (context) => {
    const workspace = await deployment.connected("a-lost");
    const { pods } = await (await workspace.openRun()).get();
    await workspace.replaceSecrets({ secrets: { apiToken: "refused" } });
    const page = await deployment.visit(context, "");
    await confirm(page, "Delete", "workspace a-lost");
    await confirm(page, "Give up", "on the pods of a-lost");
    await see(page, `kubectl delete pod ${pods[0]?.name ?? ""}`);
    await assert.rejects(workspace.get(), { status: 404 });
  });

  test("a missing workspace or pool links to the page that mends it, and a taken id is refused", async (context) => {
    await admin.workspace("taken").create();
    const page = await deployment.visit(context, "absent/runs");
    await follow(page.getByRole("alert"), "Choose or create a workspace");
    await press(page, "New workspace");
    await page.keyboard.type("taken\n");
    await seeFieldError(page, "Id", /already exists/);
    await fill(page, { Id: "absent" });
    await page.keyboard.press("Enter");
    await see(page, "Connect a pool");

    await follow(page, "Drain");
    await page.getByRole("link", { name: "Connect a pool" }).waitFor();
    await follow(page, "Runs");
    await press(page, "Run a command");
    await page.keyboard.type("true");
    await press(page, "Run");
    await see(page.getByRole("alert"), "Connect a pool");
    assert.doesNotMatch(await page.getByRole("alert").innerText(), /POST/);
    await follow(page.getByRole("alert"), "Connect a pool");
    await page.getByRole("heading", { name: "Connect a pool" }).waitFor();
  });
}
