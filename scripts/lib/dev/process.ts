// Servers as child processes, and the undoing of all that a script has set up.

import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";

export const ROOT = resolve(import.meta.dirname, "../../..");

/** Steps that undo a set-up. They run last first, and one that fails does not keep the others from running. */
export class Cleanup {
  readonly #steps: (() => Promise<unknown>)[] = [];

  add(step: () => Promise<unknown>): void {
    this.#steps.push(step);
  }

  async run(): Promise<void> {
    for (let step = this.#steps.pop(); step; step = this.#steps.pop()) {
      await step().catch((error: unknown) => {
        console.error(`could not clean up: ${String(error)}`);
      });
    }
  }
}

export async function temporaryFolder(cleanup: Cleanup): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "edgepool-"));
  cleanup.add(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

export interface Server {
  /** The first group of the pattern that said it was ready. */
  address: string;
  /** Settles when the process has ended. */
  ended: Promise<unknown>;
  /** All that it has printed. */
  output: () => string;
  /** Passes on what it prints from now on. */
  follow: () => void;
}

/** Starts a command in a process group of its own, and waits until its output matches `ready`. */
export async function startServer(
  cleanup: Cleanup,
  [program, ...args]: [string, ...string[]],
  ready: RegExp,
  options: Pick<SpawnOptions, "cwd" | "env">,
): Promise<Server> {
  const child = spawn(program, args, { ...options, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(child, "close");
  const signal = (name: NodeJS.Signals) => {
    try {
      if (child.pid) process.kill(-child.pid, name);
    } catch {
      // The group has already gone.
    }
  };
  cleanup.add(async () => {
    signal("SIGTERM");
    await Promise.race([ended, sleep(10_000, undefined, { ref: false })]);
    signal("SIGKILL");
  });

  let output = "";
  let following = false;
  const address = await new Promise<string>((found, failed) => {
    const collect = (text: string) => {
      if (following) return void process.stderr.write(text);
      output += stripVTControlCharacters(text);
      const match = ready.exec(output)?.[1];
      if (match) found(match);
    };
    child.stdout.setEncoding("utf8").on("data", collect);
    child.stderr.setEncoding("utf8").on("data", collect);
    ended.then(() => {
      failed(new Error(`${program} ended before it was ready:\n${output}`));
    }, failed);
  });
  return { address, ended, output: () => output, follow: () => (following = true) };
}
