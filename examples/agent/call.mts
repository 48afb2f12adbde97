// Calls one tool of server.mts, as an agent would: node call.mts RUN TOOL JSON

import { join } from "node:path";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [runId = "", name = "", json = "{}"] = process.argv.slice(2);
const input = JSON.parse(json) as Record<string, unknown>;

const client = new Client({ name: "call", version: "1.0.0" });
const args = [join(import.meta.dirname, "server.mts"), runId];
await client.connect(
  new StdioClientTransport({ command: process.execPath, args, env: process.env as Record<string, string> }),
);
const { content, isError } = await client.callTool({ name, arguments: input });
await client.close();

for (const part of content) if (part.type === "text") console.log(part.text);
process.exitCode = isError ? 1 : 0;
