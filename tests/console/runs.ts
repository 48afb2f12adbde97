// The list of runs, and a run's page.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { HARNESS_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { checkPage, confirm, follow, press, screenOf, see, seeNo } from "./browser.ts";
import { sh, type Deployment } from "./deployment.ts";
import { startRelay } from "./relay.ts";

export function runTests(deployment: Deployment): void {
  test("a run shows its live output, why it waits, and can be stopped and released", async (context) => {
    const workspace = await deployment.connected("busy", { maxRuns: 1 });
    const page = await deployment.visit(context, "busy/runs");
    await see(page, "No runs yet");
    await workspace.dispatch(
      sh("holder", "hold", "echo one; until [ -e go ]; do sleep 0.1; done; echo two; sleep 600"),
    );
    await workspace.dispatch(sh("waiter", "wait", "true"));
    await see(page.getByRole("row", { name: /waiter/ }), "number 1 in the queue");
    await checkPage(page, "runs");
    await follow(page, "waiter");
    await see(page.getByRole("status"), "Waiting for a slot, number 1 in the queue");
    await checkPage(page, "run-waiting");

    await page.goto(`${deployment.url}/#/busy/runs/holder`);
    await see(screenOf(page), /one/);
    await workspace.runJob(sh("holder", "signal", "touch go"));
    await see(screenOf(page), "onetwo");
    await checkPage(page, "run-live");
    await confirm(page, "Stop", "job hold");
    await see(page.getByRole("region", { name: "Job hold" }), "Cancelled");
    await confirm(page, "Release", "run holder");
    await see(page.locator("main > header"), "Released");
    assert.equal((await workspace.waitForJob("wait")).state, "done");

    await workspace.replaceSecrets({ secrets: { apiToken: "refused" } });
    await workspace.releaseRun("waiter");
    await follow(page, "Overview");
    await see(page.getByRole("alert"), "1 pod should have been deleted by now");
    await checkPage(page, "overview-overdue");
    await workspace.replaceSecrets({ secrets: { apiToken: deployment.namespace.token } });
    await page.getByRole("alert").waitFor({ state: "detached" });
    await workspace.delete();
  });

  test("an OOM kill is named, counted on the overview, and keeps its output when the run goes on", async (context) => {
    // PID 1 itself uses up the memory, so the container dies whether the kernel kills one process or all of them.
    const command = [
      "sh",
      "-c",
      "/edgepool-harness & until [ -e grow ]; do sleep 0.1; done; while :; do x=x$x$x; done",
    ];
    const workspace = await deployment.connected("hungry", { command, resources: { limits: { memory: "32Mi" } } });
    await workspace.putResource("gpu", { backend: "local", model: "small", capacity: 4 });
    await workspace.dispatch(sh("greedy", "eat", "echo eating; sleep 600"));
    const page = await deployment.visit(context, "hungry/runs/greedy");
    await see(screenOf(page), "eating");
    // The pod may die before it answers.
    await Promise.allSettled([workspace.run("greedy").files.write("grow", "")]);
    await see(page.getByRole("alert"), /OOMKilled/);
    await see(page.getByRole("alert"), /32Mi/);
    await see(page, "the end of the output may be missing");
    await see(page.getByRole("group", { name: "The end of its pod's log" }), /eating/);
    await checkPage(page, "run-oom");

    await follow(page, "Overview");
    await see(page.getByRole("region", { name: "Failures in 24 h" }), /OOMKilled\s*1 job/);
    await see(page.getByRole("row", { name: /gpu/ }), "0 of 4");
    assert.equal(await page.getByRole("region", { name: "Start times" }).locator("circle").count(), 1);
    await checkPage(page, "overview");

    await follow(page, "greedy");
    await press(page, "Run a command");
    await see(page, "This starts a new one, without its files");
    await page.keyboard.type("echo afresh");
    await press(page, "Run");
    await see(screenOf(page), "afresh");
    await page.getByRole("button", { name: /^Lost eat/ }).click();
    await see(page.getByRole("region", { name: "Job eat" }), /eating/);
    await seeNo(page, "afresh");
    await workspace.delete();
  });

  test("markup in an id, a log or an error stays text", async (context) => {
    const markup = `<img src=x onerror="document.title='run'"></pre><script>alert(1)</script>`;
    const runId = `${markup} a/b?c#d%2F&e+f ${"運".repeat(60)}`;
    const workspace = await deployment.connected("markup");
    await workspace.dispatch({
      runId,
      jobId: markup,
      kind: "exec",
      spec: { command: ["echo", `\u001b[31m${markup}`] },
    });
    const page = await deployment.signedIn(context, "markup");
    await page.getByRole("link", { name: runId }).click();
    await see(screenOf(page), markup);
    await workspace.runJob({ runId, jobId: "missing", kind: "exec", spec: { command: ["<i>none"] } });
    assert.doesNotMatch(await screenOf(page).innerText(), /\[31m/);
    assert.equal(await page.locator("main :is(img, script, i)").count(), 0);
    await page.getByRole("button", { name: /missing/, expanded: false }).click();
    await see(page.getByRole("alert"), "<i>none");
    assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), runId);
    assert.equal(await page.locator("main :is(img, script, i)").count(), 0);
    await checkPage(page, "markup");
    await workspace.delete();
  });

  test("the list finds runs on the server, keeps its filter in the URL, and counts any failed job", async (context) => {
    const workspace = await deployment.connected("many", { recordCommands: true });
    const ci = deployment.open("many", (await workspace.createToken({ name: "ci", scopes: ["dispatch"] })).token);
    await ci.runJob({ ...sh("pr-7", "lint", "exit 3"), labels: { team: "a & b" } });
    await ci.runJob(sh("pr-7", "unit", "true"));
    await workspace.runJob({ ...sh("green", "build", "true"), options: { releaseWhenDone: true } });
    await workspace.drain();
    for (let number = 100; number < 218; number++) await workspace.putRun(`pr-${number}`, {});

    const page = await deployment.visit(context, "many");
    const seeRuns = async (count: number) => {
      await page.getByRole("search").waitFor();
      await page.waitForFunction((count) => document.querySelectorAll("tbody tr").length === count, count);
    };
    await follow(page, "Failed runs");
    await seeRuns(1);
    await see(page.getByRole("row", { name: /^pr-7/ }), /^Failed$/);
    await see(page.getByRole("row", { name: /^pr-7/ }), "exited with code 3");
    const { failure } = await workspace.getJob("lint");
    assert.ok(failure);
    for (const [figure, run] of Object.entries({ [failure.reason]: /^pr-7/, "Jobs done in 24 h": /^green/ })) {
      await page.goBack();
      await follow(page, figure);
      await seeRuns(1);
      await page.getByRole("row", { name: run }).waitFor();
    }
    await page.goBack();
    await follow(page, "Runs in the queue");
    await seeRuns(50);
    assert.equal(await page.getByLabel("Phase").inputValue(), "Queued");
    await page.getByLabel("Phase").selectOption("Ready");
    await seeRuns(1);

    for (const [label, value] of Object.entries({ Caller: "ci", Label: "team=a & b", "Run or job id": "PR-7" })) {
      await press(page, "Clear");
      await seeRuns(50);
      await page.getByLabel(label, { exact: true }).fill(value);
      await page.keyboard.press("Enter");
      await seeRuns(1);
    }
    await follow(page, "team=a & b");
    await page.waitForURL(/\/runs\?q=PR-7&label=team%3Da\+%26\+b$/);
    await follow(page, "pr-7");
    await page.getByRole("button", { name: /^Failed lint exit 3 exit code 3 by ci \d/, expanded: true }).waitFor();
    await page.getByRole("button", { name: /^Done unit true exit code 0 by ci \d/ }).click();
    await page.goBack();
    await seeRuns(1);
    assert.equal(await page.getByLabel("Run or job id").inputValue(), "PR-7");
    await page.goBack();
    await page.goBack();
    await seeRuns(50);
    assert.equal(await page.getByLabel("Run or job id").inputValue(), "");
    await page.goto(`${page.url()}?outcome=FAILED`);
    await seeRuns(1);
    assert.equal(await page.getByLabel("Outcome").inputValue(), "FAILED");
    await workspace.delete();
  });

  test("the slots in use link to each run that holds one", async (context) => {
    const neverReady = { nodeSelector: { no: "such-node" }, maxRuns: 2 };
    const workspace = await deployment.connected("slots");
    await (await workspace.openRun({ runId: "released" })).release();
    await until("the release", async () => (await workspace.getRun("released")).phase === "Released");
    await workspace.openRun({ runId: "ready" });
    await workspace.patchConnection({ config: { kubernetes: neverReady } });
    for (const runId of ["pending", "queued"]) await workspace.putRun(runId, {});

    const page = await deployment.visit(context, "slots");
    await see(page.getByRole("region", { name: "Slots in use" }), "2 of 2");
    await follow(page, "Slots in use");
    await see(page.getByRole("search").locator("~ * tbody"), "pending");
    assert.deepEqual(await page.locator("tbody td:first-child").allInnerTexts(), ["pending", "ready"]);
    assert.equal(await page.getByLabel("Phase").locator(":checked").innerText(), "Holding a slot");
    await workspace.delete();
  });

  test("a long run opens at its failed job or at a linked one, and earlier jobs can be listed", async (context) => {
    const workspace = await deployment.connected("lengthy", { imageVariants: { other: HARNESS_IMAGE } });
    await workspace.runJob(sh("run", "failed", "false"));
    // These need a second pod, so the drain keeps them in the queue.
    await workspace.drain();
    for (let number = 1; number <= 52; number++) {
      await workspace.dispatch({ ...sh("run", `j${number}`, "true"), options: { image: "other" } });
    }
    const page = await deployment.visit(context, "lengthy/runs/run");
    const seeOpen = (jobId: string) =>
      page.waitForFunction((jobId) => {
        const top = document
          .querySelector(`[aria-label="Job ${jobId}"] [aria-expanded=true]`)
          ?.getBoundingClientRect().top;
        return top !== undefined && top > -1 && top < innerHeight;
      }, jobId);
    await seeOpen("failed");
    for (const jobId of ["j52", "j2"]) {
      await page.goto(`${deployment.url}/#/lengthy/runs/run?job=${jobId}`);
      await seeOpen(jobId);
    }
    await press(page, "Show earlier jobs");
    await see(page, /^j1$/);
    assert.equal(await page.getByRole("region", { name: /^Job / }).count(), 53);
    await workspace.delete();
  });

  test("a stop that cannot reach the cluster shows as pending, also after a reload", async (context) => {
    const relay = await startRelay(context, deployment.namespace.apiServerUrl);
    const workspace = await deployment.connected("stopping", { apiServerUrl: relay.url });
    await workspace.dispatch(sh("run", "long", "sleep 600"), { wait: 55 });
    const { token } = await workspace.createToken({ name: "ci", scopes: ["dispatch"] });
    const page = await deployment.signedIn(context, "stopping", token, "run");
    await see(page, "Running");
    relay.cut();
    await confirm(page, "Stop", "job long");
    await see(page, "A stop is pending");
    await page.reload();
    await see(page, /^Stopping$/);
    await follow(page, "Runs");
    await see(page.getByRole("row", { name: /^run/ }), "Stopping");
    await follow(page, "run");
    await see(page, "A stop is pending");
    relay.mend();
    await see(page, /^Cancelled$/);
    await seeNo(page, "A stop is pending");
    await workspace.forceDelete();
  });

  test("a page keeps its data through an outage, says so, and recovers", async (context) => {
    await deployment.connected("offline");
    const page = await deployment.signedIn(context, "offline");
    await see(page, "Slots in use");
    await page.context().setOffline(true);
    await see(page.getByRole("alert"), /Could not reach/);
    await see(page, "Slots in use");
    await checkPage(page, "offline");
    await page.context().setOffline(false);
    await page.getByRole("alert").waitFor({ state: "detached" });
  });
}
