// Signing in by a one-time link, and through Cloudflare Access.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { Cleanup } from "../../scripts/lib/dev/process.ts";
import { newKey, startIssuer } from "../operating/issuer.ts";
import { checkPage, confirm, fill, follow, press, see, seeFieldError } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

const ACCESS_BUTTON = "Sign in with Cloudflare Access";

export function signInTests(deployment: Deployment): void {
  const { url, admin } = deployment;

  test("a link's code opens its run once, and leaves the address bar", async (context) => {
    const workspace = await deployment.connected("linked");
    await workspace.drain();
    await workspace.putRun("a b+c", {});
    const link = await workspace.createSignInCode({ runId: "a b+c" });
    const page = await deployment.newPage(context);
    await page.goto(link.url);
    await page.getByRole("heading", { name: "a b+c" }).waitFor();
    assert.equal(page.url(), `${url}/#/linked/runs/a%20b%2Bc`);
    await page.reload();
    await page.getByRole("heading", { name: "a b+c" }).waitFor();

    const latecomer = await deployment.newPage(context);
    await latecomer.goto(link.url);
    await see(latecomer.getByRole("alert"), /has been used or has expired/);
    assert.equal(latecomer.url(), page.url());
    await checkPage(latecomer, "sign-in-used-code");

    // In an open console, a link changes only the fragment.
    await latecomer.goto((await workspace.createSignInCode()).url);
    await see(latecomer, "Slots in use");
    assert.equal(latecomer.url(), `${url}/#/linked`);
    await workspace.delete();
  });

  test("an expired code, or a link that was cut short, gives the form with the reason", async (context) => {
    await admin.workspace("late").create();
    const link = await admin.workspace("late").createSignInCode({ ttlSeconds: 1 });
    await until("the code to expire", () => Date.now() > link.expiresAt);
    const page = await deployment.newPage(context);
    await page.goto(link.url);
    await see(page.getByRole("alert"), /has been used or has expired/);
    await page.goto(`${url}/#code=${link.code}`);
    await see(page.getByRole("alert"), /names no workspace/);

    await fill(page, { Token: deployment.adminToken });
    await press(page, "Sign in");
    await press(page, "Sign out");
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
  });

  test("Cloudflare Access signs in by a trust from its page, and the form says when Access or a trust is missing", async (context) => {
    const cleanup = new Cleanup();
    context.after(() => cleanup.run());
    const [workspace, key] = [admin.workspace("behind-access"), newKey("RS256")];
    const issuer = await startIssuer(cleanup, [key]);
    await workspace.create();
    const page = await deployment.newPage(context);
    await page.goto(url);
    await press(page, ACCESS_BUTTON);
    await seeFieldError(page, "Workspace", /is required/);
    await fill(page, { Workspace: workspace.id });
    await press(page, ACCESS_BUTTON);
    await see(page.getByRole("alert"), /not behind Cloudflare Access/);

    // Access adds this header to each request that it lets through.
    await page.setExtraHTTPHeaders({ "cf-access-jwt-assertion": await issuer.sign(key) });
    await press(page, ACCESS_BUTTON);
    await see(page.getByRole("alert"), /no trust for its issuer/);
    await checkPage(page, "sign-in-no-trust");

    const manager = await deployment.visit(context, "behind-access/trusts");
    await press(manager, "New trust");
    await fill(manager, { Name: "staff", Issuer: issuer.url, Audience: issuer.trust.audience });
    await press(manager, "Create");
    await see(manager.getByRole("alert"), /claims/i);
    await fill(manager, { Claim: "email", Value: "*@example.com" });
    await manager.getByLabel("manage", { exact: true }).check();
    await checkPage(manager, "new-trust");
    await press(manager, "Create");
    await see(manager.getByRole("region", { name: "staff" }), "email is *@example.com");
    await checkPage(manager, "trusts");
    await press(page, ACCESS_BUTTON);
    await follow(page, "Tokens");
    await see(page.getByRole("row", { name: /ada@example\.com/ }), "manage");

    await confirm(manager, "Delete", "trust staff");
    await see(manager, "No trusts yet");
    await page.reload();
    await see(page, "You were signed out");
  });
}
