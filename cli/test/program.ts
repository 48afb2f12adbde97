// The command line as a child process, in a temporary folder, talking to a scripted server.

import assert from "node:assert/strict";
import { execFile, spawn, type StdioOptions } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";

import { byName, json, serve, type Step } from "../../clients/typescript/test/server.ts";
import { Cleanup, temporaryFolder } from "../../scripts/lib/dev/process.ts";

const MAIN = join(import.meta.dirname, "../src/main.ts");

/** Answers each call of `connect` with success. */
export const CONNECTING = byName({
  ci: json({}),
  import: json({ config: { kind: "kubernetes", kubernetes: {} }, problems: [] }),
  test: json({ ok: true, checks: [] }),
  connection: json({ baseUrl: "anywhere" }),
});

/** The default PATH has no programs, so there is no kubectl. */
export async function commandLine(context: TestContext, answer: Step, files: Record<string, string | Buffer> = {}) {
  const cleanup = new Cleanup();
  context.after(() => cleanup.run());
  const [cwd, { url, seen, server }] = await Promise.all([temporaryFolder(cleanup), serve(context, answer)]);
  for (const [name, content] of Object.entries(files)) await writeFile(join(cwd, name), content);
  const usual = { PATH: cwd, HOME: cwd, EDGEPOOL_URL: url, EDGEPOOL_TOKEN: "token", EDGEPOOL_WORKSPACE: "ci" };

  /** Asserts the exit code, and returns all that was printed. */
  async function edgepool(code: number, args: string[], variables = {}, input?: string): Promise<string> {
    const options = { cwd, env: { ...usual, ...variables } };
    const { exitCode, output } = await new Promise<{ exitCode: number | null; output: string }>((resolve) => {
      const child = execFile(process.execPath, [MAIN, ...args], options, (_, stdout, stderr) => {
        resolve({ exitCode: child.exitCode, output: stdout + stderr });
      });
      if (input !== undefined) child.stdin?.end(input);
    });
    assert.equal(exitCode, code, output);
    return output;
  }

  /** Starts it with this standard output, and returns its exit code and its standard error. */
  async function writingTo(stdout: number | "closed", args: string[]): Promise<[number | null, string]> {
    const stdio: StdioOptions = ["ignore", stdout === "closed" ? "pipe" : stdout, "pipe"];
    const child = spawn(process.execPath, [MAIN, ...args], { cwd, env: usual, stdio });
    child.stdout?.destroy();
    const [errors] = await Promise.all([text(child.stderr ?? assert.fail()), once(child, "close")]);
    return [child.exitCode, errors];
  }
  return { edgepool, writingTo, seen, cwd, url, server };
}
