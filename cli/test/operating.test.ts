// `drain`, `runs`, `events`, and signing in from GitHub Actions.

import assert from "node:assert/strict";
import { test } from "node:test";

import { byName, hangUp, inTurn, json, refusal, serve } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

const draining = (remaining: number) => json({ draining: true, remaining, jobs: 0, queued: 0 });

test("drain --wait reports each change, through an outage, until nothing remains", async (context) => {
  const { edgepool, seen } = await commandLine(
    context,
    inTurn(draining(2), draining(2), hangUp, draining(1), draining(0)),
  );
  const output = await edgepool(0, ["drain", "--wait"]);
  assert.deepEqual(output.match(/^\w+: \d/gm), ["drained: 0", "waiting: 2", "waiting: 1"]);
  assert.equal(seen.filter(({ method }) => method !== "GET").length, 1);
});

test("drain --wait fails if the drain is ended, or the time is up", async (context) => {
  const ended = await commandLine(context, inTurn(draining(1), json({ draining: false, remaining: 0 })));
  assert.match(await ended.edgepool(1, ["drain", "--wait"]), /someone ended the drain/);
  const stuck = await commandLine(context, draining(1));
  assert.match(await stuck.edgepool(124, ["drain", "--wait", "--timeout=0"]), /not complete/);
});

test("runs says why a run failed, also when its last job did not", async (context) => {
  const [lint, unit] = [
    { jobId: "lint", state: "failed", error: "exit 3" },
    { jobId: "unit", state: "done" },
  ];
  const runs = [[unit, lint], [lint, unit], [unit]].map((jobs) => ({
    runId: "r",
    createdAt: 0,
    outcome: "failed",
    phase: "Ready",
    jobs,
  }));
  const { edgepool, seen } = await commandLine(context, json({ runs }));
  const printed = await edgepool(0, ["runs", "--reason=JobFailed", "--reason=Evicted"]);
  assert.match(printed, /failed +exit 3\n.*done +job lint: exit 3\n.*done +an earlier job failed\n/);
  assert.equal(seen[0]?.query.reason, "JobFailed,Evicted");
});

test("events reads every page, and gives each event one line", async (context) => {
  const event = { type: "file.deleted", at: 1000, actor: "tok_1", actorName: "ci", runId: "r", data: { path: "a\nb" } };
  const full = json({ events: Array.from({ length: 200 }, (_, id) => ({ id, ...event })), nextCursor: "199" });
  const { edgepool, seen } = await commandLine(context, inTurn(full, json({ events: [{ id: 300, ...event }] })));
  const args = ["events", "--type=file", "--type=job", "--since=1h", "--tail=201"];
  const lines = (await edgepool(0, args)).trimEnd().split("\n");
  assert.deepEqual(
    [lines.length, lines[200]],
    [201, '300  1970-01-01T00:00:01Z  file.deleted  ci  run=r path="a\\nb"'],
  );
  assert.partialDeepStrictEqual(seen[1]?.query, { after: "199", type: "file,job" });
  assert.deepEqual([seen[0]?.query.tail, seen[1]?.query.tail], ["201", undefined]);
  assert.ok(Math.abs(Date.now() - 3_600_000 - Number(seen[1]?.query.since)) < 60_000);
});

test("in GitHub Actions it signs in by itself, once, and each service gets only its own secrets", async (context) => {
  const github = await serve(context, inTurn(json({}, 503), json({ value: "the-jwt" })));
  const exchange = json({ token: "issued", createdAt: 0, expiresAt: 3_600_000 });
  const { edgepool, seen, url } = await commandLine(context, byName({ exchange, a: json({}), b: json({}) }));
  const variables = {
    ...{ EDGEPOOL_TOKEN: "", EDGEPOOL_URL: `${url}/`, EDGEPOOL_HEADERS: "X-Access: mine" },
    ...{ ACTIONS_ID_TOKEN_REQUEST_URL: `${github.url}/?api-version=2`, ACTIONS_ID_TOKEN_REQUEST_TOKEN: "runner" },
  };
  await edgepool(0, ["release", "a", "b"], variables);
  const { query, authorization, headers } = github.seen[1] ?? assert.fail();
  assert.deepEqual(query, { "api-version": "2", audience: url });
  assert.deepEqual([authorization, headers["x-access"]], ["Bearer runner", undefined]);
  assert.deepEqual(
    seen.map(({ authorization, body }) => authorization ?? body),
    [{ jwt: "the-jwt" }, "Bearer issued", "Bearer issued"],
  );

  await edgepool(0, ["release", "a"], { ...variables, EDGEPOOL_AUDIENCE: "pool" });
  await edgepool(0, ["release", "a"], { ...variables, EDGEPOOL_TOKEN: "own" });
  assert.deepEqual([github.seen.at(-1)?.query.audience, seen.at(-1)?.authorization], ["pool", "Bearer own"]);
});

test("a sign-in that cannot work says what to do", async (context) => {
  const github = await serve(context, inTurn(json({}, 403), json({ value: "the-jwt" })));
  const { edgepool } = await commandLine(context, refusal(401, "invalid_jwt"));
  const inActions = { EDGEPOOL_TOKEN: "", GITHUB_ACTIONS: "true" };
  assert.match(await edgepool(2, ["runs"], inActions), /permissions: id-token: write/);
  const offered = { ...inActions, ACTIONS_ID_TOKEN_REQUEST_URL: github.url, ACTIONS_ID_TOKEN_REQUEST_TOKEN: "runner" };
  assert.match(await edgepool(1, ["runs"], offered), /status 403.*id-token: write/);
  assert.match(await edgepool(1, ["runs"], offered), /edgepool trust list/);
});

test("runs asks for each phase that is given", async (context) => {
  let asked: string | undefined;
  const { edgepool } = await commandLine(context, (response, request) => {
    asked = response.req.url;
    json({ runs: [] })(response, request);
  });
  await edgepool(0, ["runs", "--phase=Ready", "--phase=Paused"]);
  assert.equal(asked, "/workspaces/ci/runs?phase=Ready&phase=Paused");
});

test("a run whose error has several lines still takes one row", async (context) => {
  const runs = [{ runId: "r", phase: "Lost", jobs: [{ state: "lost", error: "one\ntwo" }] }];
  const { edgepool } = await commandLine(context, json({ runs }));
  assert.match(await edgepool(0, ["runs"]), /^RUN.*\nr +Lost +lost +one two\n$/);
});
