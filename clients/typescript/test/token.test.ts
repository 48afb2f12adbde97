// A token that is a function, and its renewal.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import { Edgepool, renewingToken, TimeoutError, type TokenSource } from "#client";

import { frame, frames, inTurn, json, refusal, serve, type Step } from "./server.ts";

const EXPIRED = refusal(401, "invalid_token");

function counting(): TokenSource {
  let issued = 0;
  return () => Promise.resolve(`t${++issued}`);
}

async function workspaceOn(context: TestContext, answer: Step, token = counting()) {
  const { url, seen } = await serve(context, answer);
  const tokens = () => seen.map(({ authorization }) => authorization?.replace("Bearer ", ""));
  return { workspace: new Edgepool({ url, token }).workspace("w"), seen, tokens };
}

test("a held request goes on with each new token, whatever its retries", async (context) => {
  const cutOff: Step = (...all) => setTimeout(EXPIRED, 550, ...all);
  const { workspace, tokens } = await workspaceOn(context, inTurn(cutOff, cutOff, cutOff, json({ version: 2 })));
  assert.equal((await workspace.getJob("j", { wait: 25 }, { retries: 0 })).version, 2);
  assert.deepEqual(tokens(), ["t1", "t2", "t3", "t4"]);
});

test("a refusal stands if the token is the same, every new one fails, or the call cannot be repeated", async (context) => {
  const same = await workspaceOn(context, EXPIRED, () => Promise.resolve("t"));
  await assert.rejects(same.workspace.get(), { status: 401 });
  assert.deepEqual(same.tokens(), ["t"]);
  const { workspace, tokens } = await workspaceOn(context, EXPIRED);
  await assert.rejects(workspace.get(), { status: 401 });
  await assert.rejects(workspace.apply({ yaml: "" }), { status: 401 });
  assert.deepEqual(tokens(), ["t1", "t2", "t3", "t4"]);
});

test("output that an expiry cuts off goes on from its offset", async (context) => {
  const expiry = frame("error", { error: { code: "unauthorized", details: { reason: "invalid_token" } } });
  const steps = [frames(frame("stdout", "ab"), expiry), frames(frame("stdout", "c"), frame("end", { state: "done" }))];
  const { workspace, seen, tokens } = await workspaceOn(context, inTurn(...steps));
  let text = "";
  for await (const event of workspace.getOutput("j", { follow: true })) {
    if ("bytes" in event) text += Buffer.from(event.bytes).toString();
  }
  assert.deepEqual([text, tokens(), seen[1]?.query.offset], ["abc", ["t1", "t2"], "2"]);

  const revoked = await workspaceOn(context, inTurn(frames(expiry), EXPIRED), () => Promise.resolve("t"));
  await assert.rejects(revoked.workspace.getOutput("j").next(), { status: 401 });
  assert.equal(revoked.seen.length, 2);
});

test("admission asks for the token at each call", async (context) => {
  const ended = json({ kind: "request_result", outcome: { status: "terminal", state: "FAILED" } });
  const { workspace, tokens } = await workspaceOn(context, inTurn(json({ kind: "error" }, 401), ended));
  const request = { logicalAgentId: "a", provider: "p", model: "m" };
  assert.partialDeepStrictEqual(await workspace.admission({ executionId: "e" }).acquire(request), {
    reason: "terminal:FAILED",
  });
  assert.deepEqual(tokens(), ["t1", "t2"]);
});

test("a function that hangs obeys the timeout and the signal, and a bad token is not quoted", async (context) => {
  const { workspace } = await workspaceOn(context, json({}), () => new Promise(() => undefined));
  await assert.rejects(workspace.get({ timeoutMs: 10, retries: 0 }), TimeoutError);
  await assert.rejects(workspace.get({ signal: AbortSignal.timeout(10) }), DOMException);
  const bad = await workspaceOn(context, json({}), () => Promise.resolve("hunter2\nx"));
  await assert.rejects(
    bad.workspace.get(),
    ({ message }: Error) => /line break/.test(message) && !/hunter2/.test(message),
  );
});

test("a token is renewed once at half its life, and serves on while that fails", async (context) => {
  context.mock.timers.enable({ apis: ["Date"] });
  let [issued, isDown] = [0, false];
  const token = renewingToken(() => {
    // The server's clock is far from ours.
    const times = { createdAt: 9_000_000, expiresAt: 9_100_000 };
    return isDown ? Promise.reject(new Error("down")) : Promise.resolve({ token: `t${++issued}`, ...times });
  });
  const after = (seconds: number) => {
    context.mock.timers.tick(seconds * 1000);
    return Promise.all([token(), token()]).then(String);
  };
  assert.deepEqual([await after(0), await after(49), await after(1)], ["t1,t1", "t1,t1", "t2,t2"]);
  isDown = true;
  assert.equal(await after(99), "t2,t2");
  await assert.rejects(after(1), /down/);
  isDown = false;
  assert.equal(await after(0), "t3,t3");
});
