// The whole output, as plain strings. A terminal takes about a kilobyte for each line, so it gets two blocks at a time.

import stripAnsi from "strip-ansi";

import { KEPT_CHARACTERS } from "./limits.ts";

/** A block ends after this many lines, or fewer if they are long. It always fills a screen, unless one line is huge. */
const BLOCK = { lines: 4000, characters: 250_000, leastLines: 100, mostCharacters: 4_000_000 };

export interface Position {
  block: number;
  offset: number;
}

export class OutputText {
  /** The oldest block that is still held. */
  first = 0;
  /** How many characters are held. */
  size = 0;
  readonly #full: { text: string; firstLine: number }[] = [];
  #open = { text: "", firstLine: 0 };
  #lineBreaks = 0;
  #endsInLineBreak = true;

  get last(): number {
    return this.#full.length;
  }

  get lineCount(): number {
    return this.#lineBreaks + (this.#endsInLineBreak ? 0 : 1);
  }

  block(index: number): string {
    return index === this.last ? this.#open.text : (this.#full[index]?.text ?? "");
  }

  /** How many lines end before this block. */
  linesBefore(index: number): number {
    return index > this.last ? this.lineCount : (this.#full[index] ?? this.#open).firstLine;
  }

  append(text: string): void {
    if (!text) return;
    let start = 0;
    for (let end = text.indexOf("\n") + 1; end > 0; end = text.indexOf("\n", end) + 1) {
      const lines = ++this.#lineBreaks - this.#open.firstLine;
      const isLong = lines >= BLOCK.leastLines && this.#open.text.length + end - start >= BLOCK.characters;
      if (lines < BLOCK.lines && !isLong) continue;
      this.#open.text += text.slice(start, end);
      this.#closeBlock();
      start = end;
    }
    this.#open.text += text.slice(start);
    if (this.#open.text.length >= BLOCK.mostCharacters) this.#closeBlock();
    this.#endsInLineBreak = text.endsWith("\n");
    this.size += text.length;
    for (let oldest; this.size > KEPT_CHARACTERS && (oldest = this.#full[this.first]); this.first++) {
      this.size -= oldest.text.length;
      oldest.text = "";
    }
  }

  /** The start of each line that holds the term, in any case, and whatever its colours. */
  search(term: string): Position[] {
    const holdsTerm = (text: string) => stripAnsi(text).toLowerCase().includes(term.toLowerCase());
    const found: Position[] = [];
    for (let block = this.first; block <= this.last; block++) {
      let offset = 0;
      for (const line of holdsTerm(this.block(block)) ? this.block(block).split("\n") : []) {
        if (holdsTerm(line)) found.push({ block, offset });
        offset += line.length + 1;
      }
    }
    return found;
  }

  #closeBlock(): void {
    this.#full.push(this.#open);
    this.#open = { text: "", firstLine: this.#lineBreaks };
  }
}
