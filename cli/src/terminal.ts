// Joins the local terminal to one in a pod, as ssh does.

import type { RunHandle, Terminal, TerminalOptions } from "#client";

import { variable } from "./environment.ts";
import { note, size, write } from "./output.ts";

const END_OF_INPUT = "\x04";

/** Returns the program's exit code. */
export async function attach(
  handle: RunHandle,
  program: Pick<TerminalOptions, "command" | "cwd">,
  screen: NodeJS.WriteStream,
  keyboard?: NodeJS.ReadStream,
): Promise<number> {
  const setRaw = (isRaw: boolean) => keyboard?.isTTY && keyboard.setRawMode(isRaw);
  const window = [screen, process.stderr].find(({ isTTY, columns }) => isTTY && columns > 0);
  const terminal = await handle.terminal({
    ...program,
    cols: window?.columns,
    rows: window?.rows,
    term: variable("TERM"),
    onData: (bytes) => write(screen, bytes),
    onDropped: (bytes) => note(`edgepool: ${size(bytes)} of the terminal's output are missing here`),
    onConnection(isConnected) {
      // Raw mode is off while the connection is down, so that Ctrl-C can end this process.
      setRaw(isConnected);
      note(isConnected ? "edgepool: connected again" : "\nedgepool: the connection broke; connecting again");
    },
  });
  const resize = () => window && terminal.resize(window.columns, window.rows);
  window?.on("resize", resize);
  setRaw(true);
  if (keyboard) void type(terminal, keyboard);
  try {
    return await terminal.wait();
  } finally {
    setRaw(false);
  }
}

async function type(terminal: Terminal, keyboard: NodeJS.ReadStream): Promise<void> {
  try {
    for await (const keys of keyboard) await terminal.write(keys as Buffer);
  } catch {
    // Standard input is destroyed when the program has ended.
    return;
  }
  // A PTY has no end of input, only Ctrl-D. That is repeated, as a shell misses one that is typed while it is busy.
  await terminal.write(END_OF_INPUT);
  setInterval(() => void terminal.write(END_OF_INPUT), 500).unref();
}
