import { isTransient } from "#client";
import { useEffect, useState } from "preact/hooks";

export interface Loaded<T> {
  /** The latest data. It is kept if a refresh fails. */
  data?: T;
  error?: unknown;
  reload: () => void;
}

const RETRY_MS = 3000;

/**
 * Loads data, and loads it again whenever `inputs` change. `refreshMs` returns the delay before the next load, or
 * `undefined` to stop. A change of `revision` also reloads, but keeps the old data on screen meanwhile. Refreshing
 * pauses while the tab is hidden.
 */
export function useLoad<T>(
  load: (signal: AbortSignal, previous?: T) => Promise<T>,
  inputs: unknown[],
  refreshMs: (data: T) => number | undefined = () => undefined,
  revision: string | number = 0,
): Loaded<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; data?: T; error?: unknown }>({ key });
  const [reloadCount, setReloadCount] = useState(0);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;
    const schedule = (ms: number | undefined, previous?: T) => {
      if (ms === undefined) return;
      timer = window.setTimeout(() => {
        if (document.hidden)
          document.addEventListener("visibilitychange", () => void step(previous), { once: true, signal });
        else void step(previous);
      }, ms);
    };
    const step = async (previous?: T) => {
      try {
        const data = await load(signal, previous);
        if (signal.aborted) return;
        setState({ key, data });
        schedule(refreshMs(data), data);
      } catch (error) {
        if (signal.aborted) return;
        setState((old) => ({ key, error, data: old.key === key ? old.data : undefined }));
        schedule(isTransient(error) ? RETRY_MS : undefined);
      }
    };
    void step();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [key, reloadCount, revision]);

  const reload = () => {
    setReloadCount((count) => count + 1);
  };
  return state.key === key ? { ...state, reload } : { reload };
}

/** The current time, updated every second. */
export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}

/** The texts of a form. `bind` gives a field its value and its handler. */
export function useTexts<Key extends string>(initial: Record<Key, string>) {
  const [texts, setTexts] = useState(initial);
  const bind = (key: Key) => ({
    value: texts[key],
    onChange: (value: string) => setTexts((old) => ({ ...old, [key]: value })),
  });
  return [texts, bind] as const;
}
