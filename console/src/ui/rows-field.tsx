import type { ComponentChildren } from "preact";

import { Button } from "./button.tsx";
import type { Bound } from "./form.tsx";

type Row = Partial<Record<string, string>>;
type Bind = (key: string) => Bound;

interface Props<T extends Row> {
  title: string;
  /** What one row is: `size`. */
  noun: string;
  hint: string;
  rows: T[];
  onChange: (rows: T[]) => void;
  /** The fields of one row. */
  children: (bind: Bind, row: T, index: number) => ComponentChildren;
}

/** A list of rows that each have the same fields. */
export function RowsField<T extends Row>({ title, noun, hint, rows, onChange, children }: Props<T>) {
  return (
    <fieldset class="stack tight">
      <legend>{title}</legend>
      <p class="muted small">{hint}</p>
      {rows.map((row, index) => (
        <div class="field-row" role="group" aria-label={`${noun} ${index + 1}`}>
          <div>
            {children(
              (key) => ({
                value: row[key] ?? "",
                onChange: (value) => onChange(rows.with(index, { ...row, [key]: value })),
              }),
              row,
              index,
            )}
          </div>
          <Button
            kind="quiet"
            icon="remove"
            label={`Remove ${noun} ${index + 1}`}
            onClick={() => onChange(rows.toSpliced(index, 1))}
          />
        </div>
      ))}
      <div>
        <Button icon="plus" onClick={() => onChange([...rows, {} as T])}>
          Add {noun}
        </Button>
      </div>
    </fieldset>
  );
}
