// Connecting a pool of each kind, and testing the connection.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { HARNESS_IMAGE, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { ROOT } from "../../scripts/lib/dev/process.ts";
import { checkPage, confirm, field, fill, follow, press, screenOf, see, seeFieldError, seeNo } from "./browser.ts";
import type { Deployment } from "./deployment.ts";

export async function journey(deployment: Deployment, context: TestContext): Promise<void> {
  const { url, adminToken, namespace } = deployment;
  const [page, setUp] = await Promise.all([deployment.newPage(context), deployment.forSetUp("set-up")]);
  await page.goto(url);
  await fill(page, { Token: "wrong" });
  await page.keyboard.press("Enter");
  await seeFieldError(page, "Token", /not the admin's/);
  await checkPage(page, "sign-in");
  await fill(page, { Token: ` ${adminToken} ` });
  await page.keyboard.press("Enter");

  await see(page, "No workspaces yet");
  await press(page, "New workspace");
  await page.keyboard.type("not valid\n");
  await seeFieldError(page, "Id", /letters, digits/);
  await fill(page, { Id: "first" });
  await page.keyboard.press("Enter");

  // The cluster's own kubeconfig, which has a private CA.
  await fill(page, { Kubeconfig: (await kubectl(["config", "view", "--minify"])).replaceAll("\n", "\r\n") });
  await press(page, "Fill in the form");
  for (const route of ["A Cloudflare Tunnel.", "A Workers VPC binding.", "A publicly trusted endpoint,"])
    await see(page, route);
  assert.match(await field(page, "API server URL").inputValue(), /^https:/);
  await checkPage(page, "connect");

  await fill(page, { "API server URL": namespace.apiServerUrl, Namespace: "Not A Name", Image: HARNESS_IMAGE });
  await page.getByLabel("Set up the namespace for me").check();
  await press(page, "Get the YAML");
  await seeFieldError(page, "Namespace", /lower/i);
  await fill(page, { Namespace: setUp.name });
  await press(page, "Get the YAML");
  await see(page, "kind: RoleBinding");
  await fill(page, { "Cluster administrator's token": setUp.token });
  await seeNo(page, "kind: RoleBinding");
  await press(page, "Preview the set-up");
  await see(page.getByRole("row", { name: /^Namespace/ }), "created");
  await press(page, "Set up and connect");
  await see(page, "The test passed");
  await checkPage(page, "pool");
  const probed = page.getByRole("listitem").filter({ hasText: /^Passed: Pod/ });
  assert.equal(await probed.count(), 0);
  await see(page, "Image (not tried)");
  await press(page, "Test with a real pod");
  await probed.waitFor();
  assert.equal(await page.getByText("Image (not tried)").count(), 0);
  const { connection } = await deployment.admin.workspace("first").getConnection();
  assert.partialDeepStrictEqual(connection?.config, { kubernetes: { recordCommands: true } });
  await see(page, "The test passed");

  await press(page, "Run a command");
  await page.keyboard.type("echo $((6 * 7)) from $(hostname)");
  await checkPage(page, "new-job");
  await press(page, "Run");
  await see(screenOf(page), /42 from cf-run-/);
  await see(page.getByRole("button", { expanded: true }), "exit code 0");
  await see(page.locator("main > header"), "Released");
  assert.doesNotMatch(await page.getByRole("list", { name: "Timeline" }).innerText(), /never|not yet/);
  assert.equal((await screenOf(page).innerText()).match(/42 from/g)?.length, 1);
  assert.equal(await kubectl([`--namespace=${setUp.name}`, "get", "pods", "--output=name"]), "");
  await checkPage(page, "run-done");
}

export function poolTests(deployment: Deployment): void {
  const { admin, namespace } = deployment;

  test("a private CA is refused with a remedy, and a bad token fails the checklist", async (context) => {
    await admin.workspace("refused").create();
    const page = await deployment.signedIn(context, "refused");
    await see(page, "No pool is connected");
    await checkPage(page, "overview-empty");
    await follow(page, "Connect a pool");
    await fill(page, {
      Name: "CI",
      "API server URL": namespace.apiServerUrl,
      Namespace: namespace.name,
      Image: HARNESS_IMAGE,
      "ServiceAccount token": "wrong",
    });
    await page.getByText("More settings").click();
    await fill(page, { "Further config": JSON.stringify({ caCertPem: namespace.caPem }) });
    await press(page, "Connect");
    await see(page.getByRole("alert"), /Cloudflare Tunnel/);
    await checkPage(page, "tls-refused");
    assert.equal((await admin.workspace("refused").getConnection()).connection, null);

    await fill(page, { "Further config": "{ maxRuns" });
    await press(page, "Test without saving");
    await seeFieldError(page, "Further config", /not valid JSON/);
    await fill(page, { "Further config": '{ "maxRunz": 1 }' });
    await press(page, "Test without saving");
    await see(page.getByRole("listitem").filter({ hasText: "Failed:" }).locator(".remedy"), /token/);
    await see(page.getByRole("status"), /maxRunz/);
    await checkPage(page, "test-failed");
  });

  test("an EKS kubeconfig fills in the EKS form, which asks for AWS keys and stores them", async (context) => {
    const workspace = admin.workspace("eks");
    await workspace.create();
    const page = await deployment.visit(context, "eks/pool");
    await fill(page, { Kubeconfig: await readFile(join(ROOT, "tests/fixtures/kubeconfigs/eks.yaml"), "utf8") });
    await press(page, "Fill in the form");
    await page.getByRole("radio", { name: "AWS EKS", checked: true }).waitFor({ state: "attached" });
    assert.equal(await field(page, "ServiceAccount token").count(), 0);

    await fill(page, {
      "API server URL": namespace.apiServerUrl,
      Image: HARNESS_IMAGE,
      "AWS access key ID": "TESTKEY",
    });
    await press(page, "Connect");
    await seeFieldError(page, "AWS secret access key", /required/);
    await checkPage(page, "eks");
    await fill(page, { "AWS secret access key": "testsecret" });
    await press(page, "Connect");
    // The test cluster is not EKS, so it rejects the signed token.
    await see(page.getByRole("listitem").filter({ hasText: "Failed: Identity" }).locator(".remedy"), /access entry/);
    assert.partialDeepStrictEqual((await workspace.getConnection()).connection, {
      config: {
        kind: "eks",
        eks: { apiServerUrl: namespace.apiServerUrl, region: "eu-west-1", clusterName: "builds", recordCommands: true },
      },
      secretKeys: ["awsAccessKeyId", "awsSecretAccessKey"],
    });
  });

  test("GKE and AKS kubeconfigs fill in their forms, and a key that is not a key file is explained", async (context) => {
    const workspace = admin.workspace("clouds");
    await workspace.create();
    const page = await deployment.visit(context, "clouds/pool");
    const adopt = async (file: string, kind: string) => {
      await fill(page, { Kubeconfig: await readFile(join(ROOT, "tests/fixtures/kubeconfigs", file), "utf8") });
      await press(page, "Fill in the form");
      await page.getByRole("radio", { name: kind, checked: true }).waitFor({ state: "attached" });
    };
    await adopt("aks-entra.yaml", "Azure AKS");
    assert.equal(await field(page, "Tenant ID").inputValue(), "11111111-2222-3333-4444-555555555555");
    await checkPage(page, "aks");

    await adopt("gke.yaml", "Google GKE");
    // Without a usable key, the Worker sends nothing to Google.
    await fill(page, {
      "API server URL": namespace.apiServerUrl,
      Image: HARNESS_IMAGE,
      "Service account key": "key.json",
    });
    await press(page, "Connect");
    await see(page.getByRole("listitem").filter({ hasText: "Failed: Identity" }).locator(".remedy"), /keys create/);
    assert.deepEqual((await workspace.getConnection()).connection?.secretKeys, ["googleServiceAccountKey"]);
  });

  test("editing keeps the secret and the other settings; rotating is one step", async (context) => {
    const shortLived = await kubectl([`--namespace=${namespace.name}`, "create", "token", "edgepool"]);
    const workspace = await deployment.connected("edited", { maxRuns: 7 }, shortLived.trim());
    const page = await deployment.signedIn(context, "edited");
    await see(page, /The cluster token expires in/);
    await follow(page, "Rotate the secret");
    await press(page, "Edit");
    await fill(page, { Name: "Renamed" });
    await checkPage(page, "edit");
    await press(page, "Save");
    await see(page, "The test passed");
    assert.partialDeepStrictEqual((await workspace.getConnection()).connection?.config, {
      kubernetes: { label: "Renamed", maxRuns: 7 },
    });

    await press(page, "Rotate secrets");
    await page.keyboard.insertText(namespace.token);
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    await see(page, "The test passed");
    assert.equal((await workspace.stats()).tokenExpiresAt, undefined);

    await confirm(page, "Disconnect", "Renamed");
    await see(page, "Connect a pool");
    assert.equal((await workspace.getConnection()).connection, null);
  });

  test("the manifest editor shows an error with its path, and asks for the secrets that it names", async (context) => {
    await admin.workspace("manifest").create();
    const page = await deployment.visit(context, "manifest/pool");
    await page.getByLabel("HTTP manifest pool").check();
    const example = await field(page, "Manifest").inputValue();
    const manifest = example.replace("https://pool.example.com", deployment.otherSite).replace("apiToken", "poolKey");
    await fill(page, { Manifest: manifest.replace('"POST"', '"SEND"'), poolKey: "hunter2" });
    await press(page, "Connect");
    await seeFieldError(page, "Manifest", /dispatch\.method/);
    await checkPage(page, "manifest");
    await fill(page, { Manifest: manifest });
    await press(page, "Connect");
    await see(page, /The test (passed|failed)/);
    const { connection } = await admin.workspace("manifest").getConnection();
    assert.deepEqual(connection?.secretKeys, ["poolKey"]);
    assert.partialDeepStrictEqual(connection.config, { manifest: { recordCommands: true } });
  });
}
