// Many ended runs, copied from one in the database itself: dispatching them all would take many minutes.

import { edgepool } from "./contenders.ts";
import type { Client } from "./http.ts";
import type { Runtime } from "./runtime.ts";
import { withDatabase } from "./storage.ts";

/** A run with one job, whose id is the run's. */
export interface Retained {
  id: string;
  state?: "done" | "failed" | "lost";
  creator?: string;
  labels?: Record<string, string>;
}

/** Call this on a new workspace of a stand-in apiserver. */
export async function runOriginal(workspace: Client): Promise<void> {
  await edgepool(workspace, { releaseWhenDone: true }).dispatch("short", "short", ["true"]);
  await workspace.call("GET", "/runs/short?wait=55");
}

/** workerd must not be running. The Worker indexes the ids at its next search. */
export function copyOriginal(runtime: Runtime, workspace: string, copies: Retained[]): Promise<void> {
  return withDatabase(runtime, workspace, (database) => {
    database.exec("BEGIN; CREATE TEMP TABLE copy (n INTEGER PRIMARY KEY, name, ended_as, creator, tags)");
    const insert = database.prepare("INSERT INTO copy VALUES (NULL, ?, ?, ?, ?)");
    for (const { id, state = "done", creator = "bench", labels = {} } of copies) {
      insert.run(id, state, creator, JSON.stringify(labels));
    }
    database.exec(`
      INSERT INTO runs (number, id, phase, expires_at, record, created_by, created_by_name, labels, has_failed)
        SELECT n + 1, name, phase, expires_at, json_set(record, '$.number', n + 1, '$.id', name),
          'tok_' || creator, creator, tags, ended_as != 'done' FROM copy, runs WHERE id = 'short';
      INSERT INTO jobs (number, id, run_id, state, expires_at, record, created_by, created_by_name, labels)
        SELECT n + 1, name, name, ended_as, expires_at,
          json_set(record, '$.id', name, '$.run', name, '$.state', ended_as),
          'tok_' || creator, creator, tags FROM copy, jobs WHERE id = 'short';
      INSERT INTO job_views SELECT name, part, text FROM copy, job_views WHERE job_id = 'short';
      INSERT INTO run_labels SELECT key || '=' || value, n + 1 FROM copy, json_each(tags);
      INSERT INTO job_labels SELECT key || '=' || value, n + 1 FROM copy, json_each(tags);
      COMMIT`);
  });
}
