import { EdgepoolError } from "../errors.ts";
import { backoffMs, LONGEST_TIMER_MS, sleep } from "../time.ts";
import { isUnauthorized, isRetryable, type Admitted, type Protocol, type SlotOutcome } from "./protocol.ts";

/** The lease has ended, and the slot may have been granted to someone else. */
export class LeaseLostError extends EdgepoolError {
  override name = "LeaseLostError";
}

const RELEASE_ATTEMPTS = 4;

/** A granted slot. It renews itself until it is released. */
export class Lease {
  readonly #protocol: Protocol;
  readonly #lost = new AbortController();
  readonly #renewing = new AbortController();
  #admitted: Admitted;
  #expiry: ReturnType<typeof setTimeout> | undefined;

  constructor(protocol: Protocol, admitted: Admitted) {
    this.#protocol = protocol;
    this.#admitted = admitted;
    // Both times come from the server, so clock skew does not matter.
    const durationMs = Math.min(admitted.lease.expiresAtMs - admitted.lease.acquiredAtMs, LONGEST_TIMER_MS);
    this.#expireIn(durationMs);
    void this.#keepRenewing(durationMs);
  }

  get admitted(): Admitted {
    return this.#admitted;
  }

  /** Aborts with a `LeaseLostError` if the lease is lost. Pass it to the work that uses the slot. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  async release(outcome: SlotOutcome = { state: "COMPLETED" }, signal?: AbortSignal): Promise<void> {
    this.#stopRenewing();
    for (let attempt = 1; ; attempt++) {
      try {
        await this.#protocol.release(this.#admitted, outcome, signal);
        return;
      } catch (error) {
        if (attempt === RELEASE_ATTEMPTS || !isRetryable(error)) throw error;
        await sleep(backoffMs(attempt), signal);
      }
    }
  }

  async #keepRenewing(durationMs: number): Promise<void> {
    const { signal } = this.#renewing;
    for (let failures = 0; !signal.aborted;) {
      try {
        await sleep(Math.min(durationMs / 3, failures ? backoffMs(failures) : Infinity), signal);
        const sentAt = Date.now();
        const outcome = await this.#protocol.renew(this.#admitted, signal);
        signal.throwIfAborted();
        if (outcome.status === "renewed") {
          this.#admitted = outcome.admitted;
          this.#expireIn(durationMs - (Date.now() - sentAt));
          failures = 0;
        } else {
          this.#lose("the service no longer knows the lease");
        }
      } catch (error) {
        failures++;
        if (isUnauthorized(error)) this.#lose("the token was refused when the lease was renewed");
      }
    }
  }

  #expireIn(ms: number): void {
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => {
      this.#lose("the lease ran out before it could be renewed");
    }, ms);
  }

  #lose(why: string): void {
    this.#stopRenewing();
    this.#lost.abort(new LeaseLostError(why));
  }

  #stopRenewing(): void {
    clearTimeout(this.#expiry);
    this.#renewing.abort();
  }
}
