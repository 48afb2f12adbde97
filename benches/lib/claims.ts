// Finds claims that have two pods at once.

import { createInterface } from "node:readline";

import { claimOf, type Pod, type Pods } from "./contenders.ts";

/** Follows every change of a pod for the life of the process. It throws if the watch ends, as it could then miss one. */
export async function watchSharedClaims(pods: Pods) {
  const [podsByClaim, shared] = [new Map<string, Set<string>>(), new Set<string>()];
  const events = await pods.api.open("GET", "?watch=true&timeoutSeconds=86400");
  createInterface({ input: events })
    .on("line", (line) => {
      const { type, object } = JSON.parse(line) as { type: string; object: Pod };
      const claim = claimOf(object);
      if (!claim) return;
      const names = podsByClaim.get(claim) ?? new Set();
      if (type === "DELETED") names.delete(object.metadata.name);
      else names.add(object.metadata.name);
      podsByClaim.set(claim, names);
      if (names.size > 1) shared.add(claim);
    })
    .on("close", () => {
      throw new Error("the watch of the pods ended");
    });
  return { podsByClaim, shared };
}
