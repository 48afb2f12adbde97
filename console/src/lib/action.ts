import { useRef, useState } from "preact/hooks";

import { track, type Subject } from "./unattended.ts";

/** `isAttended` says whether the user is still waiting for the answer. */
export type Work = (isAttended: () => boolean) => Promise<unknown>;

export interface Action {
  /** The name of the action in progress, if any. */
  busy?: string;
  error?: unknown;
  run: (work: Work, name?: string) => void;
  /** Call this when the user closes the form. */
  leave: () => void;
}

/**
 * Tracks an action that the user triggers. Only one runs at a time, so a double click sends one request. An action
 * that changes something has a `subject`, under which its outcome is shown if the user leaves before the answer.
 */
export function useAction(subjectOf?: (name: string) => Subject | undefined): Action {
  const [state, setState] = useState<Pick<Action, "busy" | "error">>({});
  const running = useRef<{ leave: () => void }>(undefined);

  const perform = async (work: Work, name: string) => {
    if (running.current) return;
    let isAttended = true;
    const outcome = Promise.resolve().then(() => work(() => isAttended));
    const leave = () => {
      const subject = subjectOf?.(name);
      if (isAttended && subject) track(subject, outcome);
      isAttended = false;
    };
    running.current = { leave };
    addEventListener("hashchange", leave);
    setState({ busy: name });
    try {
      await outcome;
      setState({});
    } catch (error) {
      setState({ error });
    } finally {
      removeEventListener("hashchange", leave);
      running.current = undefined;
    }
  };
  return { ...state, run: (work, name = "submit") => void perform(work, name), leave: () => running.current?.leave() };
}
