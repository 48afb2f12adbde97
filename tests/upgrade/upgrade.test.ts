// The released Worker is killed in the middle of its work, and today's takes over its storage, on the real cluster.
// Every pod runs the released harness. `scripts/test upgrade` builds the release.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { promisify } from "node:util";

import type { Answer, Job, Run } from "#client";

import { Client } from "../../benches/lib/http.ts";
import { until } from "../../benches/lib/measure.ts";
import { Runtime } from "../../benches/lib/runtime.ts";
import { connectionTo, createNamespace, kubectl, type Namespace } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";

const fromScript = (name: string) => process.env[name] ?? assert.fail(`${name} is not set: run scripts/test upgrade`);
const RELEASE_FOLDER = fromScript("RELEASE_FOLDER");
const RELEASE_IMAGE = fromScript("RELEASE_IMAGE");
const WORKSPACE = "upgraded";
/** Prints how often it was started in its pod, once the file `go` exists. */
const COUNT_STARTS = "echo >>/tmp/starts; until [ -e /tmp/go ]; do sleep 0.2; done; wc -l </tmp/starts";

const cleanup = new Cleanup();
let namespace: Namespace;
let runtime: Runtime;
/** For the files that the command line reads. */
let folder: string;
/** The token that the released Worker made, and a client that holds it. */
let token: { id: string; token: string };
let workspace: Client;
/** What the released Worker last said of the running job, and that job's pod. */
let runningBefore: Job;
let podBefore: string;

const inNamespace = (...args: string[]) => kubectl([`--namespace=${namespace.name}`, ...args]);
const pods = (field: string) => inNamespace("get", "pods", `--output=jsonpath={.items[*].${field}}`);
const noPodIsLeft = () => until("the pods to be deleted", async () => (await pods("metadata.name")) === "");

function dispatch(runId: string, jobId: string, script: string, options = {}) {
  const body = { runId, jobId, kind: "exec", spec: { command: ["sh", "-c", script] }, options };
  return workspace.send<Job>("POST", "/jobs", body);
}

const read = (jobId: string) => workspace.call<Job>("GET", `/jobs/${jobId}`);

async function outputOf(jobId: string): Promise<string> {
  await until(`${jobId} to end`, async () => Boolean((await read(jobId)).endedAt));
  const job = await read(jobId);
  assert.equal(job.state, "done", JSON.stringify(job));
  return (job.result as { outputTail: string }).outputTail.trim();
}

/** Runs the released command line, and returns its standard output. It rejects unless the exit code is 0. */
async function releasedCli(args: string[], variables = {}): Promise<string> {
  const target = { EDGEPOOL_URL: runtime.url, EDGEPOOL_WORKSPACE: WORKSPACE, EDGEPOOL_TOKEN: token.token };
  // With no kubectl on its PATH, it reads the kubeconfig itself.
  const env = { PATH: folder, ...target, ...variables };
  return (await promisify(execFile)(process.execPath, [join(RELEASE_FOLDER, "cli.js"), ...args], { env })).stdout;
}

async function leaveWorkWithTheRelease(): Promise<void> {
  namespace = await createNamespace(cleanup, "edgepool-upgrade");
  runtime = await Runtime.start(cleanup, { outbound: namespace, project: RELEASE_FOLDER });
  const manager = await runtime.workspace(WORKSPACE, connectionTo(namespace, { image: RELEASE_IMAGE, maxRuns: 1 }));
  token = await manager.call("POST", "/tokens", { name: "old", scopes: ["dispatch"] });
  workspace = new Client(`${runtime.url}/workspaces/${WORKSPACE}`, token.token);

  await dispatch("broken", "failing", "exit 1", { releaseWhenDone: true });
  await until(
    "the failed run to end",
    async () => (await workspace.call<Run>("GET", "/runs/broken")).endedAt !== undefined,
  );
  await dispatch("first", "ended", "echo before");
  assert.equal(await outputOf("ended"), "before");
  await dispatch("first", "running", COUNT_STARTS);
  await until("the job to run", async () => (await read("running")).state === "running");
  assert.equal((await dispatch("second", "queued", "echo after", { releaseWhenDone: true })).body.state, "queued");
  runningBefore = await read("running");
  podBefore = await pods("metadata.uid");
  assert.equal(await pods("spec.containers[0].image"), RELEASE_IMAGE);
}

describe("today's Worker on the released Worker's storage", { timeout: 600_000 }, () => {
  after(() => cleanup.run());
  before(async () => {
    folder = await temporaryFolder(cleanup);
    await leaveWorkWithTheRelease();
    await runtime.deploy(ROOT);
  });

  test("the token keeps its scope, and finds the jobs as they were", async () => {
    assert.equal((await workspace.send("GET", "/tokens")).status, 403);
    assert.equal(await outputOf("ended"), "before");
    assert.equal((await read("queued")).state, "queued");
    const running = await read("running");
    assert.deepEqual([running.state, running.createdAt], ["running", runningBefore.createdAt]);
    assert.ok(running.version >= runningBefore.version);
  });

  test("the release's runs and jobs can be searched, and its failed run is listed", async () => {
    const runs = async (query: string) =>
      (await workspace.call<Answer<"listRuns">>("GET", `/runs?${query}`)).runs.map(({ runId }) => runId);
    const jobs = async (query: string) =>
      (await workspace.call<Answer<"listJobs">>("GET", `/jobs?${query}`)).jobs.map(({ jobId }) => jobId);
    assert.deepEqual(await runs("outcome=failed"), ["broken"]);
    assert.deepEqual(await runs("q=econ"), ["second"]);
    assert.deepEqual(await runs("q=ing"), ["first", "broken"]);
    assert.deepEqual(await jobs("q=first"), ["running", "ended"]);
    assert.deepEqual(await jobs("state=failed"), ["failing"]);
    assert.deepEqual(await jobs("state=running&q=ing"), ["running"]);
    // The release recorded no creator.
    assert.deepEqual(await jobs("createdBy=old"), []);
  });

  test("the running job ends in its pod, and was started once although it is dispatched again", async () => {
    assert.equal((await dispatch("first", "running", COUNT_STARTS)).status, 200);
    // The released harness accepts this job only if today's Worker derives the same secret for the pod.
    assert.equal((await dispatch("first", "go", "touch /tmp/go")).status, 202);
    assert.equal(await outputOf("running"), "1");
    assert.equal(await pods("metadata.uid"), podBefore);
  });

  test("the queued job runs once the slot is free, and no pod is left", async () => {
    await workspace.call("DELETE", "/runs/first");
    assert.equal(await outputOf("queued"), "after");
    await noPodIsLeft();
  });

  test("the released command line runs, lists, times out and releases jobs", async () => {
    assert.equal(await releasedCli(["run", "--run", "cli", "--keep", "--", "echo", "hello"]), "hello\n");
    assert.match(await releasedCli(["runs"]), /^cli +Ready .* done[^]*^first +Released/m);
    assert.equal(await releasedCli(["logs", "cli"]), "hello\n");
    const inKeptRun = ["run", "--run", "cli", "--keep"];
    await assert.rejects(releasedCli([...inKeptRun, "--", "sh", "-c", "exit 7"]), { code: 7 });
    await assert.rejects(releasedCli([...inKeptRun, "--timeout", "1", "--", "sleep", "600"]), { code: 124 });
    await releasedCli(["release", "cli"]);
    await noPodIsLeft();
  });

  test("the released command line connects, applies, reseals, and revokes the old token", async () => {
    const admin = { EDGEPOOL_TOKEN: runtime.secrets.ADMIN_TOKEN };
    const [kubeconfig, notes] = [join(folder, "kubeconfig"), join(folder, "notes.yaml")];
    await writeFile(kubeconfig, await kubectl(["config", "view", "--minify"]));
    const target = ["--kubeconfig", kubeconfig, "--server", namespace.apiServerUrl, "--namespace", namespace.name];
    const another = { ...admin, EDGEPOOL_WORKSPACE: "another", EDGEPOOL_CLUSTER_TOKEN: namespace.token };
    assert.match(await releasedCli(["connect", "--image", RELEASE_IMAGE, ...target], another), /^ok +reach/);

    await inNamespace("create", "role", "editor", "--verb=*", "--resource=configmaps");
    await inNamespace(
      "create",
      "rolebinding",
      "editor",
      "--role=editor",
      `--serviceaccount=${namespace.name}:edgepool`,
    );
    await writeFile(notes, "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}");
    const applied = await releasedCli(["apply", "-f", notes, "--namespace", namespace.name], admin);
    assert.equal(applied, "ConfigMap/notes  created\n");

    // The released Worker entered this workspace in the directory.
    assert.match(await releasedCli(["keys"], admin), /^upgraded +[0-9a-f]{8} +0$/m);
    assert.match(await releasedCli(["token", "list"], admin), /old +dispatch/);
    await releasedCli(["token", "revoke", token.id], admin);
    assert.equal((await workspace.send("GET", "/runs")).status, 401);
  });
});
