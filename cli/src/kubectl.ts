// The user's own kubectl, which can sign in to any cluster that they can.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

export interface Target {
  kubeconfig?: string;
  context?: string;
}

export class NoKubectl extends Error {}

export async function kubectl({ kubeconfig, context }: Target, args: string[], input = ""): Promise<string> {
  const target = [kubeconfig && `--kubeconfig=${kubeconfig}`, context && `--context=${context}`];
  const running = promisify(execFile)("kubectl", [
    ...target.filter((option): option is string => Boolean(option)),
    ...args,
  ]);
  // If kubectl ends early, its own message says more than a broken pipe.
  running.child.stdin?.on("error", () => undefined).end(input);
  try {
    return (await running).stdout;
  } catch (cause) {
    const { code, stderr = "", message } = cause as NodeJS.ErrnoException & { stderr?: string };
    throw code === "ENOENT"
      ? new NoKubectl("kubectl is not installed")
      : new Error(`kubectl: ${stderr.trim() || message}`, { cause });
  }
}
