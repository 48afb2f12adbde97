// Results go to standard output, and everything else to standard error.

/** Ids and a cluster's messages may hold control characters, which must not reach the terminal. */
const printable = (text: string) => text.replace(/[^\P{Cc}\n]/gu, " ");

export function note(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** Prints the value as one line of JSON, or the text for people. */
export function print(json: boolean | undefined, value: unknown, text: string): void {
  if (json) process.stdout.write(`${JSON.stringify(value)}\n`);
  else if (text) process.stdout.write(`${printable(text)}\n`);
}

/** Each row is one line, even if a cell has several. */
export function table(cells: string[][]): string {
  const rows = cells.map((row) => row.map((cell) => cell.replaceAll("\n", " ")));
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = rows[0]?.map((_, column) => width(column)) ?? [];
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return rows.map((row) => line(row).trimEnd()).join("\n");
}

/** A value as one word, so that it can neither break its line nor be taken for two. */
export const word = (value: unknown) =>
  typeof value === "string" && /^[^\s"]+$/.test(value) ? value : JSON.stringify(value);

export const shellQuoted = (text: string) =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** `KEY=VALUE` for each value that is set. */
export function pairs(values: Record<string, unknown>): string {
  const set = Object.entries(values).filter(([, value]) => value !== undefined && value !== null);
  return set.map(([key, value]) => `${word(key)}=${word(value)}`).join(" ");
}

export const time = (epochMs?: number) => (epochMs ? new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z") : "");

export function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return power === 0 ? count(bytes, "byte") : `${(bytes / 1024 ** power).toFixed(1)} ${"KMG".charAt(power - 1)}iB`;
}

export const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Waits while the reader is behind. A failed write is left to the stream's `error` listener. */
export function write(stream: NodeJS.WriteStream, data: Uint8Array | string): Promise<void> | undefined {
  if (stream.write(data)) return undefined;
  return new Promise((resolve) => {
    const done = () => {
      stream.off("drain", done).off("close", done);
      resolve();
    };
    stream.on("drain", done).on("close", done);
  });
}
