import type { Schemas } from "#client";

import { Notice, Prose, WarningList } from "../../ui/feedback.tsx";
import { Badge, Card, type Tone } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";

type Result = Schemas["ApplyResult"];

const TONES: Partial<Record<Schemas["ApplyOperation"], Tone>> = { created: "good", patched: "warn", recreated: "warn" };

const COLUMNS: Column<Result>[] = [
  { title: "Object", class: "wrap", cell: ({ kind, name }) => `${kind} ${name}` },
  {
    title: "Outcome",
    cell: ({ operation, error }) => (
      <span>
        {error || !operation ? (
          <Badge tone="bad">failed</Badge>
        ) : (
          <Badge tone={TONES[operation] ?? "plain"}>{operation}</Badge>
        )}
      </span>
    ),
  },
  {
    title: "Details",
    class: "wrap",
    cell: ({ error, driftSummary }) => (error ? <Prose text={error.message} /> : driftSummary),
  },
];

/** The objects of a set-up, and the warnings about them. */
export function SetUpReport({ results, isPreview }: { results: Result[]; isPreview?: boolean }) {
  const namespace = results.find(({ kind }) => kind === "Namespace");
  const existed = namespace?.operation && !["created", "skipped"].includes(namespace.operation);
  const warnings = results.flatMap(({ kind, name, warnings = [] }) =>
    warnings.map((warning) => ({ message: `${kind} ${name}: ${warning}` })),
  );
  return (
    <Card title={isPreview ? "What the set-up would do" : "What the set-up did"} flush>
      {(existed || warnings.length > 0) && (
        <div class="padded stack tight">
          {existed && (
            <Notice tone="warn" title={`The namespace ${namespace.name} was there already`}>
              The quota applies to everything in it, and the pool's pods can mount its Secrets.
            </Notice>
          )}
          <WarningList messages={warnings} />
        </div>
      )}
      <Table stacks label="Objects" columns={COLUMNS} rows={results} rowKey={({ kind, name }) => `${kind} ${name}`} />
    </Card>
  );
}
