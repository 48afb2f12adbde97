// The second half of scripts/dev: serves the built Worker, connects the workspace `demo` and runs a job in it.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { appendFile, mkdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs, parseEnv } from "node:util";

import { Edgepool, execResult, type Workspace } from "#client";

import { writeArchive } from "../../../cli/src/commands/image.ts";
import { shellQuoted } from "../../../cli/src/output.ts";
import { loadImage } from "./cluster.ts";
import { clusterPool, localHarnessPool } from "./pools.ts";
import { Cleanup, ROOT, temporaryFolder } from "./process.ts";
import { newSecrets, startWorker } from "./worker.ts";

const WORKSPACE = "demo";
const FIRST_JOB_SECONDS = 120;
/** The longest that the Worker allows, as the link may sit in the terminal for a while. */
const LINK_SECONDS = 24 * 3600;

const { values: options } = parseArgs({
  options: { once: { type: "boolean" }, port: { type: "string" }, "local-harness": { type: "string" } },
});
const interruption = new AbortController();

function say(message: string): void {
  console.error(`==> ${message}`);
}

/** Reads `.dev.vars`, after adding ADMIN_TOKEN and SECRETS_KEY to it if they are missing. */
async function localVars(): Promise<Record<string, string> & { ADMIN_TOKEN: string }> {
  const file = join(ROOT, ".dev.vars");
  const text = existsSync(file) ? await readFile(file, "utf8") : "";
  const stored = parseEnv(text.replace(/^\uFEFF/, ""));
  const secrets = newSecrets();
  const missing = Object.entries(secrets).filter(([name]) => !(name in stored));
  if (missing.length > 0) {
    say(`Writing ${missing.map(([name]) => name).join(" and ")} to .dev.vars`);
    const lines = missing.map(([name, value]) => `${name}=${value}\n`).join("");
    await appendFile(file, /[^\n]$/.test(text) ? `\n${lines}` : lines, { mode: 0o600 });
  }
  return { ...secrets, ...stored };
}

async function runFirstJob(workspace: Workspace): Promise<void> {
  const spec = { command: ["sh", "-c", 'echo "Hello from $(uname -n)"'] };
  const timeout = AbortSignal.timeout(FIRST_JOB_SECONDS * 1000);
  const job = await workspace
    .runJob(
      { jobId: "first", kind: "exec", spec, options: { releaseWhenDone: true } },
      {
        signal: AbortSignal.any([interruption.signal, timeout]),
        onWaiting: ({ message }) => console.error(`    ${message}`),
      },
    )
    .catch((error: unknown) => {
      throw timeout.aborted ? new Error(`the job has not ended after ${FIRST_JOB_SECONDS} s`) : error;
    });
  if (job.state !== "done") throw new Error(`the job ended as ${job.state}: ${job.error ?? ""}`);
  console.log(`\n${execResult(job)?.outputTail ?? ""}`);
}

/** Nodes cannot pull from a Worker on localhost, so `harnessImage: "builtin"` needs the image to be there already. */
async function loadBuiltinHarness(cleanup: Cleanup, url: string): Promise<void> {
  const archive = join(await temporaryFolder(cleanup), "edgepool-harness.tar");
  await writeArchive(archive, new URL(url).host);
  await loadImage(archive);
}

/** The shell gets this Node.js too, which may be the one in the cache. */
async function writeShellSetUp(cleanup: Cleanup, url: string, token: string): Promise<void> {
  const bin = await temporaryFolder(cleanup);
  await symlink(join(ROOT, "cli.js"), join(bin, "edgepool"));
  await symlink(process.execPath, join(bin, "node"));
  const script = `export URL=${url} TOKEN=${shellQuoted(token)} PATH=${shellQuoted(bin)}:"$PATH"
export EDGEPOOL_URL="$URL" EDGEPOOL_TOKEN="$TOKEN" EDGEPOOL_WORKSPACE=${WORKSPACE}
`;
  await mkdir(join(ROOT, ".local"), { recursive: true });
  await writeFile(join(ROOT, ".local/env"), script, { mode: 0o600 });
  cleanup.add(() => rm(join(ROOT, ".local/env"), { force: true }));
}

function instructions(url: string, token: string, link: string): string {
  const curl = `curl -sS -w '\\n' -H "Authorization: Bearer $TOKEN"`;
  const jobs = `$URL/workspaces/${WORKSPACE}/jobs`;
  return `edgepool is serving. Ctrl-C stops it, and discards its runs and storage.

  Console   ${link}

The link works once. After that, or to see other workspaces, sign in with the TOKEN below.

In another terminal, in ${ROOT}, run a job:

  source .local/env
  edgepool run -- uname -a

Or do the same over HTTP:

  export URL=${url} TOKEN='${token}'
  ${curl} "${jobs}" -H "Content-Type: application/json" -d '{"jobId": "hello", "kind": "exec", "spec": {"command": ["uname", "-a"]}}'
  ${curl} "${jobs}/hello?wait=30"
`;
}

async function serve(cleanup: Cleanup): Promise<void> {
  const vars = await localVars();
  const harness = options["local-harness"];
  const pool = await (harness ? localHarnessPool(cleanup, harness) : clusterPool(cleanup));
  interruption.signal.throwIfAborted();

  say("Starting the Worker");
  const anyPort = options.once ? 0 : undefined;
  const port = options.port ? Number(options.port) : anyPort;
  const worker = await startWorker(cleanup, { vars: { ...vars, ...pool.vars }, caPem: pool.caPem, port });
  const workspace = new Edgepool({ url: worker.address, token: vars.ADMIN_TOKEN }).workspace(WORKSPACE);

  say(`Connecting the workspace ${WORKSPACE} to ${pool.description}`);
  await workspace.create({ signal: interruption.signal });
  await workspace.connect(pool.connection, { signal: interruption.signal });
  say("Running a job");
  await runFirstJob(workspace);
  if (options.once) return;

  if (!harness) await loadBuiltinHarness(cleanup, worker.address);
  await writeShellSetUp(cleanup, worker.address, vars.ADMIN_TOKEN);
  const link = await workspace.createSignInCode({ ttlSeconds: LINK_SECONDS }, { signal: interruption.signal });
  console.log(instructions(worker.address, vars.ADMIN_TOKEN, link.url));
  worker.follow();
  interruption.signal.throwIfAborted();
  await Promise.race([once(interruption.signal, "abort"), worker.ended]);
  throw new Error("wrangler ended");
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    interruption.abort();
  });
}
// A closed terminal or pipe must not cut the clean-up short.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);

const cleanup = new Cleanup();
try {
  await serve(cleanup);
} catch (error) {
  if (!interruption.signal.aborted) console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
} finally {
  say("Cleaning up");
  await cleanup.run();
}
