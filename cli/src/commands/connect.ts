import { homedir } from "node:os";
import { delimiter, join } from "node:path";

import {
  ApiError,
  type ConfigDocument,
  type TestResult,
  type Workspace,
} from "../../../clients/typescript/src/index.ts";
import { parse, required, UsageError, variable, workspace, type Command } from "../command.ts";
import { readText } from "../files.ts";
import { kubectl, NoKubectl, type Target } from "../kubectl.ts";
import { note, print } from "../output.ts";

type Fields = Record<string, unknown>;

const SECRET_VARIABLES = {
  awsAccessKeyId: "AWS_ACCESS_KEY_ID",
  awsSecretAccessKey: "AWS_SECRET_ACCESS_KEY",
  awsSessionToken: "AWS_SESSION_TOKEN",
  accessClientId: "CF_ACCESS_CLIENT_ID",
  accessClientSecret: "CF_ACCESS_CLIENT_SECRET",
};

export const connect: Command = {
  summary: "Connect the workspace to the cluster of a kubeconfig context, if it passes the test",
  help: `--image IMAGE [OPTIONS]

  --context NAME     by default, the kubeconfig's current one
  --kubeconfig FILE  by default, KUBECONFIG or ~/.kube/config
  --namespace NAME   by default, the context's, or runners
  --server URL       in place of the kubeconfig's, such as a Tunnel's host
  --config FILE      a JSON object of further fields, such as harnessImage, maxRuns or access
  --setup            first create the namespace, Role, token, NetworkPolicy and quota, with your kubectl
  --probe            also start a real pod in the test

The cluster's token is EDGEPOOL_CLUSTER_TOKEN, or else read from the Secret edgepool-token with your kubectl. An EKS
context without either option uses AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. With "access": true, set
CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET. With the admin token, a missing workspace is created.`,

  async run(args) {
    const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
    const { values } = parse(args, {
      ...{ image: text, context: text, kubeconfig: text, namespace: text, server: text, config: text },
      ...{ setup: flag, probe: flag },
    });
    const options = { image: values.image, namespace: values.namespace, apiServerUrl: values.server };
    const given = { ...(await readFields(values.config)), ...withoutBlanks(options) };
    required(given.image, "--image");
    const pool = workspace();
    await createIfMissing(pool);

    const imported = await pool.importKubeconfig({ kubeconfig: await readKubeconfig(values), context: values.context });
    const { kind: importedKind, ...payloads } = imported.config as unknown as { kind: string } & Record<string, Fields>;
    const kind = values.setup || variable("EDGEPOOL_CLUSTER_TOKEN") ? "kubernetes" : importedKind;
    const { region, clusterName, ...shared } = payloads[importedKind] ?? {};
    const fields: Fields = { ...shared, ...(kind === "eks" && { region, clusterName }), ...given };
    const config = { kind, [kind]: fields } as unknown as ConfigDocument;
    if (values.setup)
      note((await kubectl(values, ["apply", "--filename=-"], (await pool.setUp({ config })).yaml)).trimEnd());

    const secrets = secretsFromEnvironment([...(kind === "eks" ? ["aws"] : []), ...(fields.access ? ["access"] : [])]);
    if (kind === "kubernetes") secrets.apiToken = await clusterToken(values, String(fields.namespace));
    const test = await pool.testConnection({ config, secrets, probe: values.probe });
    const connection = test.ok ? await pool.connect({ config, secrets }) : undefined;

    print(values.json, { test, connection, problems: imported.problems }, checklist(test));
    for (const { message } of connection?.notices ?? []) note(`note: ${message}`);
    if (!connection) for (const { message, remedy } of imported.problems) note(`${message}\n  ${remedy}`);
    note(connection ? `connected ${pool.id} to ${connection.baseUrl}` : "the test failed, so nothing was registered");
    return connection ? 0 : 1;
  },
};

const withoutBlanks = <T>(fields: Record<string, T | undefined>) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Record<string, T>;

async function readFields(path: string | undefined): Promise<Fields> {
  const text = path === undefined ? "{}" : await readText(path);
  try {
    if (text.trimStart().startsWith("{")) return JSON.parse(text) as Fields;
  } catch {
    // The parser's message would quote the file.
  }
  throw new UsageError("--config must name a file that holds one JSON object");
}

async function createIfMissing(pool: Workspace): Promise<void> {
  await pool.get().catch(async (error: unknown) => {
    if (!(error instanceof ApiError && error.reason === "unknown_workspace")) throw error;
    await pool.create();
    note(`created workspace ${pool.id}`);
  });
}

/** kubectl merges the files as it always does, and leaves out other contexts and every key and token. */
async function readKubeconfig(target: Target): Promise<string> {
  return kubectl(target, ["config", "view", "--minify"]).catch((error: unknown) => {
    if (!(error instanceof NoKubectl)) throw error;
    return readText(
      target.kubeconfig ?? variable("KUBECONFIG")?.split(delimiter)[0] ?? join(homedir(), ".kube/config"),
    );
  });
}

function secretsFromEnvironment(prefixes: string[]): Record<string, string> {
  const wanted = Object.entries(SECRET_VARIABLES).filter(([key]) => prefixes.some((prefix) => key.startsWith(prefix)));
  const read = (name: string) =>
    name === "AWS_SESSION_TOKEN" ? variable(name) : required(variable(name), `the variable ${name}`);
  return withoutBlanks(Object.fromEntries(wanted.map(([key, name]) => [key, read(name)])));
}

async function clusterToken(target: Target, namespace: string): Promise<string> {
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

function checklist({ checks, message }: TestResult): string {
  const lines = checks.map(({ ok, name, message, remedy }) => {
    return `${ok ? "ok  " : "FAIL"}  ${name}: ${message}${remedy ? `\n        ${remedy}` : ""}`;
  });
  return lines.join("\n") || message;
}
