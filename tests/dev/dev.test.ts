// Runs scripts/dev as a new user would.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFile, symlink } from "node:fs/promises";
import { join } from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";

import { Edgepool } from "#client";

import { kubectl, PYTHON_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { Cleanup, ROOT, temporaryFolder } from "../../scripts/lib/dev/process.ts";
import { startServer } from "../../scripts/lib/dev/server.ts";
import { codeIn } from "../package/manual.ts";

const DEV = join(ROOT, "scripts/dev");
const run = promisify(execFile);

describe("scripts/dev", { timeout: 600_000 }, () => {
  test("serves, its printed commands and the README's run jobs in pods, and Ctrl-C leaves nothing running", async (context) => {
    const cleanup = new Cleanup();
    context.after(() => cleanup.run());
    // The shell prints its PID, which is also the id of the process group that Ctrl-C would signal.
    const script = `echo "group $$"; exec "$0" --port 0`;
    const dev = await startServer(cleanup, ["sh", "-c", script, DEV], /URL=(\S+)[^]*wait=30"\n/, {});
    const printed = (pattern: RegExp) => pattern.exec(dev.output())?.[1] ?? assert.fail(dev.output());
    assert.match(dev.output(), /^Hello from cf-run-/m);
    const code = printed(/#code=([\w-]+)/);
    assert.equal(printed(/Console +(\S+)/), `${dev.address}/#code=${code}&workspace=demo`);
    const open = (token: string) => new Edgepool({ url: dev.address, token }).workspace("demo");
    const first = await open((await open("").exchangeToken({ code })).token).getJob("first");
    assert.match(first.edgepool?.command?.join(" ") ?? "", /^sh -c echo "Hello/);

    const paste = async (lines: string) => (await run("sh", ["-c", `${printed(/(export .*)/)}\n${lines}`])).stdout;
    await paste(printed(/(curl .* -d .*)/));
    const poll = printed(/(curl .*wait=30")/);
    let job: { endedAt?: number; result?: { outputTail: string } } = {};
    while (!job.endedAt) job = JSON.parse(await paste(`${poll} --fail`)) as typeof job;
    assert.match(job.result?.outputTail ?? "", /^Linux cf-run-hello/);
    const pods = () => kubectl(["get", "pods", "--output=name", `--namespace=${printed(/namespace (\S+) of/)}`]);
    assert.match(await pods(), /cf-run-hello/);
    const cwd = await temporaryFolder(cleanup);
    for (const name of [".local", "examples"]) await symlink(join(ROOT, name), join(cwd, name));
    const [, tryIt = ""] = await codeIn("README.md", "Try it", "sh");
    await run("bash", ["-ec", tryIt], { cwd, env: { PATH: "/usr/bin:/bin" } });
    assert.match(await readFile(join(cwd, "report.tap"), "utf8"), /^ok - Two words$/m);

    // Nodes cannot pull from this Worker, so a pod starts only because scripts/dev has loaded the built-in harness.
    const demo = open(printed(/TOKEN='(\S+)'/));
    const config = (await demo.getConnection()).connection?.config;
    assert.ok(config?.kind === "kubernetes");
    Object.assign(config.kubernetes, { image: PYTHON_IMAGE, harnessImage: "builtin" });
    await demo.connect({ config, keepSecrets: true });
    const { ok, message } = await demo.testConnection({ stored: true, probe: true });
    assert.ok(ok, message);

    process.kill(-Number(printed(/group (\d+)/)), "SIGINT");
    await dev.ended;
    await assert.rejects(fetch(dev.address));
    assert.equal(await pods(), "");
  });

  test("without a cluster it says so, and runs the job in a local harness", async () => {
    const { stdout, stderr } = await run(DEV, ["--once", "--no-cluster"]);
    assert.match(stderr, /No pods: .* manifest pool/);
    assert.match(stdout, /^Hello from /m);
    await assert.rejects(fetch(`http://${/process on (\S+)/.exec(stderr)?.[1] ?? assert.fail(stderr)}/health`));
  });
});
