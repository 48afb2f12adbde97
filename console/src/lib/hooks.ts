import { isTransient } from "#client";
import { useEffect, useRef, useState } from "preact/hooks";

export interface Loaded<T> {
  /** The latest answer. It stays through a failed refresh. */
  data?: T;
  error?: unknown;
  reload: () => void;
}

const RETRY_MS = 3000;

/**
 * Loads whenever `inputs` change. `again` gives the pause before the next load, or `undefined` for none.
 * A new `extent` loads more of the same, so what is loaded stays in view meanwhile. A hidden tab asks for nothing.
 */
export function useLoad<T>(
  load: (signal: AbortSignal, previous?: T) => Promise<T>,
  inputs: unknown[],
  again: (data: T) => number | undefined = () => undefined,
  extent = 0,
): Loaded<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key: string; data?: T; error?: unknown }>({ key });
  const [round, setRound] = useState(0);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;
    const later = (ms: number | undefined, previous?: T) => {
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
        later(again(data), data);
      } catch (error) {
        if (signal.aborted) return;
        setState((old) => ({ key, error, data: old.key === key ? old.data : undefined }));
        later(isTransient(error) ? RETRY_MS : undefined);
      }
    };
    void step();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [key, round, extent]);

  const reload = () => {
    setRound((count) => count + 1);
  };
  return state.key === key ? { ...state, reload } : { reload };
}

export interface Action {
  /** The name of what is under way. */
  busy?: string;
  error?: unknown;
  run: (work: () => Promise<unknown>, name?: string) => void;
}

/** Something that the user sets off. One runs at a time, so a double click sends one request. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({});
  const isRunning = useRef(false);
  const perform = async (work: () => Promise<unknown>, name: string) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ busy: name });
    try {
      await work();
      setState({});
    } catch (error) {
      setState({ error });
    } finally {
      isRunning.current = false;
    }
  };
  return { ...state, run: (work, name = "submit") => void perform(work, name) };
}

/** The time, renewed every second. */
export function useNow(): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return now;
}
