// Commands and PTYs in one shared sandbox, and the same processes through edgepool's own API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { until } from "../../benches/lib/measure.ts";
import { fails, type Pool } from "./deployment.ts";
import type { Sandbox, Sdk } from "./sdks.ts";

export function commandTests(sdk: Sdk, sandbox: Sandbox, { workspace }: Pool): void {
  const { commands, pty } = sandbox;
  const isListed = async (pid: number) => (await commands.list()).some((it) => it.pid === pid);

  test("a command has the sandbox's user, home and variables", async () => {
    const line =
      "echo $(id -un) $USER $HOME $PWD $FROM $KEPT $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID; echo é >&2";
    const { exitCode, stdout, stderr } = await commands.run(line, { envs: { FROM: "call" } });
    const expected = `user user /home/user /home/user call kept true ${sandbox.sandboxId} base\n`;
    assert.deepEqual([exitCode, stdout, stderr], [0, expected, "é\n"]);
    assert.equal((await commands.run("echo $PWD $(id -u)", { cwd: "/tmp", user: "root" })).stdout, "/tmp 1000\n");
  });

  test("failures have the SDK's own types", async () => {
    await assert.rejects(commands.run("echo out; exit 7"), { name: "CommandExitError", exitCode: 7, stdout: "out\n" });
    await fails(commands.run("true", { cwd: "missing" }), sdk.InvalidArgumentError, /missing is not a directory/);
    await fails(commands.run("true", { user: "mallory" }), sdk.AuthenticationError, /mallory/);
    await assert.rejects(commands.connect(999_999), { name: "NotFoundError" });
    assert.equal(await commands.kill(999_999), false);
    await fails(sandbox.pause(), sdk.SandboxError, /without `storage`/);
  });

  test("large output arrives whole, also where a chunk ends within a character", async () => {
    const { stdout } = await commands.run("yes € | head -n 100000");
    assert.ok(stdout === "€\n".repeat(100_000));
  });

  test("a background command is listed, outlives its stream, and takes input", async () => {
    let seen = "";
    const started = await commands.run("cat", { background: true, stdin: true, onStdout: (it) => void (seen += it) });
    await commands.sendStdin(started.pid, "early\n");
    await until("the echo", () => seen === "early\n");
    await started.disconnect();
    const listed = (await commands.list()).find((it) => it.pid === started.pid);
    assert.deepEqual([listed?.cmd, listed?.args], ["/bin/bash", ["-l", "-c", "cat"]]);

    const again = await commands.connect(started.pid);
    await commands.sendStdin(started.pid, "late\n");
    await commands.closeStdin(started.pid);
    assert.equal((await again.wait()).stdout, "late\n");
    assert.equal(await isListed(started.pid), false);
  });

  test("a kill and a timeout end the process", async () => {
    const sleeping = await commands.run("sleep 600", { background: true });
    await commands.run(`kill -0 ${sleeping.pid}`);
    assert.equal(await sleeping.kill(), true);
    await fails(commands.run(`kill -0 ${sleeping.pid}`), sdk.CommandExitError);
    await assert.rejects(sleeping.wait(), { exitCode: -1, error: "signal: killed" });

    await fails(commands.run("sleep 601", { timeoutMs: 2000 }), sdk.TimeoutError);
    await until("its end", async () => !(await commands.list()).some((it) => it.args.includes("sleep 601")));
  });

  test("a PTY takes keys and a new size, and can be joined again", async () => {
    let screen = "";
    const onData = (bytes: Uint8Array) => void (screen += Buffer.from(bytes).toString());
    const terminal = await pty.create({ cols: 100, rows: 30, onData, envs: { WORD: "seen" }, timeoutMs: 0 });
    const type = (keys: string) => pty.sendInput(terminal.pid, Buffer.from(keys));
    await type("echo $WORD $TERM $(stty size)\n");
    await until("the first size", () => screen.includes("seen xterm-256color 30 100"));
    await terminal.disconnect();

    const again = await pty.connect(terminal.pid, { onData });
    await pty.resize(terminal.pid, { cols: 50, rows: 10 });
    await type("stty size; exit 3\n");
    await assert.rejects(again.wait(), { exitCode: 3 });
    assert.match(screen, /10 50/);

    const other = await pty.create({ cols: 80, rows: 24, onData });
    assert.deepEqual([await pty.kill(other.pid), await pty.kill(other.pid)], [true, false]);
  });

  test("a native job is listed without its secret, and can be killed", async () => {
    const command = ["sh", "-c", "sleep 600; echo $KEY", "hunter2"];
    const { jobId } = await workspace.run(sandbox.sandboxId).start(command, { secretEnv: { KEY: "hunter2" } });
    const find = async () => (await commands.list()).find((it) => it.cmd === "sh");
    await until("the job", async () => Boolean(await find()));
    const listed = (await find()) ?? assert.fail();
    assert.deepEqual([listed.args, listed.envs], [["-c", "sleep 600; echo $KEY", "***"], {}]);
    await commands.kill(listed.pid);
    assert.match((await workspace.waitForJob(jobId)).error ?? "", /SIGKILL/);
  });
}
