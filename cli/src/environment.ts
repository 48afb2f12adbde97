// The deployment and the workspace that the environment names.

import { Edgepool, type Workspace } from "#client";

import { required, UsageError } from "./command.ts";

export const variable = (name: string) => process.env[name]?.trim() || undefined;

export const requiredVariable = (name: string) => required(variable(name), `the variable ${name}`);

export function deployment(): Edgepool {
  const options = { url: requiredVariable("EDGEPOOL_URL"), token: requiredVariable("EDGEPOOL_TOKEN") };
  try {
    return new Edgepool(options);
  } catch (cause) {
    throw new UsageError(`check EDGEPOOL_URL and EDGEPOOL_TOKEN: ${(cause as Error).message}`, { cause });
  }
}

export function workspace(): Workspace {
  return deployment().workspace(requiredVariable("EDGEPOOL_WORKSPACE"));
}
