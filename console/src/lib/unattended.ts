// Requests whose form was closed before their answer came. They cannot be taken back, so their outcome is shown.

import { useEffect, useState } from "preact/hooks";

export interface Subject {
  title: string;
  /** The page that shows the request's effect. */
  link?: string;
}

export interface Unattended extends Subject {
  state: "pending" | "done" | "failed";
  error?: unknown;
}

let requests: Unattended[] = [];
const changes = new EventTarget();

function publish(next: Unattended[]): void {
  requests = next;
  changes.dispatchEvent(new Event("change"));
}

export function track(subject: Subject, work: Promise<unknown>): void {
  const pending: Unattended = { ...subject, state: "pending" };
  const settle = (outcome: Pick<Unattended, "state" | "error">) =>
    publish(requests.map((request) => (request === pending ? { ...subject, ...outcome } : request)));
  publish([...requests, pending]);
  work.then(
    () => settle({ state: "done" }),
    (error: unknown) => settle({ state: "failed", error }),
  );
}

export function dismiss(request: Unattended): void {
  publish(requests.filter((other) => other !== request));
}

/** They are forgotten when the caller unmounts, so that the next user does not see them. */
export function useUnattended(): Unattended[] {
  const [shown, setShown] = useState(requests);
  useEffect(() => {
    const update = () => setShown(requests);
    changes.addEventListener("change", update);
    return () => {
      changes.removeEventListener("change", update);
      requests = [];
    };
  }, []);
  return shown;
}
