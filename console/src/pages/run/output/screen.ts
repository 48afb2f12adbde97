// Draws two neighbouring blocks of an output in xterm.js, and moves on to the next pair when the reader reaches an edge.

import { SearchAddon } from "@xterm/addon-search";
import type { Terminal } from "@xterm/xterm";

import { openTerminal } from "../xterm.ts";
import type { OutputText, Position } from "./text.ts";

const ROWS = 28;
/** Enough for two blocks of the largest size on a phone. Rows take memory only when they are used. */
const SCROLLBACK = 400_000;
/** Between these, xterm.js draws no frame. */
const [HOLD_FRAME, RELEASE_FRAME] = ["\x1b[?2026h", "\x1b[?2026l"];
const HIDE_CURSOR = "\x1b[?25l";

export class OutputScreen {
  readonly #terminal: Terminal;
  readonly #search = new SearchAddon();
  readonly #element: HTMLElement;
  readonly #text: OutputText;
  readonly #onDrawn: () => void;
  /** The first of the two blocks, and how many of their characters are drawn. */
  #top = 0;
  #drawn = 0;
  /** Whether the two were the last when they were chosen or last drawn. */
  #hadEnd = true;
  #queue = Promise.resolve();
  #queued = 0;
  #isUpdateQueued = false;

  constructor(element: HTMLElement, text: OutputText, onDrawn: () => void, signal: AbortSignal) {
    const options = { scrollback: SCROLLBACK, convertEol: true, disableStdin: true, reflowCursorLine: true };
    this.#terminal = openTerminal(element, { ...options, screenReaderMode: true }, ROWS, signal);
    [this.#element, this.#text, this.#onDrawn] = [element, text, onDrawn];
    this.#terminal.loadAddon(this.#search);
    this.#terminal.write(HIDE_CURSOR);
    keepEarlierOutput(this.#terminal);
    this.#terminal.attachCustomKeyEventHandler((event) => this.#onKey(event));
    this.#terminal.onScroll(() => this.#crossEdge());
    this.#terminal.onResize(() => this.update());
    this.#terminal.textarea?.setAttribute("aria-label", "Output");
    // Without this, a tap brings up a phone's keyboard.
    this.#terminal.textarea?.setAttribute("inputmode", "none");
  }

  /** The numbers of the first and the last line that can be scrolled to without crossing an edge. */
  get lines(): [number, number] {
    return [this.#text.linesBefore(this.#top) + 1, this.#text.linesBefore(this.#top + 2)];
  }

  /** Draws new text. The view moves only if it was at the end. */
  update(): void {
    if (this.#isUpdateQueued) return;
    this.#isUpdateQueued = true;
    this.#enqueue(async () => {
      this.#isUpdateQueued = false;
      const { viewportY, baseY } = this.#terminal.buffer.active;
      if (this.#hadEnd && viewportY === baseY && !this.#hasEnd) await this.#draw(this.#text.last - 1);
      else await this.#drawUpTo();
    });
  }

  showStart(): void {
    this.#enqueue(() => this.#draw(this.#text.first, { block: this.#text.first, offset: 0 }, 0));
  }

  showEnd(): void {
    this.#enqueue(() => this.#draw(this.#text.last - 1));
  }

  /** Shows the line at this position, and selects the term in it. */
  showMatch(position: Position, term: string): void {
    const isEarly = position.offset < this.#text.block(position.block).length / 2;
    this.#enqueue(async () => {
      const row = await this.#draw(position.block - Number(isEarly), position, ROWS / 2);
      // The search goes on from the selection.
      if (row > 0) this.#terminal.select(this.#terminal.cols - 1, row - 1, 1);
      else this.#terminal.clearSelection();
      this.#search.findNext(term);
    });
  }

  get #hasEnd(): boolean {
    return this.#top + 1 >= this.#text.last;
  }

  #enqueue(work: () => Promise<unknown>): void {
    this.#queued++;
    this.#queue = this.#queue.then(work).then(() => {
      this.#queued--;
      this.#fitHeight();
      this.#onDrawn();
    });
  }

  #crossEdge(): void {
    const { viewportY, baseY } = this.#terminal.buffer.active;
    const top = this.#top;
    if (this.#queued > 0) return;
    if (viewportY === 0 && top > this.#text.first) {
      this.#enqueue(() => this.#draw(top - 1, { block: top, offset: 0 }, 0));
    } else if (viewportY === baseY && !this.#hasEnd) {
      this.#enqueue(() => this.#draw(top + 1, { block: top + 2, offset: 0 }, ROWS - 1));
    }
  }

  /** Draws from the block `top` on. It scrolls to `rowsAbove` before the position, or to the end, and returns the position's row. */
  async #draw(top: number, position?: Position, rowsAbove = 0): Promise<number> {
    this.#top = Math.max(this.#text.first, Math.min(top, this.#text.last - 1));
    this.#drawn = 0;
    this.#terminal.reset();
    this.#terminal.write(HOLD_FRAME + HIDE_CURSOR);
    const before = position && position.block > this.#top ? this.#text.block(this.#top).length : 0;
    await this.#drawUpTo(position && before + position.offset);
    const { baseY, cursorY } = this.#terminal.buffer.active;
    await this.#drawUpTo();
    if (position) this.#terminal.scrollToLine(Math.max(0, baseY + cursorY - rowsAbove));
    else this.#terminal.scrollToBottom();
    // More blocks may have come while these were drawn.
    this.#hadEnd ||= !position;
    await this.#write(RELEASE_FRAME);
    return baseY + cursorY;
  }

  async #drawUpTo(end?: number): Promise<void> {
    const text = (this.#text.block(this.#top) + this.#text.block(this.#top + 1)).slice(this.#drawn, end);
    this.#drawn += text.length;
    this.#hadEnd = this.#hasEnd;
    await this.#write(text);
  }

  #write(text: string): Promise<void> {
    return text ? new Promise((resolve) => this.#terminal.write(text, resolve)) : Promise.resolve();
  }

  /** A short output gets a short box. */
  #fitHeight(): void {
    const buffer = this.#terminal.buffer.active;
    let rows = ROWS;
    while (buffer.baseY === 0 && rows > 1 && !buffer.getLine(rows - 1)?.translateToString(true)) rows--;
    this.#element.style.height = `${((this.#terminal.element?.offsetHeight ?? 0) * rows) / ROWS}px`;
  }

  /** No key is input, so the browser keeps Tab and its shortcuts. */
  #onKey(event: KeyboardEvent): boolean {
    const moves: Partial<Record<string, () => void>> = {
      ArrowUp: () => this.#terminal.scrollLines(-1),
      ArrowDown: () => this.#terminal.scrollLines(1),
      PageUp: () => this.#terminal.scrollPages(-1),
      PageDown: () => this.#terminal.scrollPages(1),
      Home: () => this.showStart(),
      End: () => this.showEnd(),
    };
    const move = event.type === "keydown" ? moves[event.key] : undefined;
    if (move) event.preventDefault();
    move?.();
    return false;
  }
}

/** Ignores the sequences with which a program clears the screen, takes it over, or captures the mouse. */
function keepEarlierOutput({ parser }: Terminal): void {
  parser.registerEscHandler({ final: "c" }, () => true);
  parser.registerCsiHandler({ final: "J" }, ([part]) => part !== 0);
  for (const final of ["H", "d", "f", "r"]) parser.registerCsiHandler({ final }, () => true);
  parser.registerCsiHandler({ prefix: "?", final: "h" }, (modes) => modes.join() !== "2026");
  parser.registerCsiHandler({ prefix: "?", final: "l" }, (modes) => !["25", "2026"].includes(modes.join()));
}
