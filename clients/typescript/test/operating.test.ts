// Events, filters, metrics and conditional writes.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { ApiError, Edgepool, NetworkError, UnexpectedAnswerError } from "#client";

import { hangUp, inTurn, json, refusal, serve, type Step } from "./server.ts";

async function workspaceOn(context: TestContext, answer: Step) {
  const { url, seen } = await serve(context, answer);
  return { workspace: new Edgepool({ url, token: "t", retries: 1 }).workspace("w"), seen };
}

const page = (nextCursor: string, ...ids: number[]) => json({ events: ids.map((id) => ({ id })), nextCursor });

test("followed events outlast an outage, and go on from the cursor", async (context) => {
  const outage = [hangUp, refusal(502, "any"), hangUp];
  const { workspace, seen } = await workspaceOn(context, inTurn(page("3", 2, 3), page("7"), ...outage, page("9", 9)));
  const ids = [];
  for await (const { id } of workspace.followEvents({ after: "1", tail: 2, type: "job" }))
    if (ids.push(id) === 3) break;
  assert.deepEqual(ids, [2, 3, 9]);
  assert.deepEqual(
    seen.map(({ query }) => [query.after, query.type, query.wait].join(" ")),
    ["1 job ", "3 job 25", ...Array<string>(4).fill("7 job 25")],
  );
  assert.deepEqual([seen[0]?.query.tail, seen[1]?.query.tail], ["2", undefined]);
});

test("following fails soon at a wrong address, and at once on a refusal", async (context) => {
  await assert.rejects((await workspaceOn(context, hangUp)).workspace.followEvents().next(), NetworkError);
  const { workspace } = await workspaceOn(context, inTurn(page("1"), refusal(401, "invalid_token")));
  await assert.rejects(workspace.followEvents().next(), { reason: "invalid_token" });
});

test("a list repeats its query parameter", async (context) => {
  let target: string | undefined;
  const { workspace } = await workspaceOn(context, (response) => {
    target = response.req.url;
    response.end("{}");
  });
  await workspace.listJobs({ label: ["a=1,2", "b=&"] });
  assert.equal(target, "/workspaces/w/jobs?label=a%3D1%2C2&label=b%3D%26");
});

test("metrics are text, and a login page is not taken for them", async (context) => {
  const typed =
    (type: string): Step =>
    (response) =>
      response.writeHead(200, { "content-type": type }).end("up 1\n");
  const { workspace } = await workspaceOn(
    context,
    inTurn(hangUp, typed("text/plain; version=0.0.4"), typed("text/html")),
  );
  assert.equal(await workspace.getMetrics(), "up 1\n");
  await assert.rejects(workspace.getMetrics(), UnexpectedAnswerError);
});

test("a conditional write is sent once, and any other patch is retried", async (context) => {
  const { workspace, seen } = await workspaceOn(context, hangUp);
  const [config, secrets] = [{ kind: "kubernetes" } as never, {}];
  for (const [options, header] of [
    [{ ifMatch: '"1"' }, { "if-match": '"1"' }],
    [{ ifNoneMatch: "*" }, { "if-none-match": "*" }],
  ] as const) {
    for (const write of [
      () => workspace.connect({ config }, options),
      () => workspace.patchConnection({}, options),
      () => workspace.replaceSecrets({ secrets }, options),
      () => workspace.disconnect(options),
      () => workspace.forceDisconnect(options),
      () => workspace.setUp({ config }, options),
    ]) {
      await assert.rejects(write(), NetworkError);
      assert.partialDeepStrictEqual(seen.pop()?.headers, header);
      assert.equal(seen.length, 0);
    }
  }
  await assert.rejects(workspace.patchConnection({}), NetworkError);
  assert.equal(seen.length, 2);
});

test("a write that fails its test comes with that test", async (context) => {
  const details = { reason: "test_failed", test: { ok: false, checks: [] } };
  const { workspace, seen } = await workspaceOn(context, json({ error: { details } }, 422));
  const error: unknown = await workspace.patchConnection({}, { test: true }).catch((error: unknown) => error);
  assert.deepEqual(error instanceof ApiError && error.details.test, details.test);
  assert.deepEqual(seen[0]?.query, { test: "true" });
});

test("an exchange sends no token, and a code only once", async (context) => {
  const { workspace, seen } = await workspaceOn(context, hangUp);
  await assert.rejects(workspace.exchangeToken({ code: "c" }), NetworkError);
  await assert.rejects(workspace.exchangeToken({ jwt: "j" }), NetworkError);
  assert.deepEqual(
    seen.map(({ authorization, body }) => authorization ?? body),
    [{ code: "c" }, { jwt: "j" }, { jwt: "j" }],
  );
});
