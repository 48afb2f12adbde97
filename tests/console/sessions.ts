// Which tabs a sign-out or a refused token affects.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import type { Page } from "playwright-core";

import { fill, follow, press, see } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export function sessionTests(deployment: Deployment): void {
  const { url, admin, adminToken } = deployment;

  async function remembered(context: TestContext, workspace: string, token: string): Promise<Page> {
    const page = await deployment.newPage(context);
    await page.goto(url);
    await fill(page, { Token: token, Workspace: workspace });
    await page.getByLabel("Stay signed in").check();
    await press(page, "Sign in");
    await see(page, "Signed in as");
    return page;
  }
  async function secondTab(page: Page, fragment: string): Promise<Page> {
    const tab = await page.context().newPage();
    await tab.goto(`${url}/${fragment}`);
    return tab;
  }
  const seeForm = (page: Page) => page.getByRole("heading", { name: "Sign in" }).waitFor();

  test("signing out ends the session of every tab", async (context) => {
    await admin.workspace("tabs").create();
    const page = await remembered(context, "tabs", adminToken);
    const link = `#token=${adminToken}&workspace=tabs`;
    const tabs = [await secondTab(page, "#/tabs"), await secondTab(page, link)];
    const away = await secondTab(page, link);
    for (const tab of [...tabs, away]) await see(tab, "Signed in as admin");
    await away.goto(deployment.otherSite);

    await press(page, "Sign out");
    await away.goto(`${url}/#/tabs`);
    for (const tab of [page, ...tabs, away]) {
      await seeForm(tab);
      assert.ok(!(await tab.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).includes(adminToken));
    }
  });

  test("a revoked link or another workspace's URL is refused in its tab alone", async (context) => {
    const workspace = admin.workspace("home");
    await Promise.all([workspace.create(), admin.workspace("abroad").create()]);
    const [own, revoked] = [
      await workspace.createToken({ name: "own", scopes: ["read"] }),
      await workspace.createToken({ name: "old", scopes: ["read"] }),
    ];
    await workspace.revokeToken(revoked.id);
    const page = await remembered(context, "home", own.token);

    await see(await secondTab(page, `#token=${revoked.token}&workspace=home`), "You were signed out");
    const abroad = await secondTab(page, "#/abroad/runs");
    await see(abroad, "Your token does not open this workspace");
    await follow(abroad, "Go back to home");
    await see(abroad, "Signed in as own");
    await page.reload();
    await see(page, "Signed in as own");
  });

  test("a link with a bad token and no workspace gives the sign-in form", async (context) => {
    const page = await deployment.newPage(context);
    await page.goto(`${url}/#token=wrong`);
    await seeForm(page);
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  });
}
