// A workspace's SQLite file. workerd must not be running meanwhile.

import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";

import type { Runtime } from "./runtime.ts";

export async function withDatabase<T>(runtime: Runtime, workspace: string, use: (database: DatabaseSync) => T) {
  const folder = join(runtime.storage, "workspaces");
  for (const file of (await readdir(folder)).filter((name) => /^[0-9a-f]{64}\.sqlite$/.test(name))) {
    const database = new DatabaseSync(join(folder, file));
    try {
      if (database.prepare("SELECT id FROM workspace").get()?.id === workspace) return use(database);
    } finally {
      database.close();
    }
  }
  throw new Error(`the workspace ${workspace} has no database`);
}
