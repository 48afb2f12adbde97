// An MCP server that lets a coding agent work in one run: node server.mts RUN

import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { Edgepool } from "edgepool";
import { z } from "zod";

const TIMEOUT_SECONDS = 600;
/** A model has little room, and the end of an output usually says the most. */
const MAX_OUTPUT = 20_000;

const { EDGEPOOL_URL: url, EDGEPOOL_TOKEN: token, EDGEPOOL_WORKSPACE: workspace } = process.env;
const runId = process.argv[2];
if (!url || !token || !workspace) throw new Error("set EDGEPOOL_URL, EDGEPOOL_TOKEN and EDGEPOOL_WORKSPACE");
if (!runId) throw new Error("give the run's id as the argument");

const run = new Edgepool({ url, token }).workspace(workspace).run(runId);

const answer = (text: string) => ({ content: [{ type: "text" as const, text }] });
const tail = (text: string) => (text.length > MAX_OUTPUT ? `[start left out]\n${text.slice(-MAX_OUTPUT)}` : text);

serveStdio(() => {
  const server = new McpServer({ name: "sandbox", version: "1.0.0" });

  server.registerTool(
    "run_command",
    { description: "Run a shell command in the project's folder.", inputSchema: z.object({ command: z.string() }) },
    async ({ command }) => {
      // The token may use only job ids that start with the run's id.
      const jobId = `${runId}-${crypto.randomUUID()}`;
      const { exitCode, stdout, stderr } = await run.exec(command, { jobId, timeoutSeconds: TIMEOUT_SECONDS });
      return answer(`${tail(stdout)}${tail(stderr)}[exit code ${exitCode}]`);
    },
  );

  server.registerTool(
    "read_file",
    { description: "Read a text file.", inputSchema: z.object({ path: z.string() }) },
    async ({ path }) => answer(await run.files.readText(path)),
  );

  server.registerTool(
    "write_file",
    { description: "Create or replace a text file.", inputSchema: z.object({ path: z.string(), text: z.string() }) },
    async ({ path, text }) => {
      await run.files.write(path, text);
      return answer(`Wrote ${path}.`);
    },
  );

  return server;
});
