// The pool's form: what it saves, what it keeps, and what it shows before and after.

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Workspace } from "#client";
import { stringify } from "yaml";

import { connectionTo, HARNESS_IMAGE, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { checkPage, field, fill, follow, holdAnswer, press, see, seeFieldError, seeNo } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

const connectionOf = async (workspace: Workspace) => (await workspace.getConnection()).connection ?? assert.fail();

export function editingTests(deployment: Deployment): void {
  const { admin, namespace } = deployment;

  test("limits, resources, sizes and warm pods have fields, and every other setting is kept", async (context) => {
    const kept = { nodeSelector: { pool: "ci" }, imageVariants: { tools: HARNESS_IMAGE } };
    const gpu = { memory: "1Gi", "nvidia.com/gpu": "1" };
    const resources = { limits: { cpu: "2", "example.com/dongle": "1" } };
    const workspace = await deployment.connected("sized", { ...kept, resources, resourcesBySize: { gpu }, maxRuns: 7 });
    await workspace.drain();
    const page = await deployment.visit(context, "sized/pool");
    await press(page, "Edit");
    for (const title of [/^Limits$/, "Resources, sizes and the warm pool"]) await page.getByText(title).click();
    await fill(page, { "Pods at once": "", "Seconds idle": "60", "CPU limit": "", "Memory limit": "512MB" });
    await press(page, "Save");
    await seeFieldError(page, "Memory limit", /512M/);
    await fill(page, { "Memory limit": "512Mi" });
    await press(page, "Add size");
    await fill(page.getByRole("group", { name: "size 2" }), { "Size name": "small", CPU: "lots" });
    await press(page, "Add warm pods");
    await page.getByRole("combobox", { name: "Size" }).selectOption("small");
    await fill(page, { "How many": "2" });
    await press(page, "Save");
    await page.getByRole("group", { name: "size 2" }).locator("[aria-invalid=true]:focus").fill("250m");
    await checkPage(page, "edit-capacity");
    await press(page, "Save");
    await see(page, "Warm pods2");
    const expected = connectionTo(namespace, {
      ...kept,
      idleTimeoutSeconds: 60,
      resources: { limits: { memory: "512Mi", "example.com/dongle": "1" } },
      resourcesBySize: { gpu, small: { cpu: "250m" } },
      warmPool: [{ size: 2, instanceSize: "small" }],
    });
    assert.deepEqual((await connectionOf(workspace)).config, expected.config);
    await workspace.delete();
  });

  test("a change from elsewhere survives a first connection, a rotation and an edit", async (context) => {
    const workspace = admin.workspace("elsewhere");
    await workspace.create();
    const page = await deployment.visit(context, "elsewhere/pool");
    const mine = { Name: "Mine", "API server URL": namespace.apiServerUrl, Namespace: "mine", Image: "mine" };
    await fill(page, { ...mine, "ServiceAccount token": "mine" });
    const theirs = await workspace.connect(connectionTo(namespace));
    await press(page, "Connect");
    await press(page, "Load the current settings");
    await press(page, "Cancel");
    assert.equal((await connectionOf(workspace)).etag, theirs.etag);

    await press(page, "Rotate secrets");
    await page.keyboard.insertText(namespace.token);
    const secrets = { accessClientId: "id", accessClientSecret: "secret" };
    const changed = await workspace.patchConnection({ config: { kubernetes: { maxRuns: 9, access: true } }, secrets });
    await page.keyboard.press("Enter");
    await see(page.getByRole("alert"), "Someone else has changed the connection");
    assert.equal((await connectionOf(workspace)).etag, changed.etag);
    await press(page, "Cancel");

    await see(page, "Pods at once9");
    await press(page, "Edit");
    await press(page, "Test without saving");
    await see(page, "The test passed");
    await page.getByLabel("Behind Cloudflare Access").uncheck();
    await seeNo(page, "The test passed");
    await see(page, "no longer used: accessClientId, accessClientSecret");
    await press(page, "Save");
    await see(page, "The test passed");
    const { config, secretKeys } = await connectionOf(workspace);
    assert.deepEqual([config, secretKeys], [connectionTo(namespace, { maxRuns: 9 }).config, ["apiToken"]]);
  });

  test("renaming a manifest's secret deletes the old one, and keeps the others", async (context) => {
    await admin.workspace("renamed").create();
    const page = await deployment.visit(context, "renamed/pool");
    await page.getByLabel("HTTP manifest pool").check();
    const auth = { type: "basic", usernameSecretRef: { key: "user" }, passwordSecretRef: { key: "oldWord" } };
    const example = JSON.parse(await field(page, "Manifest").inputValue()) as object;
    const manifest = JSON.stringify({ ...example, baseUrl: deployment.otherSite, auth });
    await fill(page, { Manifest: manifest, user: "ada", oldWord: "hunter2" });
    await press(page, "Connect");
    await press(page, "Edit");
    await fill(page, { Manifest: manifest.replace("oldWord", "newWord"), newWord: "hunter3" });
    await press(page, "Save");
    await see(page, "user, newWord");
    assert.deepEqual((await connectionOf(admin.workspace("renamed"))).secretKeys, ["user", "newWord"]);
  });

  test("a kubeconfig with several contexts and no current one gets a picker", async (context) => {
    await admin.workspace("contexts").create();
    const page = await deployment.visit(context, "contexts/pool");
    const names = ["staging", "production"];
    const clusters = names.map((name) => ({ name, cluster: { server: `https://${name}.example.com` } }));
    const contexts = names.map((name) => ({ name, context: { cluster: name, user: "me" } }));
    await fill(page, { Kubeconfig: stringify({ clusters, contexts, users: [{ name: "me", user: { token: "t" } }] }) });
    await press(page, "Fill in the form");
    await page.getByRole("combobox", { name: "Context" }).selectOption("production");
    await see(page, "The form now holds context production");
    assert.equal(await field(page, "API server URL").inputValue(), "https://production.example.com");
  });

  test("a set-up on a privileged namespace warns before and after, and is shown if it is left", async (context) => {
    const { name, token } = await deployment.forSetUp("existing");
    const labels = { "pod-security.kubernetes.io/enforce": "privileged" };
    await kubectl(
      ["create", "--filename=-"],
      stringify({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } }),
    );
    await deployment.connected("existing");
    const page = await deployment.visit(context, "existing/pool");
    await press(page, "Edit");
    await page.getByLabel("Set up the namespace for me").check();
    await fill(page, { Namespace: name, "Cluster administrator's token": token });
    const seeReport = async (title: string) => {
      const report = page.getByRole("region", { name: title });
      await see(report, `The namespace ${name} was there already`);
      await see(report, /level stays "?privileged/);
      await see(report.getByRole("row", { name: /^RoleBinding/ }), "created");
    };
    await press(page, "Preview the set-up");
    await seeReport("What the set-up would do");
    assert.equal(await kubectl([`--namespace=${name}`, "get", "rolebindings", "--output=name"]), "");

    const answer = await holdAnswer(page, "/runner-pool/setup");
    await press(page, "Set up and connect");
    await press(page, "Close");
    await see(page, "Set up the namespace: already sent");
    await answer.deliver();
    await see(page, "Set up the namespace: it went through");
    await seeReport("What the set-up did");
    await checkPage(page, "set-up-done");
    await follow(page, "Show");
    await seeNo(page, "it went through");
  });
}
