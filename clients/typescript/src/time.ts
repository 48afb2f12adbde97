/** `setTimeout` fires at once for anything longer. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, or rejects with the signal's reason as soon as it aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    const timer = setTimeout(
      () => {
        signal?.removeEventListener("abort", abort);
        resolve();
      },
      Math.min(ms, LONGEST_TIMER_MS),
    );
    signal?.addEventListener("abort", abort, { once: true });
  });
}

/** The delay after `failures` consecutive failures. Jitter keeps many clients from retrying at once. */
export function backoffMs(failures: number): number {
  return Math.min(250 * 2 ** (failures - 1), 10_000) * (0.5 + Math.random() / 2);
}
