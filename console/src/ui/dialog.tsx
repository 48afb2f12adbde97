import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { useAction, type Work } from "../lib/action.ts";
import { Button } from "./button.tsx";
import { Form } from "./form.tsx";

interface FormDialogProps {
  title: string;
  submit: string;
  danger?: boolean;
  /** The dialog closes when this succeeds, and shows the error when it does not. */
  onSubmit: Work;
  /** The page that shows the effect, for a user who closes the dialog before the answer. */
  link?: string | (() => string);
  /** A second way to submit, which the Enter key does not take. */
  override?: { label: string; onSubmit: () => Promise<unknown> };
  onClose: () => void;
  children: ComponentChildren;
}

export function FormDialog(props: FormDialogProps) {
  const { title, submit, danger, onSubmit, link, override, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const action = useAction(() => ({
    title: title.replace(/\?$/, ""),
    link: typeof link === "function" ? link() : link,
  }));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // The native `close()` returns the focus to the button that opened the dialog.
  const close = () => dialog.current?.close();
  const leave = () => {
    action.leave();
    onClose();
  };
  const buttons = (
    <>
      <Button onClick={close}>{action.busy ? "Close" : "Cancel"}</Button>
      {override && (
        <Button
          kind="danger"
          busy={action.busy === "override"}
          onClick={() => action.run(() => override.onSubmit().then(close), "override")}
        >
          {override.label}
        </Button>
      )}
      <Button kind={danger ? "danger" : "primary"} busy={action.busy === "submit"}>
        {submit}
      </Button>
    </>
  );
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={leave}>
      <Form action={action} onSubmit={(isAttended) => onSubmit(isAttended).then(close)} buttons={buttons}>
        <h2 id={titleId}>{title}</h2>
        {children}
      </Form>
    </dialog>
  );
}

interface ConfirmProps {
  verb: string;
  /** What the verb acts on: `token ci`. */
  subject: string;
  quiet?: boolean;
  onConfirm: () => Promise<unknown>;
  /** What will happen. */
  children: ComponentChildren;
}

/** A button that asks for confirmation, for an action that cannot be undone. */
export function Confirm({ verb, subject, quiet, onConfirm, children }: ConfirmProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button kind={quiet ? "quiet" : "danger"} label={`${verb} ${subject}`} onClick={() => setOpen(true)}>
        {verb}
      </Button>
      {isOpen && (
        <FormDialog
          title={`${verb} ${subject}?`}
          submit={verb}
          danger
          onSubmit={onConfirm}
          onClose={() => setOpen(false)}
        >
          <p>{children}</p>
        </FormDialog>
      )}
    </>
  );
}
