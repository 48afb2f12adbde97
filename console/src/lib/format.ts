const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

/** `840 ms`, `1.2 s`, `3 min 5 s`, `2 d 4 h`. With `units` 1, only the largest. */
export function duration(ms: number, units = 2): string {
  if (units > 1 && ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (units > 1 && ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  const largest = UNITS.findIndex(([, size]) => ms >= size);
  const parts = UNITS.slice(largest)
    .slice(0, units)
    .map(([name, size], index, shown) => {
      const count = Math.floor((ms % (shown[index - 1]?.[1] ?? Infinity)) / size);
      return count > 0 || index === 0 ? `${Math.max(0, count)} ${name}` : "";
    });
  return parts.join(" ").trim();
}

export function relative(time: number, now: number): string {
  if (Math.abs(now - time) < 5000) return "just now";
  return time < now ? `${duration(now - time, 1)} ago` : `in ${duration(time - now, 1)}`;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** Capitalises an API message. A leading identifier such as `apiToken` keeps its case. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z']*(?:[ ,]|$))/, (letter) => letter.toUpperCase());
}

/** `512 B`, `1.5 KiB`, `12 MiB`. */
export function byteSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power] ?? ""}`;
}

/** A command as one would type it. `sh -c LINE` is shown as the line. */
export function commandLine(words: string[]): string {
  const [program, option, line] = words;
  if (words.length === 3 && program === "sh" && option === "-c" && line) return line;
  return words.map((word) => (/^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
