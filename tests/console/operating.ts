// Changing a pool that others use too: conflicts, tested rotations, shares and drains.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { checkPage, confirm, field, fill, follow, press, see, seeFieldError } from "./browser.ts";
import { sh, type Deployment } from "./deployment.ts";

export function operatingTests(deployment: Deployment): void {
  test("saving over someone else's change is refused, until the form has their settings", async (context) => {
    const workspace = await deployment.connected("contested");
    const config = async () => (await workspace.getConnection()).connection?.config;
    const page = await deployment.visit(context, "contested/pool");
    await press(page, "Edit");
    await fill(page, { Name: "Mine" });
    await workspace.patchConnection({ config: { kubernetes: { maxRuns: 9 } } });
    await press(page, "Save");
    await see(page.getByRole("alert"), /Someone else has changed the connection/);
    await checkPage(page, "edit-conflict");
    assert.partialDeepStrictEqual(await config(), { kubernetes: { label: "Local cluster", maxRuns: 9 } });

    await press(page, "Load the current settings");
    await until("the form to be replaced", async () => (await field(page, "Name").inputValue()) === "Local cluster");
    await fill(page, { Name: "Mine" });
    await press(page, "Save");
    await see(page, "The test passed");
    assert.partialDeepStrictEqual(await config(), { kubernetes: { label: "Mine", maxRuns: 9 } });
    assert.doesNotMatch(JSON.stringify(await config()), /recordCommands/);
  });

  test("a secret that fails its test replaces a working one only on request", async (context) => {
    const workspace = await deployment.connected("rotated");
    const works = async () => (await workspace.testConnection({ stored: true })).ok;
    const page = await deployment.visit(context, "rotated/pool");
    await press(page, "Rotate secrets");
    await page.keyboard.type("wrong\n");
    await see(page.getByRole("dialog").getByRole("listitem").filter({ hasText: "Failed:" }), /token/);
    await checkPage(page, "rotate-failed");
    assert.equal(await works(), true);

    await press(page, "Save anyway");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await see(page, "The test failed");
    assert.equal(await works(), false);
  });

  test("a token gets a share, its excess says so, and a drain is begun, shown and ended", async (context) => {
    const workspace = await deployment.connected("drained");
    const page = await deployment.visit(context, "drained/tokens");
    await press(page, "New token");
    await page.getByText("Limit its share of the pool").click();
    await fill(page, { Name: "ci", "Runs at once": "one", "Highest priority": "-5" });
    await press(page, "Create");
    await seeFieldError(page, "Runs at once", /whole number/);
    await fill(page, { "Runs at once": "1" });
    await checkPage(page, "new-token-share");
    await press(page, "Create");
    const ci = deployment.open("drained", await page.getByLabel("The new token").innerText());
    await see(page.getByRole("row", { name: /^ci/ }), "1 run, priority -5");
    assert.partialDeepStrictEqual(await ci.whoami(), { maxRuns: 1, maxPriority: -5 });

    await ci.runJob(sh("first", "first", "true"));
    await ci.dispatch(sh("second", "second", "true"));
    await follow(page, "Overview");
    await see(page, "Waiting for its caller's other runs to end");
    await follow(page, "Drain");
    await see(page, "The pool takes new runs");
    await confirm(page, "Drain", "the pool");
    await see(page, "The pool is being drained");
    await page.getByRole("link", { name: "first" }).waitFor();
    await checkPage(page, "drain");
    await follow(page, "Overview");
    await see(page, "Slots in use");
    await see(page, "1 pod left, with 0 unfinished jobs. 1 run in the queue.");
    await see(page, "Waiting for the drain to end");
    await workspace.releaseRun("first");
    await see(page, "The pool is drained");
    await follow(page, "Go to the drain");
    await press(page, "End the drain");
    await see(page, "The pool takes new runs");
    assert.equal((await workspace.getDrain()).draining, false);
    await workspace.delete();
  });
}
