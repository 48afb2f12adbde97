// The Worker under `wrangler dev`, with storage that lasts until the clean-up.

import { randomBytes } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { ROOT, temporaryFolder, type Cleanup } from "./process.ts";
import { startServer, type Server } from "./server.ts";

/** The variables that let a manifest pool be a process on this machine. */
export const LOCAL_POOLS = { RUNNERS_ALLOW_URL_HOSTS: "127.0.0.1", RUNNERS_ALLOW_HTTP_URLS: "true" };

export function newSecrets(): { ADMIN_TOKEN: string; SECRETS_KEY: string } {
  return { ADMIN_TOKEN: randomBytes(24).toString("hex"), SECRETS_KEY: randomBytes(32).toString("base64") };
}

export interface WorkerOptions {
  /** Variables and secrets, in place of those in `.dev.vars`. */
  vars: Record<string, string>;
  /** A CA for the Worker's `fetch` to trust. */
  caPem?: string | undefined;
  /** 0 is any free port. Without one, wrangler takes 8787 or the next that is free. */
  port?: number | undefined;
}

/** The server's `address` is the Worker's URL. */
export async function startWorker(cleanup: Cleanup, { vars, caPem, port }: WorkerOptions): Promise<Server> {
  const folder = await temporaryFolder(cleanup);
  // In a file, as other users can read a process's arguments.
  const varsFile = join(folder, "vars.env");
  const lines = Object.entries(vars).map(([name, value]) => `${name}='${value}'\n`);
  await writeFile(varsFile, lines.join(""));

  const env = { ...process.env };
  if (caPem) {
    env.NODE_EXTRA_CA_CERTS = join(folder, "ca.pem");
    // The machine's own extra CAs stay: npm may need them to reach its registry.
    const own = await readFile(process.env.NODE_EXTRA_CA_CERTS ?? "", "utf8").catch(() => "");
    await writeFile(env.NODE_EXTRA_CA_CERTS, `${caPem}\n${own}`);
  }
  const options = ["--ip=127.0.0.1", "--inspector-port=0", `--env-file=${varsFile}`, `--persist-to=${folder}`];
  if (port !== undefined) options.push(`--port=${port}`);
  return startServer(cleanup, [join(ROOT, "scripts/wrangler"), "dev", ...options], /Ready on (http:\S+)\s/, { env });
}
