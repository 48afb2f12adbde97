// A namespace set up from deploy/rbac.yaml, in the local cluster or in EDGEPOOL_KUBE_CONTEXT.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

import type { Body } from "#client";

import { ROOT, type Cleanup } from "./process.ts";

export const HARNESS_IMAGE = "localhost/edgepool-harness:dev";
/** Has bash, git, Python and pytest, and no harness. scripts/test loads it. */
export const PYTHON_IMAGE = "localhost/python:dev";

/** kubectl as the cluster's administrator. */
export async function kubectl(args: string[], input = ""): Promise<string> {
  const running = promisify(execFile)(join(ROOT, "scripts/cluster"), ["kubectl", ...args]);
  // Ignores a broken pipe: if kubectl exits early, its own error is the useful one.
  running.child.stdin?.on("error", () => undefined).end(input);
  return (await running).stdout;
}

/** Gives the cluster's nodes the image in an archive. */
export async function loadImage(archive: string): Promise<void> {
  const script = 'source scripts/lib/cluster/choice.sh && load_image "$1"';
  await promisify(execFile)("bash", ["-c", script, "bash", archive], { cwd: ROOT });
}

export interface Namespace {
  name: string;
  apiServerUrl: string;
  caPem: string;
  token: string;
}

export async function createNamespace(cleanup: Cleanup, prefix: string): Promise<Namespace> {
  const name = `${prefix}-${randomBytes(4).toString("hex")}`;
  const inside = (...args: string[]) => kubectl([`--namespace=${name}`, ...args]);
  cleanup.add(async () => {
    await kubectl(["delete", "namespace", name, "--ignore-not-found", "--wait=false"]);
    await inside("delete", "pods", "--all", "--timeout=60s");
  });
  const rbac = await readFile(join(ROOT, "deploy/rbac.yaml"), "utf8");
  await kubectl(["create", "--filename=-"], rbac.replaceAll("runners", name));
  // Controllers add these. Until they have, there is no token and pods are refused.
  await inside("wait", "secret/edgepool-token", "--for=jsonpath={.data.token}", "--timeout=120s");
  await inside("wait", "serviceaccount/default", "--for=create", "--timeout=120s");

  const decode = (base64: string) => Buffer.from(base64, "base64").toString();
  const cluster = JSON.parse(
    await kubectl(["config", "view", "--minify", "--flatten", "--output=jsonpath={.clusters[0].cluster}"]),
  ) as { server: string; "certificate-authority-data"?: string };
  return {
    name,
    // k3d writes 0.0.0.0 into the kubeconfig.
    apiServerUrl: cluster.server.replace("//0.0.0.0:", "//127.0.0.1:"),
    caPem: decode(cluster["certificate-authority-data"] ?? ""),
    token: decode(await inside("get", "secret/edgepool-token", "--output=jsonpath={.data.token}")),
  };
}

/** Adds the rule that persistent runs need to the namespace's Role. */
export async function allowClaims({ name }: Namespace): Promise<void> {
  const value = { apiGroups: [""], resources: ["persistentvolumeclaims"], verbs: ["create", "get", "list", "delete"] };
  const patch = JSON.stringify([{ op: "add", path: "/rules/-", value }]);
  await kubectl([`--namespace=${name}`, "patch", "role/edgepool", "--type=json", `--patch=${patch}`]);
}

/** The body that registers the namespace as a workspace's pool. */
export function connectionTo({ name, apiServerUrl, token }: Namespace, config: object = {}): Body<"connect"> {
  const kubernetes = { label: "Local cluster", apiServerUrl, namespace: name, image: HARNESS_IMAGE, ...config };
  return { config: { kind: "kubernetes", kubernetes }, secrets: { apiToken: token } };
}
