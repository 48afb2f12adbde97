// What stops a command early: a signal, or a standard output that cannot be written.

import { constants } from "node:os";

import { note } from "./output.ts";

export class Interrupted extends Error {
  readonly exitCode: number;

  constructor(signal: NodeJS.Signals) {
    super(`interrupted by ${signal}`);
    this.exitCode = 128 + constants.signals[signal];
  }
}

const controller = new AbortController();
let hasCleanUp = false;

/**
 * For a command that has something to undo, and so must end by itself. Later signals are ignored: npx and CI runners
 * repeat them, and the clean-up has its own timeouts.
 */
export function interruption(): AbortSignal {
  hasCleanUp = true;
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => controller.abort(new Interrupted(signal)));
  }
  return controller.signal;
}

/** A reader that closes the pipe, as `head` does, counts as SIGPIPE. Any other cause, such as a full disk, is an error. */
export function stopOnOutputError(errorCode: number): void {
  // Each later write fails too.
  process.stdout.on("error", () => undefined);
  process.stdout.once("error", ({ code, message }: NodeJS.ErrnoException) => {
    const closedPipe = code === "EPIPE" ? new Interrupted("SIGPIPE") : undefined;
    if (!closedPipe) {
      note(`edgepool: cannot write to standard output: ${message}`);
      // The command may already have succeeded, if this was its last write.
      process.once("exit", () => (process.exitCode = errorCode));
    }
    if (!hasCleanUp) process.exit(closedPipe?.exitCode);
    controller.abort(closedPipe ?? new Error("stopped, as the output is incomplete"));
  });
}
