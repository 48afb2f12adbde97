import type { ErrorBody, Issue } from "./types.ts";

/** The base class of this client's errors. An aborted call throws its signal's reason instead. */
export class EdgepoolError extends Error {
  override name = "EdgepoolError";
}

/** An error response from edgepool. */
export class ApiError extends EdgepoolError {
  override name = "ApiError";
  readonly status: number;
  readonly code: string;
  /** A stable code to match on, such as `no_connection` or `custom_tls_unsupported`. */
  readonly reason: string;
  readonly remedy: string | undefined;
  /** All that the reason comes with, such as `test` for `test_failed`. */
  readonly details: ErrorBody["details"];
  readonly issues: Issue[];
  readonly requestId: string;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, body: ErrorBody, retryAfterMs?: number) {
    super(body.message);
    this.status = status;
    this.code = body.code;
    this.reason = body.details.reason;
    this.remedy = body.details.remedy;
    this.details = body.details;
    this.issues = body.issues ?? [];
    this.requestId = body.requestId;
    this.retryAfterMs = retryAfterMs;
  }
}

/** Something other than edgepool answered, such as a login page or a proxy. */
export class UnexpectedAnswerError extends EdgepoolError {
  override name = "UnexpectedAnswerError";
  readonly status: number;

  constructor(origin: string, status: number) {
    // A browser hides a redirect's status.
    const what = status === 0 || (status >= 300 && status < 400) ? "a redirect" : `status ${status}`;
    super(`${origin} answered with ${what}, and not as edgepool does; check the URL and any proxy in front of it`);
    this.status = status;
  }
}

/** No complete response arrived. The request may still have taken effect. */
export class NetworkError extends EdgepoolError {
  override name = "NetworkError";
}

/** No complete response arrived in time. The request may still have taken effect. */
export class TimeoutError extends NetworkError {
  override name = "TimeoutError";
}

/** Whether a retry may succeed. A 503 without `Retry-After` is not transient: it reports a bad setting. */
export function isTransient(error: unknown): boolean {
  if (hasReason(error, "io_error", "port_unreachable")) return false;
  if (error instanceof ApiError) return [429, 500, 502].includes(error.status) || error.retryAfterMs !== undefined;
  if (error instanceof UnexpectedAnswerError) return error.status === 429 || error.status >= 500;
  return error instanceof NetworkError;
}

/** Whether edgepool refused for one of these reasons. */
export function hasReason(error: unknown, ...reasons: string[]): boolean {
  return error instanceof ApiError && reasons.includes(error.reason);
}
