/** What the kubelet puts before each line when it is asked for timestamps. */
const STAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d) /;
const LONGEST_STAMP = 36;
/** More than a saved tail holds. */
const REMEMBERED_CHARACTERS = 70_000;

/** How far a log has been read, so that a second request for it repeats nothing. */
export class LogCursor {
  /** The end of what has been read. */
  recent = "";
  /** The latest line's time, and how much text was read under that same time. */
  #last: { stamp: string; characters: number } | undefined;

  /** Where to ask from. Kubernetes rounds it down to a second. */
  get sinceTime(): string | undefined {
    return this.#last?.stamp;
  }

  /** The new text in an answer that was asked for with timestamps. A saved tail has none, even so. */
  async *read(pieces: AsyncIterable<string>, isSaved: boolean): AsyncGenerator<string> {
    let seen = this.#last && { ...this.#last };
    let buffer = "";
    // Of the line that has begun. A line is passed on before its end arrives, as a prompt or a progress bar has none.
    let stamp: string | undefined;
    for await (const piece of pieces) {
      buffer += piece;
      let fresh = "";
      while (buffer && !isSaved) {
        if (stamp === undefined) {
          stamp = STAMP.exec(buffer)?.[0].trimEnd();
          if (stamp === undefined) {
            isSaved = buffer.length >= LONGEST_STAMP;
            break;
          }
          buffer = buffer.slice(stamp.length + 1);
        }
        let text = buffer.slice(0, buffer.indexOf("\n") + 1 || undefined);
        const isWhole = text.endsWith("\n");
        buffer = buffer.slice(text.length);
        if (seen && stamp > seen.stamp) seen = undefined;
        if (seen) {
          const repeated = stamp === seen.stamp ? Math.min(seen.characters, text.length) : text.length;
          if (stamp === seen.stamp) seen.characters -= repeated;
          text = text.slice(repeated);
        }
        // Standard output and standard error are stamped apart, so a line can be older than the one before it.
        if (!this.#last || stamp > this.#last.stamp) this.#last = { stamp, characters: 0 };
        if (stamp === this.#last.stamp) this.#last.characters += text.length;
        fresh += text;
        if (isWhole) stamp = undefined;
      }
      if (fresh) yield this.#remember(fresh);
    }
    const rest = buffer.slice(overlap(this.recent, buffer));
    if (rest) yield this.#remember(rest);
  }

  #remember(text: string): string {
    this.recent = (this.recent + text).slice(-REMEMBERED_CHARACTERS);
    return text;
  }
}

/** How much of the start of `tail` comes no later than the end of `recent`. */
function overlap(recent: string, tail: string): number {
  if (tail.includes(recent)) return tail.indexOf(recent) + recent.length;
  for (let length = Math.min(recent.length, tail.length); length > 0; length--) {
    if (recent.endsWith(tail.slice(0, length))) return length;
  }
  return 0;
}
