// A job's output on the run's page.

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";

import { HARNESS_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { checkPage, download, follow, press, screenOf, see } from "./browser.ts";
import { sh, type Deployment } from "./deployment.ts";

async function rowsOf(page: Page): Promise<string[]> {
  const rows = await screenOf(page).locator("> div").allTextContents();
  return rows.map((row) => row.replaceAll("\u00a0", " ").trimEnd()).filter(Boolean);
}

async function search(page: Page, term: string): Promise<void> {
  await page.getByLabel("Search the output").fill(term);
  await page.keyboard.press("Enter");
}

/** Presses the key many times in one go, as each press by Playwright takes a round trip. */
async function pageBy(page: Page, key: "PageUp" | "PageDown", times: number): Promise<void> {
  const output = page.getByRole("textbox", { name: "Output" });
  await output.focus();
  await output.evaluate(
    (element, { key, times }) => {
      for (let count = 0; count < times; count++) element.dispatchEvent(new KeyboardEvent("keydown", { key }));
    },
    { key, times },
  );
}

async function swipeUp(page: Page): Promise<void> {
  const { x, y } = (await page.getByRole("log").boundingBox()) ?? assert.fail();
  const session = await page.context().newCDPSession(page);
  const touch = (type: "touchStart" | "touchMove", down: number) =>
    session.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x: x + 20, y: y + down }] });
  await touch("touchStart", 200);
  for (const down of [150, 100, 50]) await touch("touchMove", down);
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

export function outputTests(deployment: Deployment): void {
  test("an error among 500,000 lines is found and downloaded, after a reload and a release", async (context) => {
    const workspace = await deployment.connected("long");
    const script = String.raw`seq 249999; printf '\033[31mError\033[0m: no such table\n'; seq 250001 500000`;
    await workspace.runJob(sh("run", "build", script));
    const page = await deployment.visit(context, "long/runs/run");
    await see(screenOf(page), "500000");
    await workspace.releaseRun("run");
    await see(page.locator("main > header"), "Released");
    await page.reload();
    await see(page, /of 500,000 lines$/);

    await search(page, "error: no such");
    await see(page, "1 of 1 matching line");
    await see(screenOf(page), /249999Error: no such table250001/);
    await checkPage(page, "output-search");
    await search(page, "49999");
    await see(page, "1 of 15 matching lines");
    await see(screenOf(page), /^49998$/);
    await press(page, "Previous match");
    await see(screenOf(page), /^499999$/);

    // Only a part is drawn at a time. Scrolling goes on past its edges, and skips no line.
    await search(page, "7990");
    await see(page, "4,001 to 12,000 of");
    await pageBy(page, "PageUp", 200);
    await see(page, /^1 to 8,000 of/);
    await see(screenOf(page), /^4001$/);
    await page.keyboard.press("ArrowUp");
    await see(screenOf(page), /^400040014002/);
    await pageBy(page, "PageDown", 147);
    await see(screenOf(page), /^7995$/);
    await page.getByRole("log").hover();
    for (let turns = 0; turns < 4; turns++) await page.mouse.wheel(0, 120);
    await see(page, "4,001 to 12,000 of");
    await see(screenOf(page), "799980008001");

    const lines = (await download(page, "Download the output")).toString().split("\n");
    assert.deepEqual([lines.length, lines[0], lines[249_999]], [500_001, "1", "\x1b[31mError\x1b[0m: no such table"]);
    await workspace.delete();
  });

  test("progress bars, colours and links are drawn as a terminal would, and nothing is erased", async (context) => {
    const workspace = await deployment.connected("escapes");
    const script = String.raw`for i in $(seq 3000); do printf '\rstep %s' $i; done; echo
      printf '\033(Bplain\n\033[38:5:196mred\033[m\n\033]8;;%s/docs\033\\the manual\033]8;;\033\\\n' "$0"
      printf 'a: 0\nb: 0\n\033[2Aa: 1\nb: 1\n\033[H\033[2J\033c\033[?1049h\033[?1049llast\n'`;
    const command = ["sh", "-c", script, deployment.otherSite];
    await workspace.runJob({ runId: "run", jobId: "draw", kind: "exec", spec: { command } });
    const page = await deployment.visit(context, "escapes/runs/run");
    await see(screenOf(page), "last");
    assert.deepEqual(await rowsOf(page), ["step 3000", "plain", "red", "the manual", "a: 1", "b: 1", "last"]);
    const red = screenOf(page).getByText("red");
    assert.equal(await red.evaluate((span) => getComputedStyle(span).color), "rgb(255, 0, 0)");
    assert.ok(((await page.getByRole("log").boundingBox())?.height ?? Infinity) < 200);

    page.on("dialog", (question) => void question.accept());
    await screenOf(page).getByText("the manual").hover({ force: true });
    await page.locator(".xterm-cursor-pointer").waitFor();
    const [opened] = await Promise.all([
      page.context().waitForEvent("page"),
      page.mouse.down().then(() => page.mouse.up()),
    ]);
    await opened.waitForURL(`${deployment.otherSite}/docs`);
    await opened.close();

    await workspace.runJob(sh("run", "wide", "head -c 2000000 /dev/zero | tr '\\0' y; echo; echo after one line"));
    await page.getByRole("button", { name: /wide/, expanded: false }).click();
    await see(screenOf(page), "after one line");
    await workspace.delete();
  });

  test("output holds still while it is read, and says when a part is missing", async (context) => {
    const workspace = await deployment.connected("still", { env: [{ name: "HARNESS_OUTPUT_LIMIT", value: "400000" }] });
    const pause = (file: string) => `until [ -e ${file} ]; do sleep 0.1; done`;
    await workspace.dispatch(sh("run", "talk", `seq 100; ${pause("go")}; seq 101 12000; ${pause("on")}; echo over`));
    const page = await deployment.visit(context, "still/runs/run");
    await see(screenOf(page), /^100$/);
    await page.getByRole("log").hover();
    await page.mouse.wheel(0, -200);
    await screenOf(page).getByText(/^100$/).waitFor({ state: "detached" });
    await press(page, "Go to the start");
    await see(screenOf(page), /^1$/);
    await workspace.run("run").files.write("go", "");
    await see(page, "12,000 lines so far");
    await see(screenOf(page), /^12345678910.*262728$/);
    await swipeUp(page);
    await screenOf(page).getByText(/^1$/).waitFor({ state: "detached" });
    await press(page, "Go to the end");
    await see(screenOf(page), /^12000$/);
    await workspace.run("run").files.write("on", "");
    await see(screenOf(page), "over");

    await workspace.runJob(sh("run", "flood", "head -c 12000000 /dev/zero | tr '\\0' x | fold -w 100"));
    await workspace.releaseRun("run");
    await see(page.locator("main > header"), "Released");
    await page.getByRole("button", { name: /flood/, expanded: false }).click();
    await see(page, /MiB of this output is missing/);
    // Until the rest has come, the mark is at the end, where the view would follow new lines.
    await see(page, /\d lines$/);
    await search(page, "missing");
    await see(screenOf(page), /is missing here/);
    await workspace.delete();
  });

  test("each job shows its own output, whichever pod it ran in", async (context) => {
    const workspace = await deployment.connected("own", { imageVariants: { other: HARNESS_IMAGE } });
    const say = (word: string, image?: string) =>
      workspace.runJob({ ...sh("run", word, `echo said ${word}`), options: { image } });
    await say("first");
    await workspace.releaseRun("run");
    await say("second");
    await say("third", "other");
    const page = await deployment.visit(context, "own/runs/run");
    for (const word of ["first", "second", "third"]) {
      await page.getByRole("button", { name: word }).click();
      await see(screenOf(page), `said ${word}`);
      assert.deepEqual(await rowsOf(page), [`said ${word}`]);
    }
    await follow(page, "Pods");
    await page.getByLabel("Container").selectOption("other: executor");
    await see(screenOf(page), "said third");
    await checkPage(page, "run-pods");
    await workspace.delete();
  });
}
