// What `shell` says when its terminal ends.

import assert from "node:assert/strict";
import { test } from "node:test";

import { WebSocketServer } from "ws";

import { inTurn, json, refusal } from "../../clients/typescript/test/server.ts";
import { commandLine } from "./program.ts";

const run = (phase: string, stage: string, failure?: object) =>
  json({ runId: "r", phase, pods: [{ image: "default", stage, failure }] });
const LIVE = run("Ready", "Ready");

test("a shell that ends with its pod says why, and keeps its exit code", async (context) => {
  for (const [afterwards, expected] of [
    [run("Paused", "Deleting"), /because run r was paused\n.*edgepool resume r/],
    [run("Terminating", "Deleting"), /because run r was released\n$/],
    [run("Lost", "Gone", { message: "it was evicted" }), /because run r lost its pod: it was evicted\n$/],
    [LIVE, /^$/],
    [refusal(401, "invalid_token"), /^$/],
  ] as const) {
    const { edgepool, server } = await commandLine(context, inTurn(LIVE, afterwards));
    new WebSocketServer({ server }).on("connection", (socket) => {
      socket.send(JSON.stringify({ type: "attached", id: "t", offset: 0 }));
      socket.send(JSON.stringify({ type: "exit", exitCode: 129 }));
    });
    assert.match(await edgepool(129, ["shell", "r"]), expected);
  }
});
