import { randomUUID } from "node:crypto";

import type { Schemas } from "../../../clients/typescript/src/index.ts";
import { parse, required, variable, wholeNumber, workspace, type Command } from "../command.ts";
import { readText } from "../files.ts";
import { interruption } from "../interrupt.ts";
import { print, table } from "../output.ts";

export const apply: Command = {
  summary: "Apply Kubernetes objects to the workspace's cluster",
  help: `-f FILE [OPTIONS]

  -f, --file FILE    YAML or JSON, or - for standard input; may be repeated
  --namespace NAME   for objects that name none
  --server-side      use server-side apply, as the field manager edgepool
  --dry-run          predict each operation, and change nothing
  --wait             wait until the objects are ready
  --timeout SECONDS  for the whole apply

The connection's own token can manage pods only. EDGEPOOL_CLUSTER_TOKEN gives another, for this call alone.`,

  async run(args) {
    const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
    const { values } = parse(args, {
      file: { type: "string", short: "f", multiple: true },
      ...{ namespace: text, timeout: text, "server-side": flag, "dry-run": flag, wait: flag },
    });
    const yaml = (await Promise.all(required(values.file, "-f").map(readText))).join("\n---\n");
    const seconds = wholeNumber(values.timeout, "--timeout");
    const [pool, applyId, interrupted] = [workspace(), randomUUID(), interruption()];
    // The apply then answers with how far it got.
    interrupted.addEventListener("abort", () => void pool.cancelApply(applyId).catch(() => process.exit(1)));
    const report = await pool.apply({
      yaml,
      applyId,
      namespace: values.namespace,
      dryRun: values["dry-run"],
      wait: values.wait,
      timeoutMs: seconds === undefined ? undefined : seconds * 1000,
      token: variable("EDGEPOOL_CLUSTER_TOKEN"),
      policy: values["server-side"] ? SERVER_SIDE : undefined,
    });
    const rows = report.results.map(({ kind, name, operation, error }) => [
      `${kind}/${name}`,
      operation ?? "failed",
      error?.message ?? "",
    ]);
    print(values.json, report, table(rows));
    return report.ok ? 0 : 1;
  },
};

const SERVER_SIDE: Schemas["ApplyPolicy"] = {
  strategy: "server-side-apply",
  fieldManager: "edgepool",
  fieldConflictPolicy: "fail",
  immutableFieldPolicy: "fail",
};
