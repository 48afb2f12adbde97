// The secrets that `connect` takes from the environment.

import { existsSync } from "node:fs";

import { UsageError } from "../command.ts";
import { requiredVariable, variable } from "../environment.ts";
import { readText } from "../files.ts";
import type { Config } from "./document.ts";

export type Secrets = Record<string, string>;

/** Secrets that only work together, each with its variable. */
const AWS = { awsAccessKeyId: "AWS_ACCESS_KEY_ID", awsSecretAccessKey: "AWS_SECRET_ACCESS_KEY" };
const AZURE = { azureClientId: "AZURE_CLIENT_ID", azureClientSecret: "AZURE_CLIENT_SECRET" };
const GOOGLE = { googleServiceAccountKey: "GOOGLE_APPLICATION_CREDENTIALS" };
const ACCESS = { accessClientId: "CF_ACCESS_CLIENT_ID", accessClientSecret: "CF_ACCESS_CLIENT_SECRET" };

/** All but `apiToken`. Those in `kept` need not be given again. `namesKind` says that the user passed `--kind`. */
export async function secretsFromEnvironment({ kind, fields }: Config, kept: string[], namesKind: boolean) {
  const read = (group: Secrets, mayReplace = true): Secrets => {
    const isGiven = mayReplace && Object.values(group).some(variable);
    if (!isGiven && Object.keys(group).every((key) => kept.includes(key))) return {};
    return Object.fromEntries(Object.entries(group).map(([key, name]) => [key, requiredVariable(name)]));
  };
  const secrets: Secrets = {
    ...(kind === "eks" && read(AWS)),
    // Google's and Azure's variables are often set for other programs, so only --kind lets them replace a secret.
    ...(kind === "gke" && read(GOOGLE, namesKind)),
    ...(kind === "aks" && read(AZURE, namesKind)),
    ...(Boolean(fields.access) && read(ACCESS)),
  };
  const sessionToken = variable("AWS_SESSION_TOKEN");
  if (secrets.awsAccessKeyId && sessionToken) secrets.awsSessionToken = sessionToken;
  const keyFile = secrets.googleServiceAccountKey;
  if (keyFile) secrets.googleServiceAccountKey = await readGoogleKey(keyFile);
  return secrets;
}

async function readGoogleKey(path: string): Promise<string> {
  // Neither error quotes the value, which may be the key itself.
  if (!existsSync(path)) throw new UsageError("GOOGLE_APPLICATION_CREDENTIALS must be the path of a key file");
  const text = await readText(path);
  // A person's own credentials are often in that variable, and must not leave this machine.
  if (!/"type"\s*:\s*"service_account"/.test(text))
    throw new UsageError("the file that GOOGLE_APPLICATION_CREDENTIALS names is not a service account's JSON key");
  return text;
}
