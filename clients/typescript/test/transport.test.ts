import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test, type TestContext } from "node:test";

import { ApiError, Edgepool, NetworkError, TimeoutError, UnexpectedAnswerError } from "../src/index.ts";
import { hangUp, inTurn, json, refusal, serve, neverRespond, type Step } from "./server.ts";

const job = { jobId: "j", spec: {} };

async function workspaceOn(context: TestContext, ...steps: Step[]) {
  const { url, seen } = await serve(context, inTurn(...steps));
  return { workspace: new Edgepool({ url: ` ${url}/ `, token: " secret\r\n" }).workspace("w"), seen };
}

test("a call carries the token, its query and an escaped id", async (context) => {
  const { workspace, seen } = await workspaceOn(context, json({ runId: "x" }));
  assert.deepEqual(await workspace.getRun("a/b?c #é%", { wait: 1, after: undefined }), { runId: "x" });
  const path = "/workspaces/w/runs/a%2Fb%3Fc%20%23%C3%A9%25";
  const sent = seen.map(({ method, path, query, authorization }) => ({ method, path, query, authorization }));
  assert.deepEqual(sent, [{ method: "GET", path, query: { wait: "1" }, authorization: "Bearer secret" }]);
});

test("an id that would cause path traversal is never sent", async (context) => {
  const { workspace, seen } = await workspaceOn(context, json({}));
  for (const id of ["..", ".", ""]) await assert.rejects(async () => workspace.releaseRun(id), /not a valid id/);
  assert.deepEqual(seen, []);
});

test("a bad URL or token is named, and not quoted", () => {
  assert.throws(() => new Edgepool({ url: "pool.example.com", token: "t" }), /must start with https/);
  assert.throws(() => new Edgepool({ url: "https://pool.example.com", token: "a\nb" }), /holds a line break/);
});

test("an error response throws ApiError, and is not retried", async (context) => {
  const issues = [{ path: "name", message: "is required" }];
  const error = { code: "validation", message: "no", requestId: "r", details: { reason: "why", remedy: "do" }, issues };
  const { workspace, seen } = await workspaceOn(context, json({ error }, 400));
  const expected = { name: "ApiError", status: 400, reason: "why", remedy: "do", requestId: "r", issues };
  await assert.rejects(workspace.dispatch(job), expected);
  assert.equal(seen.length, 1);
});

test("a login page and a redirect throw UnexpectedAnswerError, and the redirect is not followed", async (context) => {
  const redirect: Step = (response) => response.writeHead(307, { location: "/elsewhere" }).end();
  for (const step of [(response) => response.end("<html>"), json({ error: "nope" }, 403), redirect] satisfies Step[]) {
    const { workspace, seen } = await workspaceOn(context, step);
    await assert.rejects(workspace.stats(), UnexpectedAnswerError);
    await assert.rejects(workspace.getLogs("r").next(), UnexpectedAnswerError);
    assert.equal(seen.length, 2);
  }
});

test("a timeout that is too long for a timer does not pass at once", async (context) => {
  const { url } = await serve(context, (...call) => void setTimeout(json({ ok: true }), 20, ...call));
  const token = () => new Promise<string>((resolve) => setTimeout(resolve, 20, "t"));
  assert.deepEqual(await new Edgepool({ url, token, timeoutMs: Infinity, retries: 0 }).health(), { ok: true });
});

test("a dispatch is retried after transient failures", async (context) => {
  const full = refusal(429, "queue_full", { "retry-after": "0" });
  const { workspace, seen } = await workspaceOn(
    context,
    hangUp,
    refusal(503, "object_unavailable", { "retry-after": "0" }),
    full,
    json(job),
  );
  assert.deepEqual(await workspace.dispatch(job), job);
  assert.deepEqual(
    seen.map(({ body }) => body),
    [job, job, job, job],
  );
});

test("what is not safe to repeat is sent once", async (context) => {
  const { workspace, seen } = await workspaceOn(context, hangUp);
  await assert.rejects(workspace.createToken({ name: "n", scopes: ["read"] }), NetworkError);
  await assert.rejects(workspace.apply({ yaml: "" }), NetworkError);
  await assert.rejects(workspace.getJob("j", { drain: true }), NetworkError);
  assert.equal(seen.length, 3);
});

test("a missing setting and a long Retry-After are left to the caller", async (context) => {
  const steps = [refusal(503, "auth_not_configured"), refusal(429, "queue_full", { "retry-after": "120" })];
  const { workspace } = await workspaceOn(context, ...steps);
  await assert.rejects(workspace.stats(), { reason: "auth_not_configured" });
  await assert.rejects(workspace.stats(), (error) => error instanceof ApiError && error.retryAfterMs === 120_000);
});

test("the time limit covers a body that stalls", async (context) => {
  const stall: Step = (response) => response.writeHead(200, { "content-type": "text/plain" }).write("{");
  const { workspace } = await workspaceOn(context, stall);
  await assert.rejects(workspace.stats({ timeoutMs: 200, retries: 0 }), TimeoutError);
  await assert.rejects(async () => {
    for await (const piece of workspace.getLogs("r", {}, { timeoutMs: 200 })) assert.equal(piece, "{");
  }, TimeoutError);
});

test("an abort ends a request, or the pause after one, with the caller's reason", async (context) => {
  for (const step of [neverRespond, refusal(429, "queue_full", { "retry-after": "59" })]) {
    const { workspace } = await workspaceOn(context, step);
    const signal = AbortSignal.timeout(200);
    await assert.rejects(workspace.stats({ signal }), (error) => error === signal.reason);
  }
});

test("every operation of the OpenAPI document has a method that calls its route", async (context) => {
  const { paths } = JSON.parse(await readFile(new URL("../../../src/api/openapi.json", import.meta.url), "utf8")) as {
    paths: Record<string, Record<string, { operationId: string; tags: string[]; requestBody?: object }>>;
  };
  const renamed: Record<string, string> = {
    createWorkspace: "create",
    getWorkspace: "get",
    deleteWorkspace: "delete",
    getStats: "stats",
    openRun: "putRun",
  };
  const { workspace, seen } = await workspaceOn(context, (response) => response.writeHead(204).end());
  const methods = workspace as unknown as Record<string, (...args: unknown[]) => Promise<void> | AsyncGenerator>;
  for (const [path, operations] of Object.entries(paths).filter(([path]) => path.startsWith("/workspaces/"))) {
    for (const [method, { operationId, tags, requestBody }] of Object.entries(operations)) {
      // Those have objects of their own, which the suite `data` and the admission tests use.
      if (tags.includes("Admission") || tags.includes("Data")) continue;
      const args = [...(/\}.*\{/.test(path) ? ["w"] : []), ...(requestBody ? [{}] : [])];
      const call = methods[renamed[operationId] ?? operationId]?.(...args) ?? assert.fail(`no ${operationId}`);
      await (call instanceof Promise ? call : call.next());
      assert.deepEqual([seen.at(-1)?.method, seen.at(-1)?.path], [method.toUpperCase(), path.replace(/\{\w+\}/g, "w")]);
    }
  }
});
