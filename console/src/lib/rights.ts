// What the signed-in token may do, so that pages offer nothing that the API would refuse.

import type { Identity, Scope } from "#client";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

export type Permission = "readRuns" | "readEvents" | "readPool" | "dispatch" | "manage";

export interface Rights {
  identity: Identity;
  may: Record<Permission, boolean>;
}

export function rightsOf(identity: Identity): Rights {
  const has = (scope: Scope) => identity.scopes.includes(scope) || identity.scopes.includes("manage");
  const may = {
    readRuns: has("read") || has("dispatch"),
    readEvents: has("read"),
    readPool: has("read") && identity.runId === undefined,
    dispatch: has("dispatch"),
    manage: has("manage"),
  };
  return { identity, may };
}

export const RightsContext = createContext(rightsOf({ id: "", name: "", isAdmin: false, scopes: [] }));

export function useRights(): Rights {
  return useContext(RightsContext);
}
