import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { ROOT } from "../../scripts/lib/dev/process.ts";
import { checkPage, fill, press, see } from "./browser.ts";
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
    await holder.getByRole("link", { name: "Tokens" }).click();
    await see(holder.getByRole("alert"), /lacks the permission manage/);
    await holder.getByRole("link", { name: /change workspace/ }).click();
    await see(holder, "Your token opens this workspace only");
    await holder.getByRole("link", { name: "shared" }).click();

    await press(page, "Revoke token viewer");
    await press(page.getByRole("dialog"), "Revoke");
    await see(holder, "You were signed out");
    assert.equal(await holder.evaluate(() => sessionStorage.length), 0);

    await page.getByRole("link", { name: /change workspace/ }).click();
    await press(page, "Delete workspace shared");
    await press(page.getByRole("dialog"), "Delete");
    await page.getByRole("row", { name: /shared/ }).waitFor({ state: "detached" });
    await assert.rejects(admin.workspace("shared").get(), { status: 404 });
    await checkPage(page, "workspaces");
  });

  test("a new token comes with E2B's variables, if it may dispatch", async (context) => {
    await admin.workspace("sandboxes").create();
    const page = await deployment.signedIn(context, "sandboxes");
    await page.getByRole("link", { name: "Tokens" }).click();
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
    await page.getByText("Use it with E2B's SDKs").click();
    await checkPage(page, "tokens-e2b");
    await create("read");
    assert.equal(await page.getByText("E2B").count(), 0);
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

  test("the page forbids inline script and framing, and API paths reach the Worker", async (context) => {
    const page = await deployment.newPage(context);
    const policy = (await page.goto(url))?.headers()["content-security-policy"] ?? "";
    assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
    assert.doesNotMatch(policy, /unsafe/);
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
