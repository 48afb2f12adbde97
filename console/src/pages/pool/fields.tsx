import type { FormField } from "#client";

import { CheckField, TextField } from "../../ui/form.tsx";
import type { Draft } from "./draft.ts";

export interface DraftProps {
  draft: Draft;
  /** The names of the secrets that are already stored, and so may be left blank. */
  stored: string[];
  onChange: (draft: Draft) => void;
}

/** Renders fields from descriptions like those of `GET /runner-pool/provider`. */
export function DescribedFields({ fields, draft, stored, onChange }: DraftProps & { fields: FormField[] }) {
  return (
    <>
      {fields.map((field) => {
        const { key, label, help: hint, secret } = field;
        const part = secret ? "secrets" : "values";
        const shared = { label, hint, name: secret ? `secrets.${key}` : `config.${draft.kind}.${key}` };
        const value = draft[part][key] ?? "";
        const set = (text: string) => onChange({ ...draft, [part]: { ...draft[part], [key]: text } });
        if (field.type === "checkbox") {
          return (
            <CheckField key={key} {...shared} value={value === "true"} onChange={(isOn) => set(isOn ? "true" : "")} />
          );
        }
        const placeholder =
          secret && stored.includes(key) ? "Stored. Leave empty to keep it." : (field.placeholder ?? field.default);
        return (
          <TextField
            key={key}
            {...shared}
            secret={secret}
            optional={!field.required}
            placeholder={placeholder}
            value={value}
            onChange={set}
          />
        );
      })}
    </>
  );
}
