import type { ComponentChildren } from "preact";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** `wrap` for long text, `wide-only` to hide the column on phones, `end` for buttons. */
  class?: string;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  rowKey: (row: Row) => string;
  /** On a narrow screen, each row becomes a list of its cells, so that all stay in reach. */
  stacks?: boolean;
}

export function Table<Row>({ label, columns, rows, rowKey, stacks }: Props<Row>) {
  return (
    <div class="scroll" role="group" aria-label={label} tabIndex={0}>
      <table class={stacks ? "stacks" : undefined}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col" class={column.class}>
                <span class={column.class === "end" ? "visually-hidden" : undefined}>{column.title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={rowKey(row)}>
              {columns.map((column) => (
                <td class={column.class} data-title={column.title}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
