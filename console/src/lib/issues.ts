import { ApiError, type Issue } from "#client";

/** A fault that the console finds before it sends anything. It is shown as the API's own are. */
export class InputError extends Error {
  readonly issues: Issue[];

  constructor(path: string, message: string) {
    super(message);
    this.issues = [{ path, message }];
  }
}

export function issuesOf(error: unknown): Issue[] {
  return error instanceof ApiError || error instanceof InputError ? error.issues : [];
}

/** The field that an issue belongs to: the one with the longest path that leads to it. */
export function ownerOf({ path = "" }: Issue, fields: string[]): string | undefined {
  return fields.filter((field) => `${path}.`.startsWith(`${field}.`)).sort((a, b) => b.length - a.length)[0];
}

export function parseJsonObject(text: string, path: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new InputError(path, `is not valid JSON: ${(error as Error).message}`);
  }
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value as Record<string, unknown>;
  throw new InputError(path, "must be a JSON object");
}
