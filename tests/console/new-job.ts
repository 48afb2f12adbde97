// The dialog "Run a command".

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";

import { HARNESS_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { fill, follow, holdAnswer, press, screenOf, see } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

async function run(page: Page, values: Record<string, string>): Promise<void> {
  await press(page, "Run a command");
  await fill(page, values);
  await press(page, "Run");
}

export function newJobTests(deployment: Deployment): void {
  test("a further command goes to the run's own pod, and does not release it", async (context) => {
    const config = { imageVariants: { tools: HARNESS_IMAGE }, resourcesBySize: { small: { memory: "64Mi" } } };
    const workspace = await deployment.connected("kept", config);
    // This token cannot read the pool's config, and gets the lists all the same.
    const { token } = await workspace.createToken({ name: "ci", scopes: ["dispatch"] });
    const page = await deployment.signedIn(context, "kept", token);
    await press(page, "Run a command");
    await fill(page, { Command: "echo kept > file", "Run id": "mine" });
    await page.getByLabel("Keep the pod").check();
    await page.getByText("Image, size and time limit").click();
    await page.getByRole("combobox", { name: "Image variant" }).selectOption("tools");
    const sizes = page.getByRole("combobox", { name: "Size" });
    assert.deepEqual(await sizes.getByRole("option").allTextContents(), ["Default", "small"]);
    await sizes.selectOption("small");
    await press(page, "Run");
    await see(page, "exit code 0");

    await run(page, { Command: "echo from the run: $(cat file)" });
    await see(screenOf(page), "from the run: kept");
    await follow(page, "Runs");
    await page.getByRole("search").waitFor();
    await run(page, { Command: "echo from the list: $(cat file)", "Run id": "mine" });
    await see(screenOf(page), "from the list: kept");
    await see(page.getByRole("button", { expanded: true }), "Done");
    assert.equal(await workspace.run("mine", { image: "tools" }).files.readText("file"), "kept\n");
    const { phase, pods } = await workspace.getRun("mine");
    assert.deepEqual([phase, ...pods.map(({ image, size }) => [image, size])], ["Ready", ["tools", "small"]]);
    await workspace.delete();
  });

  test("a lost answer or a closed dialog leaves no doubt about which command runs", async (context) => {
    const workspace = await deployment.connected("unanswered", { recordCommands: true });
    await workspace.drain();
    const commands = async () =>
      (await workspace.listJobs()).jobs.map(({ edgepool }) => edgepool?.command?.[2]).reverse();
    const page = await deployment.visit(context, "unanswered/runs");
    const runUnanswered = async (command: string) => {
      const answer = await holdAnswer(page, "/jobs");
      await run(page, { Command: command });
      await answer.lose();
      await see(page.getByRole("dialog"), "Could not reach");
    };
    const seeJob = async (command: string) => {
      await see(page.getByRole("button", { expanded: true }), command);
      await follow(page, "Runs");
      await page.getByRole("search").waitFor();
    };

    await runUnanswered("echo once");
    await press(page, "Run");
    await seeJob("echo once");

    await runUnanswered("echo first");
    await fill(page, { Command: "echo edited" });
    await press(page, "Run");
    await see(page, "The command that you sent first did start");
    assert.deepEqual(await commands(), ["echo once", "echo first"]);
    await press(page, "Run");
    await seeJob("echo edited");

    await page.route("**/jobs", (route) => route.abort(), { times: 1 });
    await run(page, { Command: "echo never arrives" });
    await see(page.getByRole("dialog"), "Could not reach");
    await fill(page, { Command: "echo instead" });
    await press(page, "Run");
    await seeJob("echo instead");

    const slow = await holdAnswer(page, "/jobs");
    await run(page, { Command: "echo slow" });
    await press(page, "Close");
    await see(page, "Run a command: already sent");
    await slow.deliver();
    await see(page, "Run a command: it went through");
    await follow(page, "Show");
    await seeJob("echo slow");
    assert.deepEqual(await commands(), ["echo once", "echo first", "echo edited", "echo instead", "echo slow"]);
    await workspace.delete();
  });
}
