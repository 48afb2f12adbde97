// What `connect` learns from the user's kubeconfig, and from the cluster that it opens.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

import { variable } from "./environment.ts";
import { readText } from "./files.ts";
import { kubectl, NoKubectl, type Target } from "./kubectl.ts";

/** kubectl merges the files as it always does, and leaves out other contexts, keys, tokens and passwords. */
export async function readKubeconfig(target: Target): Promise<string> {
  // kubectl takes a missing file for an empty one, and blames the context.
  if (target.kubeconfig && !existsSync(target.kubeconfig)) throw new Error(`there is no file ${target.kubeconfig}`);
  return kubectl(target, ["config", "view", "--minify", "--output=json"]).then(
    withoutPluginSecrets,
    (error: unknown) => {
      if (!(error instanceof NoKubectl)) throw error;
      return readText(
        target.kubeconfig ?? variable("KUBECONFIG")?.split(delimiter)[0] ?? join(homedir(), ".kube/config"),
      );
    },
  );
}

interface User {
  "auth-provider"?: { config?: unknown };
  exec?: { command?: string; args?: string[] | null; env?: { name: string }[] | null };
}

/** kubectl prints a sign-in plugin's settings as they are. The Worker needs only those that name an EKS cluster. */
export function withoutPluginSecrets(json: string): string {
  const kubeconfig = JSON.parse(json) as { users?: { user: User }[] | null };
  for (const { user } of kubeconfig.users ?? []) {
    delete user["auth-provider"]?.config;
    if (!user.exec) continue;
    const { command, args, env } = user.exec;
    const isEks = /aws-iam-authenticator|eks\s+get-token/.test([command, ...(args ?? [])].join(" "));
    user.exec = { command, args: isEks ? args : [], env: env?.filter(({ name }) => /^AWS_\w*REGION$/.test(name)) };
  }
  return JSON.stringify(kubeconfig);
}

export async function clusterToken(target: Target, namespace: string): Promise<string> {
  const given = variable("EDGEPOOL_CLUSTER_TOKEN");
  if (given) return given;
  const secret = [`--namespace=${namespace}`, "secret/edgepool-token"];
  try {
    // A controller fills a new Secret in.
    await kubectl(target, ["wait", ...secret, "--for=jsonpath={.data.token}", "--timeout=60s"]);
    return Buffer.from(
      await kubectl(target, ["get", ...secret, "--output=jsonpath={.data.token}"]),
      "base64",
    ).toString();
  } catch (cause) {
    const advice = "Add --setup to create a token, or set EDGEPOOL_CLUSTER_TOKEN.";
    throw new Error(`${(cause as Error).message}\n${advice}`, { cause });
  }
}
