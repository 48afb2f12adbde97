// xterm.js, as both the output and the shell use it.

import { FitAddon } from "@xterm/addon-fit";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { Terminal, type ITerminalOptions } from "@xterm/xterm";

/** Programs choose their colours for a dark background, so it is dark in both themes. */
const THEME = {
  background: "#0b0e11",
  foreground: "#d8dee5",
  selectionBackground: "#f0bb5a",
  selectionInactiveBackground: "#f0bb5a",
  selectionForeground: "#0b0e11",
};

/** The terminal has a fixed number of rows, and as many columns as fit. It is disposed of when `signal` aborts. */
export function openTerminal(element: HTMLElement, options: ITerminalOptions, rows: number, signal: AbortSignal) {
  const fontFamily = getComputedStyle(element).getPropertyValue("--mono");
  const look = { theme: THEME, fontFamily, fontSize: 13, lineHeight: 1.2, minimumContrastRatio: 4.5 };
  const [terminal, fit] = [new Terminal({ ...look, ...options, rows }), new FitAddon()];
  terminal.loadAddon(fit);
  terminal.loadAddon(new WebLinksAddon());
  terminal.open(element);

  scrollByTouch(terminal, element, signal);

  const fitWidth = () => {
    const cols = element.clientWidth > 0 && fit.proposeDimensions()?.cols;
    if (cols) terminal.resize(cols, rows);
  };
  fitWidth();
  const observer = new ResizeObserver(fitWidth);
  observer.observe(element);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    terminal.dispose();
  });
  return terminal;
}

/** xterm.js 6 scrolls by wheel and by its scrollbar only. At either end, the gesture scrolls the page. */
function scrollByTouch(terminal: Terminal, element: HTMLElement, signal: AbortSignal): void {
  let lastY = 0;
  const onMove = (event: TouchEvent) => {
    const { viewportY, baseY } = terminal.buffer.active;
    const distance = lastY - (event.touches[0]?.clientY ?? lastY);
    if (viewportY === (distance > 0 ? baseY : 0)) return;
    event.preventDefault();
    const rowHeight = (terminal.element?.offsetHeight ?? 0) / terminal.rows;
    const lines = Math.trunc(distance / rowHeight);
    terminal.scrollLines(lines);
    lastY -= lines * rowHeight;
  };
  element.addEventListener("touchstart", ({ touches }) => (lastY = touches[0]?.clientY ?? 0), { signal });
  element.addEventListener("touchmove", onMove, { passive: false, signal });
}
