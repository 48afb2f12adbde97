import assert from "node:assert/strict";
import { test } from "node:test";

import { withoutPluginSecrets } from "../src/kubeconfig.ts";

function sent(user: object): unknown {
  const kubeconfig = JSON.parse(withoutPluginSecrets(JSON.stringify({ users: [{ user }] }))) as {
    users: [{ user: unknown }];
  };
  return kubeconfig.users[0].user;
}

test("a sign-in plugin's secrets stay on this machine", () => {
  const oidc = { name: "oidc", config: { "refresh-token": "hunter2" } };
  assert.deepEqual(sent({ "auth-provider": oidc }), { "auth-provider": { name: "oidc" } });
  const exec = { command: "kubelogin", args: ["get-token", "--client-secret", "hunter2"], env: null };
  assert.deepEqual(sent({ exec }), { exec: { command: "kubelogin", args: [] } });
});

test("what names an EKS cluster is sent, and its keys are not", () => {
  const exec = { command: "aws", args: ["eks", "get-token", "--cluster-name", "builds"] };
  const region = { name: "AWS_REGION", value: "eu-west-1" };
  const env = [region, { name: "AWS_SECRET_ACCESS_KEY", value: "hunter2" }];
  assert.deepEqual(sent({ exec: { ...exec, env } }), { exec: { ...exec, env: [region] } });
});
