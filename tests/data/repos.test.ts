// The repository cache under PodSecurity `baseline`, with a pod as the git server. harness/tests has the races.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, test } from "node:test";

import type { NewJob, Workspace } from "#client";

import { poolWithGitServer } from "../../benches/lib/git-server.ts";
import { range, until } from "../../benches/lib/measure.ts";
import { connectionTo, createNamespace, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, setUp } from "../../scripts/lib/dev/process.ts";

const UNUSED = [{ key: "app", url: "https://git.example.com/app" }];
const STORAGE = { size: "1Gi" };

const cleanup = new Cleanup();
const pool = await setUp(cleanup, async () => {
  const pool = await poolWithGitServer(cleanup);
  await pool.setUp({ repos: UNUSED, storage: STORAGE });
  for (const [name, password] of Object.entries({ right: pool.password, wrong: "not-the-password" })) {
    const keys = ["--from-literal=username=reader", `--from-literal=password=${password}`];
    await pool.inside(["create", "secret", "generic", name, ...keys]);
  }
  return pool;
});
after(() => cleanup.run());

const commit = (name: string, text: string) =>
  pool.onServer(
    `git init -q ${name}; cd ${name}; echo ${text} >file; git add .; git commit -qm ${text}; git rev-parse HEAD`,
  );
const listing = (name: string, credentials = "right") => [
  { key: "app", url: `http://${pool.address}:8000/${name}`, credentials },
];
const source = { repo: "app", ref: "main" };

function run(workspace: Workspace, script: string, more: Partial<NewJob> = { source }) {
  const spec = { command: ["sh", "-ec", script] };
  return workspace.runJob({ jobId: randomUUID(), kind: "exec", spec, options: { releaseWhenDone: true }, ...more });
}

async function output(...args: Parameters<typeof run>) {
  const job = await run(...args);
  assert.equal(job.state, "done", JSON.stringify(job));
  return (job.result as { outputTail: string }).outputTail.trim();
}

describe("the repository cache", { timeout: 600_000, concurrency: 4 }, () => {
  test("runs at once make one clone, and later pods prefer its node", async () => {
    const head = await commit("busy", "first");
    // This image has no git, and its user is not root.
    const workspace = await pool.workspace("busy", { repos: listing("busy"), image: "localhost/plain:dev" });
    const script = "echo $(cat file) $(stat -c %u file .git/HEAD)";
    assert.deepEqual(
      await Promise.all(range(3).map(() => output(workspace, script))),
      Array(3).fill("first 65532 65532"),
    );
    assert.equal(await pool.packsSent("busy"), 1);

    const opened = await workspace.putRun("later", { source: { repo: "app" } }, { wait: 55 });
    assert.deepEqual(opened.source, { repo: "app", commit: head });
    const path = "{.spec.affinity.nodeAffinity.*[0].preference.matchFields[0].values[0]}";
    const preferred = await pool.inside(["get", "pod", opened.pods[0]?.name ?? "", `--output=jsonpath=${path}`]);
    assert.equal(preferred, opened.pods[0]?.node);
    await workspace.releaseRun("later");
  });

  test("a warm pod finds a later commit, and git trusts a user who is not root", async () => {
    await commit("warm", "first");
    const config = {
      repos: listing("warm"),
      warmPool: [{ size: 1 }],
      maxRuns: 1,
      securityContext: { runAsUser: 1000 },
    };
    const workspace = await pool.workspace("warm", config);
    await until("a warm pod", async () => (await workspace.stats()).warmPods.ready === 1);
    const head = await commit("warm", "second");
    const script = `git diff-index --exit-code HEAD; git status -sb; git remote get-url origin
      git clone -q /repos/app /tmp/again; git -C /tmp/again rev-parse HEAD`;
    const printed = await output(workspace, script, { source, runId: "r" });
    assert.deepEqual(printed.split("\n"), ["## main...origin/main", config.repos[0]?.url, head]);
    const { source: shown, pods } = await workspace.getRun("r");
    assert.deepEqual([shown, pods[0]?.warm], [{ ...source, commit: head }, true]);
    await workspace.disconnect();
  });

  test("root cannot write to a mirror or find a credential, and an unlisted mirror goes", async () => {
    await Promise.all([commit("old", "old"), commit("new", "new")]);
    const workspace = await pool.workspace("changing", { repos: listing("old") });
    const script = `id -u; git -C /repos/app log --format=%s
      for path in /repos/x /repos/app/x /repos/app/../x; do touch $path 2>&1 | grep -o Read-only; done
      ls /run/edgepool /run/edgepool/repo-cache/ | xargs; grep -rsl -D skip ${pool.password} /repos/app/ /run /tmp || env | grep -c ${pool.password} || true`;
    assert.deepEqual((await output(workspace, script, { runId: "r" })).split("\n"), [
      ...["0", "old", "Read-only", "Read-only", "Read-only"],
      ...["/run/edgepool: repo-cache /run/edgepool/repo-cache/: mirrors", "0"],
    ]);
    await until("the pod's end", async () => (await workspace.getRun("r")).phase === "Released");
    const neighbour = await pool.workspace("neighbour", { repos: listing("old") });
    const kept = await neighbour.openRun({ source });
    assert.equal(await pool.packsSent("old"), 2);
    await workspace.connect(pool.connection({ repos: listing("new") }));
    const alone = 'until test "$(ls /run/edgepool/repo-cache/mirrors | wc -l)" = 1; do sleep 0.1; done; cat file';
    assert.equal(await output(workspace, alone), "new");
    assert.equal(await output(neighbour, "git show HEAD:file", { runId: kept.id }), "old");
  });

  test("a persistent run borrows no objects, and keeps its edits when it resumes", async () => {
    await commit("kept", "first");
    const config = { repos: listing("kept"), storage: STORAGE, securityContext: { runAsUser: 1000 } };
    const workspace = await pool.workspace("kept", config);
    const edit = "test ! -e .git/objects/info/alternates; echo edited >file";
    await output(workspace, edit, { source, runId: "r", options: { persistent: true } });
    await workspace.pauseRun("r");
    await commit("kept", "second");
    assert.equal(await output(workspace, "git status -s; git log --format=%s", { runId: "r" }), "M file\nfirst");
  });

  test("a set-up with a token gives what the connection test misses without it", async () => {
    const namespace = await createNamespace(cleanup, "edgepool-repos");
    const { name } = namespace;
    const fields = { repos: UNUSED, storage: STORAGE, repoCache: { image: "git" }, harnessImage: "harness" };
    const [workspace, body] = [pool.admin.workspace("fresh"), connectionTo(namespace, fields)];
    await workspace.create();
    assert.deepEqual(
      (await workspace.testConnection(body)).checks.filter(({ ok }) => !ok).map((check) => check.name),
      [...["create", "get", "list", "delete"].map((verb) => `${verb} persistentvolumeclaims`), "repo cache"],
    );
    cleanup.add(() => kubectl(["delete", `clusterrolebinding/${name}`, `pv/edgepool-repos-${name}`, "--wait=false"]));
    await kubectl([
      "create",
      "clusterrolebinding",
      name,
      "--clusterrole=cluster-admin",
      `--serviceaccount=${name}:default`,
    ]);
    const token = (await kubectl(["create", "token", "default", `--namespace=${name}`])).trim();
    for (const operation of ["created", "unchanged"]) {
      const report = await workspace.setUp({ config: body.config, token });
      assert.ok(report.ok, JSON.stringify(report));
      assert.deepEqual(
        report.results?.slice(-2).map((result) => result.operation),
        [operation, operation],
      );
    }
  });

  test("a failed clone and an unknown ref are named, and a failed fetch gives a notice", async () => {
    await commit("flaky", "first");
    const workspace = await pool.workspace("flaky", { repos: listing("flaky", "wrong") });
    const refused = await run(workspace, "true");
    assert.match(refused.error ?? "", /^RepoCloneFailed: .*app.*Authentication failed/);
    assert.doesNotMatch(JSON.stringify(refused), /not-the-password/);

    await workspace.connect(pool.connection({ repos: listing("flaky") }));
    const unknown = await run(workspace, "true", { source: { repo: "app", ref: "mian" } });
    assert.match(unknown.error ?? "", /^RepoRefNotFound: .*mian/);

    await pool.onServer("rm -r flaky");
    const stale = await run(workspace, "grep first file", { source, runId: "r" });
    assert.equal(stale.state, "done");
    assert.match(JSON.stringify(stale.edgepool?.notices), /repo_stale.*not found/);
    assert.deepEqual((await workspace.getRun("r")).notices, stale.edgepool?.notices);
  });

  test("the connection test checks the claim, and its probe clones", async () => {
    await commit("probed", "first");
    const workspace = await pool.workspace("probed", { repos: listing("probed") });
    const failed = async (config: object, probe: boolean) => {
      const { checks } = await workspace.testConnection({ ...pool.connection(config), probe });
      assert.ok(checks.some(({ name }) => name === "repo cache"));
      return checks.filter(({ ok }) => !ok).map(({ name, message }) => `${name}: ${message}`);
    };
    assert.deepEqual(await failed({ repos: listing("probed") }, false), []);
    assert.match((await failed({ repos: listing("probed", "wrong") }, true)).join(), /^repos: .*Authentication failed/);
  });
});
