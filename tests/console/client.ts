// The client against the real Worker: in a browser on another origin, in Node, and in workerd.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { execResult } from "#client";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";

import { Protocol } from "../../clients/typescript/src/admission/protocol.ts";
import { bundleClient, sh, type Deployment } from "./deployment.ts";

/** Uses each part of a run's handle. It refers to nothing outside itself, so that it can run as text elsewhere. */
async function useRun({ Edgepool }: typeof import("#client"), url: string, token: string) {
  const run = await new Edgepool({ url, token }).workspace("handles").openRun();
  await run.files.write("name", new Blob(["é"]));
  const { stdout } = await run.exec("cat - name | tee both", { stdin: "caf" });
  let screen = "";
  const onData = (bytes: Uint8Array) => (screen += new TextDecoder().decode(bytes));
  const terminal = await run.terminal({ command: ["sh", "-c", "read code; exit $code"], onData });
  await terminal.write("5\r");
  const seen = [stdout, await run.files.readText("both"), await terminal.wait(), screen];
  await run.release();
  return seen;
}

export function clientTests(deployment: Deployment): void {
  const { url, adminToken: token, admin } = deployment;

  test("an allowed origin runs a job and reads errors; another is stopped before it changes anything", async (context) => {
    const workspace = await deployment.connected("sites");
    const page = await deployment.newPage(context);
    const runFrom = async (site: string, jobId: string) => {
      await page.goto(site);
      return page.evaluate(
        async ({ script, url, token, job }) => {
          const { Edgepool } = (await import(script)) as typeof import("#client");
          const pool = new Edgepool({ url, token, retries: 0 }).workspace("sites");
          const nameOf = (error: unknown) => (error as Error).name;
          let output = "";
          const state = await pool
            .runJob(job, { onOutput: (text) => (output += text) })
            .then((ended) => ended.state, nameOf);
          return { state, hasOutput: output.endsWith("hello\n"), missing: await pool.getJob("none").catch(nameOf) };
        },
        { script: "/client.js", url, token, job: sh(jobId, jobId, "echo hello") },
      );
    };
    assert.deepEqual(await runFrom(deployment.allowedSite, "allowed"), {
      state: "done",
      hasOutput: true,
      missing: "ApiError",
    });
    assert.deepEqual(await runFrom(deployment.otherSite, "other"), {
      state: "NetworkError",
      hasOutput: false,
      missing: "NetworkError",
    });
    assert.deepEqual(
      (await workspace.listRuns()).runs.map(({ runId }) => runId),
      ["allowed"],
    );
    await workspace.delete();
  });

  test("in Node, each job of a run gets its own whole output and its exit code", async () => {
    const workspace = await deployment.connected("node");
    const outputOf = async (jobId: string, script: string) => {
      let output = "";
      const job = await workspace.runJob(sh("run", jobId, script), { onOutput: (text) => (output += text) });
      return [execResult(job)?.exitCode, output] as const;
    };
    const numbers = Array.from({ length: 20_000 }, (_, index) => `${index + 1}\n`).join("");
    assert.deepEqual(await outputOf("long", "seq 20000"), [0, numbers]);
    assert.deepEqual(await outputOf("short", "echo é; sleep 1; echo last; exit 3"), [3, "é\nlast\n"]);
    await workspace.delete();
  });

  test("admission renews a lease, then grants the released slot to the next request", async () => {
    const workspace = admin.workspace("admission");
    await workspace.create();
    await workspace.putResource("one", { backend: "local", model: "small", capacity: 1, leaseMs: 3_600_000 });
    const request = { logicalAgentId: "agent", provider: "local", model: "small" };
    const first = await workspace.admission({ executionId: "first" }).acquire(request);
    assert.ok(first.status === "admitted");
    // A lease short enough to renew itself during the test could expire on a slow machine.
    const protocol = new Protocol({ baseUrl: `${url}/workspaces/admission/admission`, token, executionId: "first" });
    assert.equal((await protocol.renew(first.admitted)).status, "renewed");

    const [second, leaving] = [workspace.admission({ executionId: "second" }), new AbortController()];
    const queued = await second.acquire(request, { signal: leaving.signal, onQueued: () => leaving.abort() });
    assert.partialDeepStrictEqual(queued, { status: "cancelled", reason: "aborted" });
    await first.lease.release();
    await second.withSlot(request, () => Promise.resolve());
    assert.partialDeepStrictEqual(await workspace.getResource("one"), {
      completedCount: 2,
      cancelledCount: 1,
      busySlots: 0,
    });
  });

  test("it runs in workerd", async (context) => {
    const main = `import { Edgepool } from "./client.js";
      export default { async fetch(request, env) {
        const workspace = new Edgepool({ url: env.URL, token: env.TOKEN }).workspace("from-workerd");
        const refusal = await workspace.get().catch((error) => error.reason);
        return Response.json([refusal, (await workspace.create()).id]);
      } };`;
    assert.deepEqual(await inWorkerd(context, main), ["unknown_workspace", "from-workerd"]);
  });

  test("a run's commands, files and terminal work from a page on another origin, and from workerd", async (context) => {
    const workspace = await deployment.connected("handles");
    const call = `(${useRun.toString()})(await import("./client.js"), ${JSON.stringify(url)}, ${JSON.stringify(token)})`;
    const page = await deployment.newPage(context);
    await page.goto(deployment.allowedSite);
    const expected = ["café", "café", 5, "5\r\n"];
    assert.deepEqual(await page.evaluate(`(async () => ${call})()`), expected);
    const main = `export default { fetch: async () => Response.json(await ${call}) };`;
    assert.deepEqual(await inWorkerd(context, main), expected);
    await workspace.delete();
  });

  /** Returns the JSON that this Worker answers with. */
  async function inWorkerd(context: TestContext, main: string): Promise<unknown> {
    const worker = new Miniflare(
      convertV4MiniflareOptions({
        cf: false,
        compatibilityDate: "2026-12-01",
        bindings: { URL: url, TOKEN: token },
        modules: [
          { type: "ESModule", path: "main.js", contents: main },
          { type: "ESModule", path: "client.js", contents: await bundleClient() },
        ],
      }),
    );
    context.after(() => worker.dispose());
    return (await fetch(await worker.ready)).json();
  }
}
