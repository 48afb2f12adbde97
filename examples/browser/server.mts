// Serves the page, and gives each visitor a token for one run. Commands and output do not pass through here.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";

import { Edgepool } from "edgepool";
import { build } from "esbuild";

export interface Session {
  url: string;
  workspace: string;
  runId: string;
  token: string;
}

const { EDGEPOOL_URL: url, EDGEPOOL_TOKEN: manageToken, EDGEPOOL_WORKSPACE: workspace, PORT = "3000" } = process.env;
if (!url || !manageToken || !workspace) throw new Error("set EDGEPOOL_URL, EDGEPOOL_TOKEN and EDGEPOOL_WORKSPACE");
const pool = new Edgepool({ url, token: manageToken }).workspace(workspace);

/** Whoever gets a session can run any command in a pod. A real app checks here who is signed in. */
const createSession = async (): Promise<Session> => {
  const runId = `web-${crypto.randomUUID()}`;
  const limits = { runId, jobIdPrefix: `${runId}-`, maxRuns: 1, ttlSeconds: 3600 };
  const { token } = await pool.createToken({ name: "visitor", scopes: ["dispatch"], ...limits });
  return { url, workspace, runId, token };
};

const page = await readFile(join(import.meta.dirname, "index.html"));
const entryPoints = [join(import.meta.dirname, "page.mts")];
const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", write: false });

const server = createServer((request, response) => {
  const send = (status: number, type: string, body?: string | Uint8Array) =>
    response.writeHead(status, { "content-type": type }).end(body);
  switch (`${request.method ?? ""} ${request.url ?? ""}`) {
    case "GET /":
      send(200, "text/html", page);
      break;
    case "GET /page.js":
      send(200, "text/javascript", outputFiles[0]?.contents);
      break;
    case "POST /session":
      createSession().then(
        (session) => send(200, "application/json", JSON.stringify(session)),
        (error: unknown) => send(502, "text/plain", String(error)),
      );
      break;
    default:
      send(404, "text/plain", "Not found");
  }
});
server.listen(Number(PORT), "127.0.0.1", () => {
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
