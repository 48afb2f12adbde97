import type { RunHandle } from "#client";
import type { Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";

import { byteSize } from "../../lib/format.ts";
import { Button } from "../../ui/button.tsx";
import { Failure } from "../../ui/feedback.tsx";
import { Badge, Card, type Tone } from "../../ui/layout.tsx";
import { openTerminal } from "./xterm.ts";

const ROWS = 28;

interface Props {
  run: RunHandle;
  /** Where the shell's id is kept, so that a reload attaches to it again. */
  storageKey: string;
}

interface Status {
  tone: Tone;
  text: string;
  hasEnded?: boolean;
  error?: unknown;
}

const CONNECTING: Status = { tone: "busy", text: "Connecting" };
const CONNECTED: Status = { tone: "good", text: "Connected" };

export function Shell(props: Props) {
  const element = useRef<HTMLDivElement>(null);
  const [status, setStatus] = useState(CONNECTING);
  const [count, setCount] = useState(0);

  useEffect(() => {
    if (!element.current) return;
    const controller = new AbortController();
    const { signal } = controller;
    const screen = openTerminal(element.current, { scrollback: 10_000, cursorBlink: true }, ROWS, signal);
    // Tab belongs to the shell, so the keyboard needs another way out.
    screen.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));
    setStatus(CONNECTING);
    attach(props, screen, setStatus, signal).then(
      (exitCode) => setStatus({ tone: "plain", text: `Exited with code ${exitCode}`, hasEnded: true }),
      (error: unknown) => {
        if (!signal.aborted) setStatus({ tone: "bad", text: "Disconnected", hasEnded: true, error });
      },
    );
    return () => {
      controller.abort();
      sessionStorage.removeItem(props.storageKey);
    };
  }, [count]);

  const actions = (
    <>
      <span role="status">
        <Badge tone={status.tone}>{status.text}</Badge>
      </span>
      {status.hasEnded && <Button onClick={() => setCount(count + 1)}>New shell</Button>}
    </>
  );
  return (
    <Card title="Shell" actions={actions}>
      {status.error !== undefined && <Failure error={status.error} />}
      <div class="screen">
        <div ref={element} />
      </div>
      <p class="muted small">It ends when you leave this run's page. Shift+Tab moves the focus out.</p>
    </Card>
  );
}

/** Joins the screen to a shell in the pod, and returns the shell's exit code. */
async function attach(
  { run, storageKey }: Props,
  screen: Terminal,
  report: (status: Status) => void,
  signal: AbortSignal,
) {
  const shell = await run.terminal({
    id: sessionStorage.getItem(storageKey) ?? undefined,
    cols: screen.cols,
    rows: screen.rows,
    term: "xterm-256color",
    signal,
    onData: (bytes) => new Promise<void>((resolve) => screen.write(bytes, resolve)),
    onConnection: (isConnected) => report(isConnected ? CONNECTED : { tone: "warn", text: "Reconnecting" }),
    onDropped: (bytes) => screen.writeln(`\r\n[${byteSize(bytes)} of output is missing here]`),
  });
  report(CONNECTED);
  screen.onWriteParsed(() => shell.id && sessionStorage.setItem(storageKey, shell.id));
  screen.onData((text) => void shell.write(text));
  screen.onResize(({ cols, rows }) => shell.resize(cols, rows));
  screen.focus();
  return shell.wait();
}
