import type { Resource } from "#client";

import { sentence } from "../../lib/format.ts";
import { Badge, Card } from "../../ui/layout.tsx";
import { Table, type Column } from "../../ui/table.tsx";

const STATE_TONES = { available: "good", degraded: "warn", unavailable: "bad" } as const;

const COLUMNS: Column<Resource>[] = [
  { title: "Resource", class: "wrap", cell: ({ resourceId }) => <strong>{resourceId}</strong> },
  { title: "Model", class: "wrap", cell: ({ backend, model }) => `${backend} / ${model}` },
  {
    title: "State",
    cell: ({ state }) => (
      <span>
        <Badge tone={STATE_TONES[state]}>{sentence(state)}</Badge>
      </span>
    ),
  },
  { title: "Slots", cell: ({ busySlots, capacity }) => `${busySlots} of ${capacity}` },
  { title: "Waiting", cell: ({ queueDepth }) => queueDepth },
  { title: "Completed", cell: ({ completedCount }) => completedCount },
  { title: "Failed", cell: ({ failedCount }) => failedCount },
];

export function Resources({ resources }: { resources: Resource[] }) {
  return (
    <Card title="Admission resources" flush>
      <Table
        stacks
        label="Admission resources"
        columns={COLUMNS}
        rows={resources}
        rowKey={({ resourceId }) => resourceId}
      />
    </Card>
  );
}
