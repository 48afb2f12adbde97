// The README's and the guides' commands, as they are written, in the folder where the package is installed.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport, type StdioServerParameters } from "@modelcontextprotocol/client/stdio";

import { HARNESS_IMAGE, PYTHON_IMAGE } from "../../scripts/lib/dev/cluster.ts";
import { startServer } from "../../scripts/lib/dev/server.ts";
import { launch, newPage } from "../console/browser.ts";
import type { Installed } from "./installed.ts";
import { codeIn } from "./manual.ts";

const exec = promisify(execFile);

export function testGuides({ edgepool, env, namespace, cleanup, folder }: Installed): void {
  /** A workspace and a folder of its own, with the examples. */
  async function terminal(id: string, config: object = { image: HARNESS_IMAGE }) {
    const cwd = join(folder, id);
    const variables = { EDGEPOOL_WORKSPACE: id };
    await cp(join(folder, "node_modules/edgepool/examples"), join(cwd, "examples"), { recursive: true });
    await writeFile(`${cwd}.json`, JSON.stringify(config));
    await edgepool(0, ["connect", "--config", `${cwd}.json`, "--namespace", namespace, "--no-probe"], variables);
    const PATH = `${join(folder, "node_modules/.bin")}:${process.env.PATH ?? ""}`;
    const options = { cwd, env: { ...env, ...variables, PATH } };
    const shell = async (script: string) => (await exec("bash", ["-ec", script], options)).stdout;
    const follow = async (guide: string, ...headings: string[]) => {
      const blocks = await Promise.all(headings.map((heading) => codeIn(`docs/guides/${guide}`, heading, "sh")));
      return shell(blocks.flat().join(""));
    };
    return { options, shell, follow };
  }

  test("the README's job runs by the command line and by the client", async () => {
    const { options, shell } = await terminal("readme", { image: PYTHON_IMAGE, harnessImage: HARNESS_IMAGE });
    const [command = ""] = await codeIn("README.md", "edgepool", "sh");
    await mkdir(join(options.cwd, "tests"));
    await writeFile(join(options.cwd, "tests/test_it.py"), "def test_it():\n    pass\n");
    assert.match(await shell(`${command}cat report.xml`), /1 passed.*<testcase .*name="test_it"/s);

    const [program = ""] = await codeIn("README.md", "edgepool", "js");
    await writeFile(join(options.cwd, "program.mjs"), program);
    assert.match(await shell("node program.mjs"), /^0 .*1 passed.*<testcase .*name="test_sum"/s);
  });

  test("the guide for CI passes, fails with a report, and passes with a token of its own", async () => {
    const { follow } = await terminal("guide-ci");
    assert.equal((await follow("ci.md", "Run the tests")).match(/^ok /gm)?.length, 6);
    const failed = await follow("ci.md", "Look into a failure");
    assert.match(failed, /^exit code 1\nnot ok - Hello gave broken.*^cli-\S+ .* failed .*^broken$/ms);
    assert.equal((await follow("ci.md", "Give CI a token")).match(/^ok /gm)?.length, 3);
  });

  test("the guide for an agent gives an MCP client one run to work in", async (context) => {
    const { options, follow } = await terminal("guide-agent");
    const tried = await follow("agent.md", "Start the sandbox", "Try the tools", "Connect your agent");
    assert.match(tried, /Turns a title.*^Wrote NOTES.md.*^ok - Two words.*^\[exit code 0\]$/ms);

    const settings = JSON.parse(await readFile(join(options.cwd, "mcp.json"), "utf8")) as {
      mcpServers: { sandbox: StdioServerParameters };
    };
    const agent = new Client({ name: "test", version: "1" });
    await agent.connect(new StdioClientTransport(settings.mcpServers.sandbox));
    context.after(() => agent.close());
    const run = async (command: string) =>
      JSON.stringify(await agent.callTool({ name: "run_command", arguments: { command } }, { timeout: 300_000 }));
    assert.match(await run("seq 50000; exit 3"), /"\[start left out\].*50000\\n\[exit code 3\]"/);

    assert.match(await follow("agent.md", "Review the work"), /sh test.sh.*^slug.sh drops accents.$/ms);
    assert.match(await run("true"), /"isError":true/);
  });

  test("the guide for a browser app gives each visitor a pod", async (context) => {
    const { options, shell } = await terminal("guide-browser");
    const [command = ""] = await codeIn("docs/guides/browser.md", "Start the app", "sh");
    const app = { ...options, env: { ...options.env, PORT: "0" } };
    const { address } = await startServer(cleanup, ["sh", "-c", command], /Open (\S+)\n/, app);
    const browser = await launch();
    cleanup.add(() => browser.close());
    const [mine, other] = await Promise.all([newPage(browser, context), newPage(browser, context)]);
    const press = async (page: typeof mine, button: string) => {
      await page.getByRole("button", { name: button }).click();
      await page.locator("fieldset:enabled").waitFor();
      return `${await page.getByRole("status").innerText()}\n${await page.locator("pre").innerText()}`;
    };
    await Promise.all([mine.goto(address), other.goto(address)]);

    assert.match(await press(mine, "Run"), /^Exit code 0\nThis pod is cf-run-.*\n.*UTC.*\n$/);
    assert.equal((await press(mine, "Run")).match(/UTC/g)?.length, 2);
    await other.getByLabel("Script").fill("ls; echo '<b>é</b>' >&2; exit 4");
    assert.match(await press(other, "Run"), /^Exit code 4\n(script.sh\n|<b>é<\/b>\n){2}$/);

    for (const page of [mine, other]) assert.match(await press(page, "Release the pod"), /^Released/);
    assert.doesNotMatch(await shell("edgepool runs --phase Ready"), /web-/);
  });
}
