// The tabs of a run's page that reach into its pod.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";

import { allowClaims } from "../../scripts/lib/dev/cluster.ts";
import { checkPage, download, fill, follow, press, screenOf, see } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export function inPodTests(deployment: Deployment): void {
  test("the terminal loads on demand, and its shell outlasts another tab and a reload", async (context) => {
    const workspace = await deployment.connected("shell");
    await workspace.openRun({ runId: "run" });
    const page = await deployment.visit(context, "shell/runs/run");
    await see(page, "No jobs");
    const hasXterm = () =>
      page.evaluate(() => performance.getEntriesByType("resource").some(({ name }) => name.includes("/chunks/shell-")));
    assert.equal(await hasXterm(), false);
    const type = async (line: string) => {
      await see(page, /^Connected$/);
      await page.getByRole("textbox", { name: "Terminal input" }).focus();
      await page.keyboard.type(`${line}\n`);
    };
    await follow(page, "Terminal");
    await type("x=$((6 * 7)); echo is $x, $(stty size)");
    await see(screenOf(page), /is 42, 28 1\d\d/);
    assert.equal(await hasXterm(), true);
    await checkPage(page, "run-terminal");

    await follow(page.getByRole("main"), "Events");
    await see(page.getByRole("row", { name: /terminal\.opened/ }), "admin");
    await follow(page, "Terminal");
    await page.reload();
    await type("exit $x");
    await see(page, "Exited with code 42");
    await press(page, "New shell");
    await type("echo now ${x:-unset}");
    await see(screenOf(page), "now unset");
    await workspace.releaseRun("run");
    await see(page, "The run's pod is gone");
    await workspace.delete();
  });

  test("a pool gets volumes, and a run is paused and resumed with its files", async (context) => {
    await allowClaims(deployment.namespace);
    const workspace = await deployment.connected("paused");
    const page = await deployment.visit(context, "paused/pool");
    await press(page, "Edit");
    await page.getByText("Volumes for pausing runs").click();
    await fill(page, { "Size of each volume": "10Mi" });
    await press(page, "Save");
    await press(page, "Run a command");
    await fill(page, { Command: "echo kept > note; echo written; sleep 600", "Run id": "run" });
    await page.getByLabel("Keep the pod").check();
    await page.getByLabel("Keep its files in a volume").check();
    await press(page, "Run");
    await see(screenOf(page), "written");

    await press(page, "Pause run run");
    await see(page, "This cancels 1 unfinished job.");
    await press(page.getByRole("dialog"), "Pause");
    await see(page, /^Cancelled$/);
    await follow(page, "Files");
    await see(page, "Its files are kept");
    await checkPage(page, "run-paused");
    assert.equal((await workspace.getRun("run")).phase, "Paused");
    await press(page, "Resume");
    assert.equal((await download(page, "Download note")).toString(), "kept\n");
    assert.equal((await workspace.getRun("run")).pods.length, 2);
    await workspace.delete();
  });

  test("files are browsed, uploaded and downloaded, and a port opens by a link", async (context) => {
    const workspace = await deployment.connected("files");
    const run = await workspace.openRun({ runId: "run" });
    const folder = "a b&c?#%";
    await run.files.write(`${folder}/index.html`, "<h1>From the pod</h1>");
    const page = await deployment.visit(context, "files/runs/run?tab=files");
    assert.match(gunzipSync(await download(page, `Download ${folder}`)).toString(), /index\.html[^]*From the pod/);
    await follow(page, folder);
    await see(page.getByRole("row", { name: /index\.html/ }), "21 B");

    const name = "<b>é #1.bin";
    const upload = async (buffer: Buffer) => {
      await press(page, "Upload");
      await page.getByRole("dialog").getByLabel("Files").setInputFiles({ name, mimeType: "text/plain", buffer });
      await press(page.getByRole("dialog"), "Upload");
    };
    const [first, second] = [randomBytes(300_000), randomBytes(10)];
    await upload(first);
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await checkPage(page, "run-files");
    await upload(second);
    await see(page.getByRole("alert"), `exist already: ${name}`);
    assert.ok(first.equals(await run.files.read(`${folder}/${name}`)));
    await page.getByLabel("Replace those").check();
    await press(page.getByRole("dialog"), "Upload");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.deepEqual(await download(page, `Download ${name}`), second);
    await follow(page, "The root folder");
    await page.getByRole("link", { name: "proc", exact: true }).waitFor();

    await run.exec(["httpd", "-p", "3000", "-h", folder]);
    await follow(page, "Ports");
    await fill(page, { Port: "3000" });
    await press(page, "Get a link");
    await see(page, /Expires in/);
    await checkPage(page, "run-ports");
    const [opened] = await Promise.all([page.context().waitForEvent("page"), follow(page, "Open port 3000")]);
    await see(opened, "From the pod");
    await workspace.delete();
  });
}
