// Tokens: making and revoking them, and what the console offers to each.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import type { Page } from "playwright-core";

import { ROOT } from "../../scripts/lib/dev/process.ts";
import { checkPage, confirm, fill, follow, PHONE, press, see } from "./browser.ts";
import { sh, type Deployment } from "./deployment.ts";

export function accessTests(deployment: Deployment): void {
  const { url, admin } = deployment;

  test("a token is made by keyboard, is limited to its scopes, and signs its holder out when revoked", async (context) => {
    await deployment.connected("shared");
    const page = await deployment.signedIn(context, "shared");
    await page.getByRole("link", { name: "Tokens" }).press("Enter");
    await see(page, "No tokens yet");
    await page.locator("h1:focus").waitFor();
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await page.getByRole("dialog").waitFor();
    await page.keyboard.type("viewer");
    await checkPage(page, "new-token");
    for (const key of ["Tab", "Tab", "Space", "Enter"]) await page.keyboard.press(key);
    const token = await page.getByLabel("The new token").innerText();
    await see(page.getByRole("row", { name: /viewer/ }), "dispatch, read");
    await page.getByRole("button", { name: "New token" }).and(page.locator(":focus")).waitFor();
    await checkPage(page, "tokens");

    const holder = await deployment.signedIn(context, "shared", token);
    await see(holder, "Slots in use");
    assert.equal(holder.url(), `${url}/#/shared`);
    assert.equal(await holder.evaluate(() => localStorage.length), 0);
    await holder.reload();
    await holder.goto(`${url}/#/shared/tokens`);
    await see(holder, "This page needs a token with the scope manage");
    await holder.getByRole("link", { name: /change workspace/ }).click();
    await see(holder, "Your token opens this workspace only");
    await holder.getByRole("link", { name: "shared" }).click();

    await confirm(page, "Revoke", "token viewer");
    await see(holder, "You were signed out");
    assert.equal(await holder.evaluate(() => sessionStorage.length), 0);

    await page.getByRole("link", { name: /change workspace/ }).click();
    await confirm(page, "Delete", "workspace shared");
    await page.getByRole("row", { name: /shared/ }).waitFor({ state: "detached" });
    await assert.rejects(admin.workspace("shared").get(), { status: 404 });
  });

  test("a new token comes with E2B's variables, if it may dispatch", async (context) => {
    await admin.workspace("sandboxes").create();
    const page = await deployment.visit(context, "sandboxes/tokens");
    const create = async (scope: string) => {
      await press(page, "New token");
      await fill(page, { Name: scope });
      await page.getByLabel("dispatch", { exact: true }).uncheck();
      await page.getByLabel(scope, { exact: true }).check();
      await press(page, "Create");
      await see(page, `Copy the token ${scope} now`);
      return page.getByLabel("The new token").innerText();
    };
    for (const scope of ["dispatch", "manage"]) {
      const token = await create(scope);
      assert.deepEqual((await page.getByLabel("E2B's variables").textContent())?.split("\n"), [
        `export E2B_API_URL=${url}/workspaces/sandboxes/e2b`,
        `export E2B_SANDBOX_URL=${url}/workspaces/sandboxes/e2b`,
        `export E2B_API_KEY=${token}`,
        "export E2B_DOMAIN=edgepool.invalid",
        "export E2B_VALIDATE_API_KEY=false",
      ]);
    }
    await create("read");
    assert.equal(await page.getByRole("main").getByText("E2B").count(), 0);

    await follow(page, "E2B");
    await see(page, "export E2B_API_KEY=TOKEN");
    await press(page, "New token");
    await page.keyboard.type("sdk\n");
    await see(page, "These hold the token sdk");
    const key = /E2B_API_KEY=(.*)/.exec(await page.getByLabel("E2B's variables").innerText())?.[1] ?? "";
    assert.equal((await deployment.open("sandboxes", key).whoami()).name, "sdk");
    await checkPage(page, "e2b");
  });

  test("a token that may only dispatch gets an overview of its runs, and no error", async (context) => {
    const workspace = await deployment.connected("dispatcher", { image: "runner::bad" });
    await workspace.runJob(sh("mine", "job", "true"));
    for (const runId of [undefined, "mine"]) {
      const { token } = await workspace.createToken({ name: "ci", scopes: ["dispatch"], runId });
      const page = await deployment.signedIn(context, "dispatcher", token);
      await see(page.getByRole("status"), "Your token shows runs only");
      await page.getByRole("link", { name: "mine" }).waitFor();
      assert.equal(await page.getByRole("alert").count(), 0);
      if (!runId) await checkPage(page, "overview-dispatch");
    }
    await workspace.delete();
  });

  test("a read token and a pinned one are named, and are offered only what they may do", async (context) => {
    const workspace = await deployment.connected("limited");
    await workspace.drain();
    await workspace.dispatch(sh("mine", "waits", "true"));
    const offered = (page: Page) => page.getByRole("navigation").getByRole("link").allInnerTexts();

    const read = await workspace.createToken({ name: "auditor", scopes: ["read"] });
    const reader = await deployment.signedIn(context, "limited", read.token, "mine");
    await see(reader, "Signed in as auditor (read)");
    await see(reader, "Waiting for the drain to end");
    assert.deepEqual(await offered(reader), ["Overview", "Runs", "Events", "Pool", "Drain", "Jobs", "Pods", "Events"]);
    assert.equal(await reader.getByRole("button", { name: /^(Run a|Release|Stop)/ }).count(), 0);
    for (const [tab, text] of Object.entries({
      Overview: "Slots in use",
      Runs: "mine",
      Pool: "Local cluster",
      Drain: "Began",
    })) {
      await follow(reader, tab);
      await reader.getByRole("heading", { name: tab, level: 1 }).waitFor();
      await see(reader, text);
      const buttons = await reader.getByRole("main").getByRole("button").allInnerTexts();
      assert.deepEqual(buttons, tab === "Runs" ? ["Filter"] : []);
    }

    const pin = await workspace.createToken({ name: "guest", scopes: ["dispatch"], runId: "mine", jobIdPrefix: "g-" });
    const guest = await deployment.signedIn(context, "limited", pin.token);
    await see(guest, "Signed in as guest (dispatch; only run mine)");
    assert.deepEqual(await offered(guest), ["Overview", "Runs"]);
    await press(guest, "Run a command");
    assert.equal(await guest.getByLabel("Run id").count(), 0);
    await guest.keyboard.type("true");
    await press(guest, "Run");
    await guest.getByRole("region", { name: /^Job g-/ }).waitFor();
    await workspace.delete();
  });

  test("on a phone, a token's pins, its expiry and Revoke are on the screen", async (context) => {
    const workspace = admin.workspace("phone");
    await workspace.create();
    const name = "a-rather-long-name-for-the-token-of-a-browser";
    await workspace.createToken({
      name,
      scopes: ["dispatch", "read"],
      runId: "pr-8",
      jobIdPrefix: "pr-8-",
      ttlSeconds: 9000,
    });
    const page = await deployment.visit(context, "phone/tokens");
    await page.setViewportSize(PHONE);
    for (const text of ["only run pr-8, job ids pr-8-", "in 2 h", /^Revoke$/]) {
      const box = (await page.getByText(text).boundingBox()) ?? assert.fail(`${String(text)} is hidden`);
      assert.ok(box.x + box.width <= PHONE.width, `${String(text)} is off the screen`);
    }
    await confirm(page, "Revoke", `token ${name}`);
    await see(page, "No tokens yet");
  });

  test("the page forbids inline script and framing, and API paths reach the Worker", async (context) => {
    const page = await deployment.newPage(context);
    const policy = (await page.goto(url))?.headers()["content-security-policy"] ?? "";
    assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy.replace("style-src 'self' 'unsafe-inline';", ""), /unsafe/);
    for (const [path, reason] of [
      ["/workspaces", "invalid_token"],
      ["/workspaces/main.js", "invalid_token"],
      ["/nothing", "unknown_route"],
    ] as const) {
      assert.match((await (await page.goto(url + path))?.text()) ?? "", new RegExp(reason));
    }
    assert.deepEqual(
      await (await fetch(`${url}/openapi.json`)).json(),
      JSON.parse(await readFile(join(ROOT, "src/api/openapi.json"), "utf8")),
    );
  });
}
