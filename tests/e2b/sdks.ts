// The pinned versions of E2B's SDK for JavaScript. Take them only from here: by default they would call E2B.

import type * as e2b from "e2b";

import { e2bVariables } from "#client";

export type Sdk = typeof e2b;
export type Sandbox = e2b.Sandbox;

/** Sets the variables before an SDK is loaded. Whatever else the environment says about E2B is dropped. */
export async function loadSdks(url: string, workspaceId: string, token: string): Promise<Record<"new" | "old", Sdk>> {
  for (const name of Object.keys(process.env)) if (name.startsWith("E2B_")) Reflect.deleteProperty(process.env, name);
  Object.assign(process.env, e2bVariables(url, workspaceId, token));
  // The tests use only what both versions have, unless they say otherwise.
  return { new: await import("e2b"), old: (await import("e2b-old")) as unknown as Sdk };
}
