import assert from "node:assert/strict";
import type { ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { before, test } from "node:test";

import type { Workspace } from "#client";
import { Webhook, WebhookVerificationError } from "standardwebhooks";

import { until } from "../../benches/lib/measure.ts";
import type { Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";
import { deploy, sh, type Deployment } from "./deployment.ts";

interface Delivery {
  body: string;
  headers: Record<string, string>;
  response: ServerResponse;
}

/** Adds a webhook to a receiver of its own, which answers with `status`. */
async function subscribe(cleanup: Cleanup, workspace: Workspace, events: string[], status: number | "hang") {
  const receiver = { status, deliveries: [] as Delivery[] };
  const url = await listen(cleanup, (request, response) => {
    void text(request).then((body) => {
      receiver.deliveries.push({ body, headers: request.headers as Delivery["headers"], response });
      if (receiver.status !== "hang") response.writeHead(receiver.status).end();
    });
  });
  const { id, secret } = await workspace.createWebhook({ url, events });
  const verifier = new Webhook(secret);
  const view = async () => (await workspace.listWebhooks()).webhooks.find((it) => it.id === id) ?? assert.fail(id);

  /** Waits for the delivery at this index, and verifies its signature. */
  async function delivery(index: number) {
    await until(`delivery ${index}`, () => receiver.deliveries.length > index, 90_000);
    const found = receiver.deliveries[index] ?? assert.fail();
    return { ...found, event: verifier.verify(found.body, found.headers) };
  }
  return Object.assign(receiver, { verifier, view, delivery });
}

export function webhookTests(cleanup: Cleanup, namespace: Namespace): void {
  let deployment: Deployment;
  before(async () => {
    deployment = await deploy(cleanup, namespace);
  });

  test("a failed delivery is shown, and repeated with the same id and a valid signature", async () => {
    const workspace = await deployment.create("retried");
    const receiver = await subscribe(cleanup, workspace, ["token.*"], 503);
    const token = await workspace.createToken({ name: "café ☕", scopes: ["read"] });
    const first = await receiver.delivery(0);
    assert.partialDeepStrictEqual(first.event, { type: "token.created", data: { workspaceId: "retried" } });
    assert.ok(first.body.includes("café ☕") && !first.body.includes(token.token), first.body);
    const altered = first.body.replace("retried", "another");
    assert.throws(() => receiver.verifier.verify(altered, first.headers), WebhookVerificationError);

    await until("the error to be shown", async () => (await receiver.view()).failingSince !== undefined);
    assert.match((await receiver.view()).lastError?.message ?? "", /HTTP 503/);
    receiver.status = 204;
    const second = await receiver.delivery(1);
    assert.deepEqual([second.headers["webhook-id"], second.body], [first.headers["webhook-id"], first.body]);
    await until("the success to be shown", async () => (await receiver.view()).lastDeliveredAt !== undefined);
    assert.equal((await receiver.view()).failingSince, undefined);

    const count = receiver.deliveries.length;
    await workspace.revokeToken(token.id);
    const next = await receiver.delivery(count);
    assert.partialDeepStrictEqual(next.event, { type: "token.revoked", data: { actor: "admin" } });
    assert.notEqual(next.headers["webhook-id"], first.headers["webhook-id"]);
  });

  test("after a kill of workerd, the alarm alone resumes the deliveries, in order", async () => {
    const workspace = await deployment.create("restarted");
    const receiver = await subscribe(cleanup, workspace, ["token.*"], 500);
    await workspace.revokeToken((await workspace.createToken({ name: "brief", scopes: ["read"] })).id);
    await until("a failure", async () => (await receiver.view()).lastError !== undefined);
    await deployment.runtime.kill();

    const count = receiver.deliveries.length;
    receiver.status = 200;
    // This asks only for /healthz, which reaches no workspace.
    await deployment.runtime.restart();
    const [first, resumed] = [await receiver.delivery(0), await receiver.delivery(count)];
    assert.equal(resumed.headers["webhook-id"], first.headers["webhook-id"]);
    assert.partialDeepStrictEqual((await receiver.delivery(count + 1)).event, { type: "token.revoked" });
  });

  test("a receiver that hangs holds up neither a job nor another webhook", async () => {
    const workspace = await deployment.create("hanging", {});
    await workspace.openRun({ runId: "run" });
    const hanging = await subscribe(cleanup, workspace, ["token.created", "job.*"], "hang");
    const healthy = await subscribe(cleanup, workspace, ["job.ended"], 200);
    await workspace.createToken({ name: "trigger", scopes: ["read"] });
    const { response } = await hanging.delivery(0);

    assert.equal((await workspace.runJob(sh("run", "job", "true"))).state, "done");
    assert.partialDeepStrictEqual((await healthy.delivery(0)).event, {
      type: "job.ended",
      data: { runId: "run", jobId: "job", state: "done" },
    });
    assert.equal(response.closed, false, "the hanging attempt ended first");
    await workspace.delete();
  });
}
