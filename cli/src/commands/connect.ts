import { hasReason, type Connection, type LocationHint, type Workspace } from "#client";

import { FLAG, parse, required, TEXT, UsageError, type Command } from "../command.ts";
import { changesBetween, describeChanges } from "../connection/changes.ts";
import { checklist, noteNotices } from "../connection/checklist.ts";
import { secretsFromEnvironment } from "../connection/credentials.ts";
import { fromDocument, isObject, parseObject, toDocument } from "../connection/document.ts";
import { isSameAddress, KINDS, plan, type Sources } from "../connection/plan.ts";
import { requiredVariable, variable, workspace } from "../environment.ts";
import { readText } from "../files.ts";
import { clusterToken, existingQuota, readKubeconfig } from "../kubeconfig.ts";
import type { Fields } from "../kubeconfig-files.ts";
import { kubectl } from "../kubectl.ts";
import { note, print } from "../output.ts";
import { allowingSlowStart, tryImage } from "../trial.ts";

const OPTIONS = {
  ...{ image: TEXT, context: TEXT, kubeconfig: TEXT, namespace: TEXT, server: TEXT, config: TEXT },
  ...{ kind: TEXT, setup: FLAG, probe: FLAG, "no-probe": FLAG, "location-hint": TEXT },
};
type Values = ReturnType<typeof parse<typeof OPTIONS>>["values"];

/** These problems of a kubeconfig never matter here, as the Worker is given a token of its own. */
const ABOUT_USER = ["exec_plugin", "client_certificate", "no_token"];

export const connect: Command = {
  summary: "Connect the workspace to the cluster of a kubeconfig context, if it passes the test",
  help: `[--image IMAGE] [OPTIONS]

  --image IMAGE      required for a new connection
  --context NAME     by default, the kubeconfig's current one
  --kubeconfig FILE  by default, KUBECONFIG or ~/.kube/config
  --namespace NAME   by default, the context's, or runners
  --server URL       in place of the kubeconfig's, such as a Tunnel's host
  --kind KIND        how to sign in: kubernetes, eks, gke or aks
  --config FILE      a JSON object of further fields, such as maxRuns or access, or what config get prints
  --setup            first create the namespace, Role, token, NetworkPolicy and quota, with your kubectl
  --probe            fail, in place of a warning, if the test's pod does not start in two minutes
  --no-probe         start no pod, and so take the image as it is
  --location-hint R  create the workspace in Cloudflare's region R, such as weur or enam; only for an id never used

An existing connection keeps the settings and secrets that you do not give again. null in --config removes a field.

The test starts a pod from the image. If no harness answers in it, the built-in one is chosen: harnessImage "builtin".

The cluster's token is EDGEPOOL_CLUSTER_TOKEN, or else read from the Secret edgepool-token with your kubectl. An EKS
context without either option uses AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. --kind gke uses the key file that
GOOGLE_APPLICATION_CREDENTIALS names. --kind aks uses AZURE_CLIENT_ID, AZURE_CLIENT_SECRET and, if the context names no
tenant, AZURE_TENANT_ID. With "access": true, set CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET. With the admin
token, a missing workspace is created.`,

  async run(args) {
    const { values } = parse(args, OPTIONS);
    if (values.probe && values["no-probe"]) throw new UsageError("--probe and --no-probe contradict each other");
    const given = await givenConfig(values);
    const pool = workspace();
    const kubeconfig = await readKubeconfig(values);
    const before = await openWorkspace(pool, values, given.fields);
    const stored = before && fromDocument(before.config);

    const { config: draft, problems } = await pool.importKubeconfig({ kubeconfig, context: values.context });
    const [imported, hasClusterToken] = [fromDocument(draft), Boolean(variable("EDGEPOOL_CLUSTER_TOKEN"))];
    const namesContext = values.context !== undefined;
    const { kind, fields, remarks } = plan({ stored, imported, given, namesContext, hasClusterToken });
    required(fields.image, "--image");
    if (kind === "aks") fields.tenantId ??= requiredVariable("AZURE_TENANT_ID");
    for (const remark of remarks) note(`note: ${remark}`);
    const namespace = String(fields.namespace);
    if (values.setup) {
      const quota = await existingQuota(values, namespace);
      const { yaml } = await pool.setUp({ config: toDocument({ kind, fields }), quota });
      note((await kubectl(values, ["apply", "--filename=-"], yaml)).trimEnd());
    }

    const kept = stored && isSameAddress(stored, { kind, fields }) ? before.secretKeys : [];
    const secrets = await secretsFromEnvironment({ kind, fields }, kept, values.kind !== undefined);
    const bodyOf = (fields: Fields) => ({ config: toDocument({ kind, fields }), secrets, keepSecrets: before && true });
    const check = (fields: Fields, probe: boolean) => pool.testConnection({ ...bodyOf(fields), probe });
    if (kind === "kubernetes") {
      const readToken = async () => void (secrets.apiToken = await clusterToken(values, namespace, imported.kind));
      if (hasClusterToken || values.setup || !kept.includes("apiToken")) await readToken();
      // The stored token may be out of date, or for another namespace. If none can be read, the test reports the fault.
      else if (!(await check(fields, false)).ok) await readToken().catch(() => undefined);
    }
    const trial = values["no-probe"] ? { fields, test: await check(fields, false) } : await tryImage(fields, check);
    const { fields: chosen, test } = values.probe ? trial : await allowingSlowStart(trial, check);
    const condition = before ? { ifMatch: before.etag } : { ifNoneMatch: "*" };
    const connection = test.ok ? await pool.connect(bodyOf(chosen), condition) : undefined;

    const changes = before && connection && changesBetween(before, connection, Object.keys(secrets));
    const lines = [checklist(test), ...(changes ? [describeChanges(changes)] : [])];
    print(values.json, { test, connection, problems, changes }, lines.join("\n\n"));
    noteNotices(test.notices, connection?.notices);
    // If the cluster answered, the problems with the kubeconfig's address did not cause the failure.
    const isReached = test.checks.some(({ name, ok }) => name === "reach" && ok);
    const causes = problems.filter(({ code }) => code === "assumed_role" || !(isReached || ABOUT_USER.includes(code)));
    if (!connection) for (const { message, remedy } of causes) note(`${message}\n  ${remedy}`);
    note(connection ? `connected ${pool.id} to ${connection.baseUrl}` : "the test failed, so nothing was registered");
    return connection ? 0 : 1;
  },
};

async function givenConfig(values: Values): Promise<Sources["given"]> {
  const { secrets, ...file } =
    values.config === undefined ? {} : parseObject(await readText(values.config), values.config);
  if (secrets) note("note: the secrets in --config were ignored. Set variables such as EDGEPOOL_CLUSTER_TOKEN.");
  // The body of the API's own request has the document under `config`.
  const document = isObject(file.config) ? file.config : file;
  const isWholeDocument = typeof document.kind === "string" && Object.hasOwn(document, document.kind);
  const read = isWholeDocument ? fromDocument(document) : { kind: undefined, fields: document };
  const kind = values.kind ?? read.kind ?? (values.setup ? "kubernetes" : undefined);
  if (kind && !Object.hasOwn(KINDS, kind))
    throw new UsageError(`${values.kind ? "--kind" : "the kind"} must be one of: ${Object.keys(KINDS).join(", ")}`);
  if (values.setup && kind !== "kubernetes")
    throw new UsageError(`--setup makes a ServiceAccount's token, which --kind ${kind} does not use`);
  const flags = Object.entries({ image: values.image, namespace: values.namespace, apiServerUrl: values.server });
  return { kind, fields: { ...read.fields, ...Object.fromEntries(flags.filter(([, value]) => value !== undefined)) } };
}

/** Creates the workspace if it is missing, and returns any connection that it has. */
async function openWorkspace(pool: Workspace, values: Values, given: Fields): Promise<Connection | undefined> {
  // This comes first, as the first request that names a workspace decides its region. The Worker checks the hint.
  const locationHint = values["location-hint"] as LocationHint | undefined;
  if (locationHint) await pool.create({ locationHint });
  try {
    return (await pool.getConnection()).connection ?? undefined;
  } catch (error) {
    if (!hasReason(error, "unknown_workspace")) throw error;
    required(given.image, "--image");
    await pool.create();
    note(`created workspace ${pool.id}`);
    return undefined;
  }
}
