// What `connect` reads from the user's kubeconfig and from its cluster.

import { existsSync } from "node:fs";

import { variable } from "./environment.ts";
import { readContext, type Fields, type Kubeconfig } from "./kubeconfig-files.ts";
import { kubectl, NoKubectl, type Target } from "./kubectl.ts";

/** The chosen context as JSON, without its secrets. */
export async function readKubeconfig(target: Target): Promise<string> {
  // kubectl treats a missing file as an empty one, and then reports a missing context.
  if (target.kubeconfig && !existsSync(target.kubeconfig)) throw new Error(`there is no file ${target.kubeconfig}`);
  const kubeconfig = await kubectl(target, ["config", "view", "--minify", "--output=json"]).then(
    (json) => JSON.parse(json) as Kubeconfig,
    (error: unknown) => {
      if (!(error instanceof NoKubectl)) throw error;
      return readContext(target);
    },
  );
  return JSON.stringify(withoutSecrets(kubeconfig));
}

/** The Worker reads the values of a few fields. Of the others it only needs to know that they are set. */
export function withoutSecrets({ contexts, clusters, users, ...rest }: Kubeconfig): Kubeconfig {
  return {
    "current-context": rest["current-context"],
    contexts: contexts?.map(({ name, context }) => ({
      name,
      context: redact(context, ["cluster", "user", "namespace"]),
    })),
    clusters: clusters?.map(({ name, cluster }) => ({
      name,
      cluster: redact(cluster, ["server", "insecure-skip-tls-verify"]),
    })),
    users: (users ?? []).map(({ name, user }) => ({
      name,
      user: { ...redact(user, []), exec: user?.exec ? redactPlugin(user.exec) : undefined },
    })),
  };
}

function redact(fields: Fields | null | undefined, shown: string[]): Fields {
  const set = Object.entries(fields ?? {}).filter(([, value]) => value);
  return Object.fromEntries(set.map(([key, value]) => [key, shown.includes(key) ? value : "REDACTED"]));
}

interface Plugin {
  apiVersion?: string;
  command?: string;
  args?: string[] | null;
  env?: { name: string }[] | null;
}

/** The options of Azure's kubelogin that name the cluster's tenant and cloud. Others may hold a secret. */
const AKS_OPTIONS = ["--server-id", "--tenant-id", "-t", "--environment", "-e"];

/** Of a sign-in plugin's settings, the Worker needs only those that name an EKS or AKS cluster. */
function redactPlugin({ apiVersion, command, args, env }: Plugin): Plugin {
  const isEks = /aws-iam-authenticator|eks\s+get-token/.test([command, ...(args ?? [])].join(" "));
  const shown = env?.filter(({ name }) => /^(AWS_\w*REGION|AZURE_TENANT_ID)$/.test(name));
  return { apiVersion, command, args: isEks ? args : aksOptions(args ?? []), env: shown };
}

function aksOptions(args: string[]): string[] {
  const words = args.flatMap((arg) => /^(--[\w-]+)=(.*)$/.exec(arg)?.slice(1) ?? arg);
  if (!words.includes("--server-id")) return [];
  return words.flatMap((word, index) => (AKS_OPTIONS.includes(word) ? words.slice(index, index + 2) : []));
}

/** `contextKind` is the kind that the context's own user suggests. */
export async function clusterToken(target: Target, namespace: string, contextKind: string): Promise<string> {
  const given = variable("EDGEPOOL_CLUSTER_TOKEN");
  if (given) return given;
  const secret = [`--namespace=${namespace}`, "secret/edgepool-token"];
  try {
    // Kubernetes adds the token a moment after the Secret is created.
    await kubectl(target, ["wait", ...secret, "--for=jsonpath={.data.token}", "--timeout=60s"]);
    return Buffer.from(
      await kubectl(target, ["get", ...secret, "--output=jsonpath={.data.token}"]),
      "base64",
    ).toString();
  } catch (cause) {
    const other = ["gke", "aks"].includes(contextKind)
      ? ` To sign in through the cloud, add --kind ${contextKind}.`
      : "";
    const advice = `Add --setup to create a token, or set EDGEPOOL_CLUSTER_TOKEN.${other}`;
    throw new Error(`${(cause as Error).message}\n${advice}`, { cause });
  }
}

/** The amounts of the ResourceQuota that an earlier set-up made, or `undefined` if there is none. */
export async function existingQuota(target: Target, namespace: string): Promise<Record<string, string> | undefined> {
  const quota = [`--namespace=${namespace}`, "resourcequota/edgepool"];
  const json = await kubectl(target, ["get", ...quota, "--ignore-not-found", "--output=json"]);
  return json.trim() ? (JSON.parse(json) as { spec?: { hard?: Record<string, string> } }).spec?.hard : undefined;
}
