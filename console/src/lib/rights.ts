// What the signed-in token may do, so that pages offer nothing that the API would refuse.

import type { Identity, Scope } from "#client";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

export type Permission = "readRuns" | "readEvents" | "readPool" | "dispatch" | "createSandboxes" | "manage";

export interface Rights {
  identity: Identity;
  may: Record<Permission, boolean>;
}

export function permissionsOf({ scopes, runId }: Pick<Identity, "scopes" | "runId">): Rights["may"] {
  const has = (scope: Scope) => scopes.includes(scope) || scopes.includes("manage");
  return {
    readRuns: has("read") || has("dispatch"),
    readEvents: has("read"),
    readPool: has("read") && runId === undefined,
    dispatch: has("dispatch"),
    createSandboxes: has("dispatch") && runId === undefined,
    manage: has("manage"),
  };
}

export function rightsOf(identity: Identity): Rights {
  return { identity, may: permissionsOf(identity) };
}

export const RightsContext = createContext(rightsOf({ id: "", name: "", isAdmin: false, scopes: [] }));

export function useRights(): Rights {
  return useContext(RightsContext);
}
