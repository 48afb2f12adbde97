// A list's filters. Their values live in the URL, so that a link or Back restores them.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import type { Parameters } from "../lib/route.ts";
import { Button } from "./button.tsx";
import type { Choice } from "./form.tsx";

interface Props {
  query: URLSearchParams;
  onChange: (parameters: Parameters) => void;
  children: ComponentChildren;
}

export function FilterBar({ query, onChange, children }: Props) {
  const form = useRef<HTMLFormElement>(null);
  // Each field's default is its value in the URL. Between two URLs, a refresh of the list leaves what is typed alone.
  useLayoutEffect(() => form.current?.reset(), [query.toString()]);
  const submit = (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    const valuesOf = (name: string) => data.getAll(name).map((value) => (value as string).trim());
    onChange(Object.fromEntries([...data.keys()].map((name) => [name, valuesOf(name)])));
  };
  return (
    <form ref={form} class="filters" role="search" onSubmit={submit}>
      {children}
      <div class="row">
        <Button>Filter</Button>
        {query.size > 0 && (
          <Button kind="quiet" onClick={() => onChange({})}>
            Clear
          </Button>
        )}
      </div>
    </form>
  );
}

interface FilterProps {
  name: string;
  label: string;
  value?: string;
}

export function FilterText({ name, label, value = "", placeholder }: FilterProps & { placeholder?: string }) {
  return (
    <label>
      <span>{label}</span>
      <input
        class="input"
        type="search"
        name={name}
        defaultValue={value}
        placeholder={placeholder}
        autocapitalize="off"
      />
    </label>
  );
}

export function FilterSelect({ name, label, value = "", choices }: FilterProps & { choices: Choice[] }) {
  // A URL may hold a value that the API takes and the list lacks.
  const shown = choices.some((choice) => choice.value === value) ? choices : [...choices, { value, label: value }];
  return (
    <label>
      <span>{label}</span>
      <select class="input" name={name} onChange={(event) => event.currentTarget.form?.requestSubmit()}>
        {shown.map((choice) => (
          <option value={choice.value} {...{ defaultSelected: choice.value === value }}>
            {choice.label}
          </option>
        ))}
      </select>
    </label>
  );
}
