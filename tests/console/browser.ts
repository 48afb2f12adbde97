// Chromium, and the checks that every page must pass.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { TestContext } from "node:test";

import axe from "axe-core";
import { chromium, type Browser, type Locator, type Page } from "playwright-core";

const DESKTOP = { width: 1280, height: 860 };
export const PHONE = { width: 360, height: 740 };

/** `scripts/test browser` finds the program, and names it in `CHROMIUM`. */
export function launch(): Promise<Browser> {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? assert.fail("set CHROMIUM, or run scripts/test browser"),
    args: [
      ...["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
      "--disable-gpu",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}

/** A page with its own storage. An uncaught error or a Content Security Policy violation fails the test. */
export async function newPage(browser: Browser, context: TestContext): Promise<Page> {
  const profile = await browser.newContext({ viewport: DESKTOP, locale: "en-GB", reducedMotion: "reduce" });
  const errors: string[] = [];
  // One step may wait for several pods to start, on a machine that is also compiling.
  profile.setDefaultTimeout(240_000);
  profile.on("weberror", (error) => errors.push(String(error.error())));
  profile.on("console", (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) errors.push(message.text());
  });
  context.after(async () => {
    await profile.close();
    assert.deepEqual(errors, []);
  });
  return profile.newPage();
}

/**
 * Checks the page's accessibility with axe, in the light and dark themes, and checks that it fits a phone. If
 * `EDGEPOOL_SCREENSHOTS` names a folder, it saves a screenshot of each there.
 */
export async function checkPage(page: Page, name: string): Promise<void> {
  const folder = process.env.EDGEPOOL_SCREENSHOTS;
  const screenshot = async (variant: string) => {
    if (folder) await page.screenshot({ path: join(folder, `${name}-${variant}.png`), fullPage: true });
  };
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await screenshot(colorScheme);
    // The dark theme changes only colours, so check only the contrast.
    const options = colorScheme === "dark" ? { runOnly: ["color-contrast"] } : {};
    const violations = await page.evaluate(async (given) => {
      const results = await (window as unknown as { axe: typeof axe }).axe.run({
        ...given,
        preload: false,
        resultTypes: ["violations"],
      });
      return results.violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    }, options);
    assert.deepEqual(violations, [], `${name}, ${colorScheme}`);
  }
  await page.setViewportSize(PHONE);
  // A terminal takes its new width in the next frame.
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  await screenshot("phone");
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= PHONE.width, `${name} is ${width} px wide on a phone`);
  const cutOff = await page
    .locator(".scroll")
    .evaluateAll((tables) =>
      tables.filter((table) => table.scrollWidth > table.clientWidth).map((table) => table.ariaLabel),
    );
  assert.deepEqual(cutOff, [], `${name} has tables that are too wide for a phone`);
  await page.setViewportSize(DESKTOP);
}

export function press(scope: Page | Locator, name: string): Promise<void> {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function follow(scope: Page | Locator, name: string): Promise<void> {
  return scope.getByRole("link", { name, exact: true }).click();
}

export function seeNo(scope: Page | Locator, text: string | RegExp): Promise<void> {
  return scope.getByText(text).filter({ visible: true }).first().waitFor({ state: "detached" });
}

/** Presses a button that asks for confirmation, and confirms. */
export async function confirm(page: Page, verb: string, subject: string): Promise<void> {
  await press(page, `${verb} ${subject}`);
  await press(page.getByRole("dialog"), verb);
}

/** The rows that xterm.js has drawn. */
export function screenOf(page: Page): Locator {
  return page.locator(".xterm-rows").filter({ visible: true });
}

export async function download(page: Page, button: string): Promise<Buffer> {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, button)]);
  return readFile(await file.path());
}

/** Holds back the answer to the next POST to this path, which the Worker does get, until `deliver` or `lose`. */
export async function holdAnswer(page: Page, path: string) {
  let arrived: (answer: { deliver: () => Promise<void>; lose: () => Promise<void> }) => void;
  const held = new Promise<Parameters<typeof arrived>[0]>((resolve) => (arrived = resolve));
  let isTaken = false;
  await page.route(`**${path}`, async (route) => {
    if (isTaken || route.request().method() !== "POST") return route.fallback();
    isTaken = true;
    const response = await route.fetch({ timeout: 0 });
    arrived({ deliver: () => route.fulfill({ response }), lose: () => route.abort() });
  });
  return { deliver: async () => (await held).deliver(), lose: async () => (await held).lose() };
}

export function see(scope: Page | Locator, text: string | RegExp): Promise<void> {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}

export async function fill(page: Page | Locator, values: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(values)) await field(page, label).fill(value);
}

export function field(page: Page | Locator, label: string): Locator {
  return page.getByRole("textbox", { name: new RegExp(`^${label}( optional)?$`) });
}

/** Waits until the field has the focus, is marked as invalid, and is described by the message. */
export async function seeFieldError(page: Page, label: string, message: RegExp): Promise<void> {
  const invalid = field(page, label).and(page.locator("[aria-invalid=true]:focus"));
  await see(page.locator(`[id="${String(await invalid.getAttribute("aria-describedby"))}"]`), message);
}
