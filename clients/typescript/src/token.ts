// The caller's token: a fixed one, or a function that renews it.

import { EdgepoolError, TimeoutError } from "./errors.ts";
import { withTasks } from "./tasks.ts";
import { sleep } from "./time.ts";
import type { CreatedToken } from "./types.ts";

/** Called before each request, so it should keep its token until that is due, as `renewingToken` does. */
export type TokenSource = () => Promise<string>;

/** A 401 that takes longer than this means that the token expired during a long poll. */
const HELD_MS = 500;
/** A source that makes a new token each time, and always a wrong one, must not cause an endless loop. */
const MAX_QUICK_REFUSALS = 2;
const PAUSE_AFTER_FAILED_RENEWAL_MS = 10_000;

export function checkToken(given: string): string {
  const token = given.trim();
  // fetch would reject such a token too, but its error message would contain the token.
  if (!/^[ -~]*$/.test(token)) throw new EdgepoolError("the token holds a line break or a character outside ASCII");
  return token;
}

/** A token's function has the same timeout as a request, since it may never return. */
export async function currentToken(
  source: string | TokenSource,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<string> {
  if (typeof source === "string") return source;
  return withTasks(signal, async (ended) => {
    ended.throwIfAborted();
    const late = sleep(timeoutMs, ended).then(() => {
      throw new TimeoutError(`no token came within ${timeoutMs / 1000} s`);
    });
    return checkToken(await Promise.race([late, Promise.resolve().then(source)]));
  });
}

export function isTokenRefusal(error: unknown): boolean {
  return error instanceof EdgepoolError && "status" in error && error.status === 401;
}

/** Runs `attempt` with the current token, and again if that is refused and the source has another by then. */
export async function withToken<T>(
  getToken: () => Promise<string>,
  attempt: (token: string) => Promise<T>,
): Promise<T> {
  for (let token = await getToken(), quickRefusals = 0; ;) {
    const began = Date.now();
    try {
      return await attempt(token);
    } catch (error) {
      quickRefusals = Date.now() - began < HELD_MS ? quickRefusals + 1 : 0;
      if (!isTokenRefusal(error) || quickRefusals > MAX_QUICK_REFUSALS) throw error;
      const next = await getToken();
      if (next === token) throw error;
      token = next;
    }
  }
}

/**
 * Keeps the token that `issue` returns, and gets another once half of its life has passed. If that fails, the old one
 * serves for as long as it lasts.
 */
export function renewingToken(
  issue: () => Promise<Pick<CreatedToken, "token" | "createdAt" | "expiresAt">>,
): TokenSource {
  let held: { token: string; renewAt: number; endsAt: number } | undefined;
  let renewal: Promise<string> | undefined;
  const renew = async () => {
    const askedAt = Date.now();
    try {
      const { token, createdAt, expiresAt = Infinity } = await issue();
      // Both times come from the server, so clock skew does not matter.
      const lifeMs = expiresAt - createdAt;
      held = { token, renewAt: Date.now() + lifeMs / 2, endsAt: askedAt + lifeMs };
    } catch (error) {
      if (!held || Date.now() >= held.endsAt) throw error;
      held.renewAt = Math.min(Date.now() + PAUSE_AFTER_FAILED_RENEWAL_MS, held.endsAt);
    }
    return held.token;
  };
  return () => {
    if (held && Date.now() < held.renewAt) return Promise.resolve(held.token);
    return (renewal ??= renew().finally(() => (renewal = undefined)));
  };
}
