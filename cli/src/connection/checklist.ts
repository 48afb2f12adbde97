// A connection test and its notices, for people.

import type { Schemas, TestResult } from "#client";

import { note } from "../output.ts";

export function checklist({ checks, message, notTried = [] }: TestResult): string {
  const lines = checks.map(({ ok, required, name, message, remedy }) => {
    return `${ok ? "ok  " : required ? "FAIL" : "warn"}  ${name}: ${message}${remedy ? `\n        ${remedy}` : ""}`;
  });
  return [lines.join("\n") || message, ...notTried.map(({ name, message }) => `skip  ${name}: ${message}`)].join("\n");
}

/** A test and the write that follows it give many of the same notices. */
export function noteNotices(...lists: (Schemas["Notice"][] | undefined)[]): void {
  const messages = lists.flatMap((notices = []) => notices.map(({ message }) => message));
  for (const message of new Set(messages)) note(`note: ${message}`);
}
