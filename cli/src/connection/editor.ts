// Editing a text in the user's editor, without ever losing the edit.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { variable } from "../environment.ts";
import { readText } from "../files.ts";
import { note } from "../output.ts";

/** Returns `undefined` if nothing was edited. After any failure, an edited file stays, and its place is printed. */
export async function editThen<T>(original: string, save: (edited: string) => Promise<T>): Promise<T | undefined> {
  const folder = await mkdtemp(join(tmpdir(), "edgepool-"));
  const file = join(folder, "config.json");
  let isKept = false;
  try {
    await writeFile(file, original, { mode: 0o600 });
    await runEditor(file);
    const edited = await readText(file);
    return edited === original ? undefined : await save(edited);
  } catch (error) {
    isKept = (await readText(file).catch(() => undefined)) !== original;
    if (isKept) note(`Your edit is kept in ${file}`);
    throw error;
  } finally {
    if (!isKept) await rm(folder, { recursive: true, force: true });
  }
}

async function runEditor(file: string): Promise<void> {
  const isWindows = process.platform === "win32";
  const editor = variable("VISUAL") ?? variable("EDITOR") ?? (isWindows ? "notepad" : "vi");
  // The variable may hold options, as in `code --wait`, so a shell reads it.
  const child = isWindows
    ? spawn(`${editor} "${file}"`, { shell: true, stdio: "inherit" })
    : spawn("/bin/sh", ["-c", `${editor} "$1"`, "sh", file], { stdio: "inherit" });
  await once(child, "exit");
  if (child.exitCode !== 0)
    throw new Error(`${editor} ended with ${child.signalCode ?? `code ${child.exitCode}`}, so nothing was changed`);
}
