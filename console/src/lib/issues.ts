import { ApiError, type Issue } from "#client";

/** An input error that the console finds before sending a request. It is displayed like the API's validation errors. */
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

/** The form field for an issue: the one whose name is the longest prefix of the issue's path. */
export function fieldOf({ path = "" }: Issue, fields: string[]): string | undefined {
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

/** `undefined` for an empty field. */
export function parseWholeNumber(text: string, path: string): number | undefined {
  if (!/^(-?\d+)?$/.test(text.trim())) throw new InputError(path, "must be a whole number");
  return text.trim() ? Number(text) : undefined;
}

/** For `catch`: a 404 becomes `undefined`. */
export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}
