import { ApiError, type Issue } from "#client";
import { createContext, type ComponentChildren } from "preact";
import { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { Action, Work } from "../lib/action.ts";
import { issuesOf, fieldOf } from "../lib/issues.ts";
import { Failure, Notice, Prose } from "./feedback.tsx";

const FieldIssues = createContext<(field: string) => Issue[]>(() => []);

interface FormProps {
  action: Action;
  onSubmit: Work;
  buttons: ComponentChildren;
  children?: ComponentChildren;
}

/**
 * Each field's `name` is its path in the request body, so a validation issue is shown at the matching field. Issues
 * that match no field are listed below the form.
 */
export function Form({ action, onSubmit, buttons, children }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  const [fields, setFields] = useState<string[]>([]);
  const { error } = action;
  useLayoutEffect(() => {
    setFields([...(form.current?.querySelectorAll<HTMLInputElement>("[name]") ?? [])].map((field) => field.name));
  }, [error]);
  // Not a layout effect: a field that was just added to `fields` is marked invalid only in the next render.
  useEffect(() => {
    const first = form.current?.querySelector<HTMLElement>("[aria-invalid=true]");
    first?.closest("details")?.setAttribute("open", "");
    first?.focus();
    // An error without a field is above the buttons, which may be out of view.
    if (!first && error !== undefined) form.current?.lastElementChild?.scrollIntoView({ block: "nearest" });
  }, [fields]);

  const issues = issuesOf(error);
  const unmatched = issues.filter((issue) => fieldOf(issue, fields) === undefined);
  const allIssuesHaveFields = issues.length > 0 && unmatched.length === 0;
  const apiError = error instanceof ApiError ? error : undefined;
  // For `missing_secrets`, the remedy is about the request's JSON. The message is more useful in a form: it says why
  // stored secrets must be entered again.
  const isMissingSecrets = apiError?.reason === "missing_secrets";
  const advice = isMissingSecrets ? apiError.message : apiError?.remedy;
  const submit = (event: Event) => {
    event.preventDefault();
    action.run(onSubmit);
  };
  return (
    <form ref={form} class="stack" noValidate onSubmit={submit}>
      <FieldIssues value={(field) => issues.filter((issue) => fieldOf(issue, fields) === field)}>
        {children}
      </FieldIssues>
      {allIssuesHaveFields && advice && (
        <Notice tone="bad" title={isMissingSecrets ? "Enter the secrets above" : "What to do"}>
          <Prose text={advice} />
        </Notice>
      )}
      {error !== undefined && !allIssuesHaveFields && (
        <Failure error={error}>
          {issues.length > 1 &&
            unmatched.map((issue) => <Prose text={`\`${issue.path ?? "body"}\` ${issue.message}`} />)}
        </Failure>
      )}
      <footer class="row">{buttons}</footer>
    </form>
  );
}

/** What ties a field to its state. */
export interface Bound<T = string> {
  value: T;
  onChange: (value: T) => void;
}

interface FieldProps<T> extends Bound<T> {
  name: string;
  label: string;
  hint?: string;
}

/** The attributes and notes that link a control to its label, hint and errors. */
function useField(name: string, label: string, hint?: string) {
  const id = useId();
  const issues = useContext(FieldIssues)(name);
  const control = { id, name, "aria-invalid": issues.length > 0, "aria-describedby": `${id}-notes` };
  const notes = (
    <p id={`${id}-notes`} class="stack notes">
      {issues.map(({ path = "", message }) => (
        <span class="error" role="alert">
          {path === name ? label : <code>{path.slice(name.length + 1)}</code>} <Prose text={message} continues />
        </span>
      ))}
      {hint && (
        <span class="hint">
          <Prose text={hint} />
        </span>
      )}
    </p>
  );
  return { control, notes };
}

interface TextProps extends FieldProps<string> {
  placeholder?: string;
  optional?: boolean;
  secret?: boolean;
  /** Makes it a text area, for code. */
  rows?: number;
}

export function TextField({ name, label, hint, value, onChange, placeholder, optional, secret, rows }: TextProps) {
  const { control, notes } = useField(name, label, hint);
  const shared = {
    ...control,
    class: "input",
    value,
    placeholder,
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  } as const;
  return (
    <div class={rows ? "field wide" : "field"}>
      <label for={control.id}>
        {label} {optional && <span class="hint">optional</span>}
      </label>
      {rows ? (
        <textarea {...shared} rows={rows} />
      ) : secret ? (
        <input {...shared} type="password" />
      ) : (
        <input {...shared} type="text" />
      )}
      {notes}
    </div>
  );
}

export interface Choice<T = string> {
  value: T;
  label: string;
}

export function SelectField({
  name,
  label,
  hint,
  value,
  onChange,
  choices,
}: FieldProps<string> & { choices: Choice[] }) {
  const { control, notes } = useField(name, label, hint);
  return (
    <div class="field">
      <label for={control.id}>{label}</label>
      <select {...control} class="input" value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {choices.map((choice) => (
          <option value={choice.value}>{choice.label}</option>
        ))}
      </select>
      {notes}
    </div>
  );
}

export function CheckField({ name, label, hint, value, onChange }: FieldProps<boolean>) {
  const { control, notes } = useField(name, label, hint);
  return (
    <div class="field check wide">
      <input {...control} type="checkbox" checked={value} onChange={(event) => onChange(event.currentTarget.checked)} />
      <label for={control.id}>{label}</label>
      {notes}
    </div>
  );
}

export function FileField({ name, label, hint, onChange }: Omit<FieldProps<File[]>, "value">) {
  const { control, notes } = useField(name, label, hint);
  return (
    <div class="field">
      <label for={control.id}>{label}</label>
      <input
        {...control}
        class="input"
        type="file"
        multiple
        onChange={(event) => onChange([...(event.currentTarget.files ?? [])])}
      />
      {notes}
    </div>
  );
}

/** A segmented control: radio buttons shown side by side. */
export function Segments<T extends string>({
  label,
  value,
  onChange,
  choices,
}: Omit<FieldProps<T>, "name"> & { choices: Choice<T>[] }) {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {choices.map((choice) => (
        <label key={choice.value}>
          <input type="radio" name={name} checked={choice.value === value} onChange={() => onChange(choice.value)} />
          {choice.label}
        </label>
      ))}
    </div>
  );
}
