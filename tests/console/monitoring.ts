// The pages for events and webhooks.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Webhook } from "standardwebhooks";

import { Cleanup } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";
import { checkPage, confirm, fill, press, see, seeFieldError, seeNo } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export function monitoringTests(deployment: Deployment): void {
  test("events appear newest first as they happen, and are filtered by type", async (context) => {
    const workspace = await deployment.connected("audited");
    // More than one page of the API.
    for (let count = 1; count <= 205; count++) await workspace.createToken({ name: `t${count}`, scopes: ["read"] });
    const page = await deployment.visit(context, "audited/events");
    const newest = page.locator("tbody tr").first();
    await see(newest, "name: t205");
    await workspace.drain();
    await see(newest, "drain.started");
    const oldest = page.locator("tbody tr").last();
    for (const text of ["name: t7", "connection.updated"]) {
      await press(page, "Show older events");
      await see(oldest, text);
    }
    await seeNo(page, "Show older events");
    await page.getByLabel("Type").fill("drain.*, connection.updated");
    await page.keyboard.press("Enter");
    await see(page, "connection.updated");
    await seeNo(page, "token.created");
    await checkPage(page, "events");
    await workspace.delete();
  });

  test("a webhook is added with its secret, shows its failures and deliveries, and is deleted", async (context) => {
    const cleanup = new Cleanup();
    context.after(() => cleanup.run());
    const deliveries: [string, Record<string, string>][] = [];
    const url = await listen(cleanup, (request, response) => {
      void text(request).then((body) => {
        deliveries.push([body, request.headers as Record<string, string>]);
        response.writeHead(deliveries.length === 1 ? 503 : 200).end();
      });
    });
    const workspace = await deployment.connected("hooked");
    const page = await deployment.visit(context, "hooked/webhooks");
    await press(page, "New webhook");
    await fill(page, { URL: url, Events: "drain.startd" });
    await press(page, "Create");
    await seeFieldError(page, "Events", /drain/);
    await fill(page, { Events: "drain.started, job.*" });
    await press(page, "Create");
    const secret = await page.getByLabel("The signing secret").innerText();

    await workspace.drain();
    await see(page, "answered HTTP 503");
    await seeNo(page, "none yet");
    assert.partialDeepStrictEqual(new Webhook(secret).verify(...(deliveries[1] ?? assert.fail())), {
      type: "drain.started",
    });
    await checkPage(page, "webhooks");
    await confirm(page, "Delete", `webhook ${(await workspace.listWebhooks()).webhooks[0]?.url ?? ""}`);
    await see(page, "No webhooks yet");
    await workspace.delete();
  });
}
