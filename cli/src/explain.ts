// Turns an error into a message with advice.

import { ApiError } from "#client";

import { UsageError } from "./command.ts";
import { checklist, noteNotices } from "./connection/checklist.ts";
import { note, print } from "./output.ts";

/** By reason. These name commands and variables, in place of the API's remedies, which name routes. */
const REMEDIES: Partial<Record<string, string>> = {
  invalid_jwt: "The workspace must trust this repository: see edgepool trust list, and check EDGEPOOL_AUDIENCE.",
  invalid_token: "EDGEPOOL_TOKEN must be the admin token, or a live token of the workspace in EDGEPOOL_WORKSPACE.",
  no_connection: "Connect it to a cluster with edgepool connect.",
  not_persistent: "edgepool run --persistent starts a run that can be paused, under a new --run id.",
  precondition_failed: "Nothing was written. edgepool config get shows the connection as it is now.",
  run_ended: "edgepool run --run ID --keep starts a run that stays until its release or its idle timeout.",
  run_lost: "Its files are gone. Start a new run, under another --run id.",
  run_paused: "Its processes have ended, and its files are kept. edgepool resume gives it a new pod.",
  unknown_route: "EDGEPOOL_URL must be the Worker's address alone, without /workspaces or any other path.",
  unknown_run: "edgepool runs lists the runs, and edgepool run --run ID --keep starts one.",
  unknown_workspace: "Check EDGEPOOL_WORKSPACE. With the admin token, edgepool connect creates the workspace.",
};

export function explain(error: unknown, command: string, json: boolean): void {
  const message = error instanceof Error ? error.message : String(error);
  const refusal = error instanceof ApiError ? error : undefined;
  const { reason, issues = [], requestId } = refusal ?? {};
  const remedy = refusal && (REMEDIES[refusal.reason] ?? refusal.remedy);
  const test = refusal?.details.test;
  print(json, { error: { message, reason, remedy, issues, requestId, test } }, "");
  if (test) note(checklist(test));
  noteNotices(test?.notices);
  note(`edgepool: ${message}`);
  if (issues.length > 1) for (const issue of issues) note(`  ${issue.path ?? "the request"}: ${issue.message}`);
  if (remedy) note(remedy);
  if (error instanceof UsageError) note(`See edgepool ${command} --help`);
}
