// Uses the tarball as a user would: in an empty folder, with no Rust toolchain, from `init` to a job in a pod.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, readFile, stat, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseEnv, promisify } from "node:util";

import { unstable_readConfig } from "wrangler";

import { HARNESS_IMAGE, kubectl } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";
import { startServer } from "../../scripts/lib/dev/server.ts";
import { testBuiltinHarness } from "./builtin.ts";
import { testGuides } from "./guides.ts";
import { testOperating } from "./operating.ts";
import { testPrepare } from "./prepare.ts";

const exec = promisify(execFile);
const cleanup = new Cleanup();
const namespace = `package-${Date.now()}`;
const env: Record<string, string> = {};
const folder = await temporaryFolder(cleanup);

function start(args: string[], more = {}) {
  const child = spawn(join(folder, "node_modules/.bin/edgepool"), args, { cwd: folder, env: { ...env, ...more } });
  const stderr = text(child.stderr);
  let stdout = "";
  child.stdout.setEncoding("utf8").on("data", (piece: string) => (stdout += piece));
  const ended = once(child, "close").then(async () => ({ code: child.exitCode, stdout, stderr: await stderr }));
  return { child, ended };
}

async function edgepool(code: number, args: string[], more = {}, input?: string) {
  const { child, ended } = start(args, more);
  if (input !== undefined) child.stdin.end(input);
  const outcome = await ended;
  assert.equal(outcome.code, code, outcome.stdout + outcome.stderr);
  return outcome;
}

async function phaseOf(runId: string) {
  const { runs } = JSON.parse((await edgepool(0, ["runs", "--json"])).stdout) as { runs: Record<string, string>[] };
  return runs.find((run) => run.runId === runId)?.phase ?? "";
}

async function until(holds: () => Promise<boolean>) {
  while (!(await holds())) await sleep(300);
}

async function install() {
  // PATH holds only these programs, so the package cannot depend on cargo or on the checkout.
  const bin = join(await temporaryFolder(cleanup), "bin");
  await mkdir(bin);
  for (const program of ["node", "npm", "npx", "sh", "kubectl"]) {
    const found = await exec("bash", ["-c", `eval "$(scripts/cluster env)"; command -v ${program}`], { cwd: ROOT });
    await symlink(found.stdout.trim(), join(bin, program));
  }
  const tarball = (await exec(join(ROOT, "scripts/package"))).stdout.trim();
  const { devDependencies } = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8")) as {
    devDependencies: Record<string, string>;
  };
  await writeFile(join(folder, "package.json"), "{}");
  const forExamples = ["@modelcontextprotocol/server", "@modelcontextprotocol/client", "zod", "esbuild"];
  const others = ["wrangler", ...forExamples].map((name) => `${name}@${devDependencies[name] ?? ""}`);
  const npm = ["install", "--prefer-offline", tarball, ...others];
  await exec("npm", npm, { cwd: folder, env: { ...process.env, PATH: bin } });
  const quiet = { WRANGLER_SEND_METRICS: "false", CLOUDFLARE_CF_FETCH_ENABLED: "false", WRANGLER_HIDE_BANNER: "true" };
  Object.assign(env, { PATH: bin, HOME: folder, npm_config_update_notifier: "false", ...quiet });
}

async function serve() {
  const kubeconfig = await kubectl(["config", "view", "--minify", "--flatten"]);
  await writeFile((env.KUBECONFIG = join(folder, "kubeconfig")), kubeconfig);
  const ca = /certificate-authority-data: (\S+)/.exec(kubeconfig)?.[1] ?? "";
  await writeFile(join(folder, "ca.pem"), Buffer.from(ca, "base64"));
  await exec("npx", ["edgepool", "init"], { cwd: folder, env });
  const dev = ["npx", "wrangler", "dev", "--ip=127.0.0.1", "--port=0", "--inspector-port=0"] as const;
  // The tests' issuer and webhook receiver are on this machine.
  const local = ["--var=RUNNERS_ALLOW_HTTP_URLS:true", "--var=RUNNERS_ALLOW_URL_HOSTS:127.0.0.1"];
  const options = { cwd: folder, env: { ...env, NODE_EXTRA_CA_CERTS: join(folder, "ca.pem") } };
  // The browser app gets any free port.
  const cors = "--var=CORS_ALLOWED_ORIGINS:*";
  const { address } = await startServer(cleanup, [...dev, ...local, cors], /Ready on (http:\S+)\s/, options);
  const { ADMIN_TOKEN } = parseEnv(await readFile(join(folder, ".dev.vars"), "utf8"));
  Object.assign(env, { EDGEPOOL_URL: address, EDGEPOOL_TOKEN: ADMIN_TOKEN, EDGEPOOL_WORKSPACE: "ci" });
}

describe("the package", { timeout: 600_000, concurrency: 4 }, () => {
  after(() => cleanup.run());
  before(async () => {
    await install();
    await serve();
    cleanup.add(() => kubectl(["delete", "namespace", namespace, "--ignore-not-found", "--wait=false"]));
    const connect = ["connect", "--image", HARNESS_IMAGE, "--namespace", namespace];
    assert.match((await edgepool(1, connect)).stderr, /Add --setup/);
    const { stderr } = await edgepool(1, [...connect, "--setup", "--server", "https://127.0.0.1:1"]);
    assert.match(stderr, /loopback address/);
    assert.doesNotMatch(stderr, /client certificate/);
    await kubectl(["wait", `--namespace=${namespace}`, "serviceaccount/default", "--for=create"]);
    await kubectl(["wait", `--namespace=${namespace}`, "resourcequota", "--all", "--for=jsonpath={.status.hard.pods}"]);
    assert.match((await edgepool(0, [...connect, "--setup"])).stdout, /^ok +reach: .*\nok +identity/);
  });

  const installed = { edgepool, start, env, folder, namespace, cleanup };
  testGuides(installed);
  testPrepare(installed);
  testBuiltinHarness(installed);
  testOperating(installed);

  test("init keeps the secrets private, and never replaces them", async () => {
    const secrets = await readFile(join(folder, ".dev.vars"), "utf8");
    const { stdout } = await edgepool(0, ["init"]);
    assert.match(stdout, /kept wrangler.toml\nkept .dev.vars/);
    assert.doesNotMatch(stdout, /--secrets-file/);
    const { durable_objects } = unstable_readConfig({ config: join(folder, "wrangler.toml") });
    assert.equal(durable_objects.code_update_strategy?.mode, "immediate");
    assert.equal(await readFile(join(folder, ".dev.vars"), "utf8"), secrets);
    assert.equal((await stat(join(folder, ".dev.vars"))).mode & 0o777, 0o600);
    assert.equal(await readFile(join(folder, ".gitignore"), "utf8"), ".dev.vars\n.wrangler\nnode_modules\n");
  });

  test("it serves the console, passes a dry deploy, and has a client to import", async () => {
    assert.match(await (await fetch(env.EDGEPOOL_URL ?? "")).text(), /<title>edgepool/);
    const deploy = ["wrangler", "deploy", "--secrets-file", ".dev.vars", "--dry-run"];
    assert.match((await exec("npx", deploy, { cwd: folder, env })).stdout, /Total Upload/);
    const script = `const { Edgepool } = await import("edgepool"), { EDGEPOOL_URL: url, EDGEPOOL_TOKEN: token } = process.env;
      console.log((await new Edgepool({ url, token }).workspace("ci").get()).id)`;
    assert.equal((await exec("node", ["--input-type=module", "-e", script], { cwd: folder, env })).stdout, "ci\n");
  });

  test("run prints all of the output once, exits with the job's code and releases the run", async () => {
    const command = ["sh", "-c", "seq 2000; echo $GREETING; exit 7"];
    const { stdout, stderr } = await edgepool(7, ["run", "--run", "seven", "--env", "GREETING", "--", ...command], {
      GREETING: "hi",
    });
    assert.equal(stdout, `${Array.from({ length: 2000 }, (_, index) => index + 1).join("\n")}\nhi\n`);
    assert.match(stderr, /^waiting on /);
    await until(async () => (await phaseOf("seven")) === "Released");
    assert.equal((await edgepool(0, ["logs", "seven", "--tail", "2"])).stdout, "2000\nhi\n");
    assert.match((await edgepool(1, ["logs", "nothing", "--json"])).stdout, /"reason":"unknown_run"/);
  });

  test("a kept run keeps its files until it is released", async () => {
    const inKept = (...command: string[]) => ["run", "--run", "kept", "--keep", ...command];
    await edgepool(0, inKept("--", "sh", "-c", "echo first | tee file"));
    assert.equal((await edgepool(0, inKept("--", "sed", "s/first/second/", "file"))).stdout, "second\n");
    const { stdout } = await edgepool(124, inKept("--json", "--timeout", "1", "--", "sleep", "600"));
    assert.equal((JSON.parse(stdout) as { failure: { reason: string } }).failure.reason, "JobTimeout");
    const following = start(["logs", "kept", "--follow"]);
    await once(following.child.stdout, "data");
    await edgepool(0, ["release", "kept"]);
    assert.match((await following.ended).stdout, /^first\nsecond\n/);
    assert.match(await phaseOf("kept"), /Terminating|Released/);
  });

  for (const [signal, code] of [
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ] as const) {
    test(`${signal} releases the run`, async () => {
      const { child, ended } = start(["run", "--run", signal, "--", "sh", "-c", "echo started; sleep 600"]);
      await once(child.stdout, "data");
      child.kill(signal);
      assert.equal((await ended).code, code);
      await until(async () => (await phaseOf(signal)) === "Released");
    });
  }

  test("a token does what its scope allows, until it is revoked", async () => {
    const { stdout } = await edgepool(0, ["token", "create", "reader", "--scope", "read", "--json"]);
    const { id, token } = JSON.parse(stdout) as { id: string; token: string };
    await edgepool(0, ["runs"], { EDGEPOOL_TOKEN: token });
    assert.match((await edgepool(125, ["run", "--", "true"], { EDGEPOOL_TOKEN: token })).stderr, /dispatch/);
    assert.match((await edgepool(0, ["token", "list"])).stdout, /reader +read/);
    await edgepool(0, ["token", "revoke", id]);
    await edgepool(1, ["token", "revoke", id]);
    await edgepool(1, ["runs"], { EDGEPOOL_TOKEN: token });
    assert.match((await edgepool(0, ["keys"])).stdout, /^ci +[0-9a-f]{8} +0$.*^Only the first key/ms);
  });

  test("apply reads a file as PowerShell writes it, and reports a refusal", async () => {
    const inside = (...args: string[]) => kubectl([`--namespace=${namespace}`, ...args]);
    await inside("create", "serviceaccount", "editor");
    await inside("create", "role", "editor", "--verb=*", "--resource=configmaps");
    await inside("create", "rolebinding", "editor", "--role=editor", `--serviceaccount=${namespace}:editor`);
    const editor = { EDGEPOOL_CLUSTER_TOKEN: await inside("create", "token", "editor") };
    const yaml = "\ufeffapiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: notes}\r\ndata: {a: é}\r\n";
    await writeFile(join(folder, "notes.yaml"), yaml, "utf16le");
    const apply = ["apply", "-f", "notes.yaml", "--namespace", namespace];
    assert.match((await edgepool(1, apply)).stdout, /ConfigMap\/notes +failed .*forbidden/i);
    assert.equal((await edgepool(0, [...apply, "--dry-run"], editor)).stdout, "ConfigMap/notes  created (dry run)\n");
    assert.equal((await edgepool(0, apply, editor)).stdout, "ConfigMap/notes  created\n");
    assert.equal((await edgepool(0, apply, editor)).stdout, "ConfigMap/notes  unchanged\n");
    assert.equal(await inside("get", "configmap/notes", "--output=jsonpath={.data.a}"), "é");
  });
});
