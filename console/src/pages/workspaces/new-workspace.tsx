import type { LocationHint } from "#client";
import { useState } from "preact/hooks";

import { InputError } from "../../lib/issues.ts";
import { go, href } from "../../lib/route.ts";
import { connect } from "../../lib/session.ts";
import { FormDialog } from "../../ui/dialog.tsx";
import { SelectField, TextField } from "../../ui/form.tsx";

const LOCATIONS: Record<LocationHint | "", string> = {
  "": "Near me",
  wnam: "Western North America",
  enam: "Eastern North America",
  sam: "South America",
  weur: "Western Europe",
  eeur: "Eastern Europe",
  apac: "Asia-Pacific",
  "apac-ne": "Northeast Asia-Pacific",
  "apac-se": "Southeast Asia-Pacific",
  oc: "Oceania",
  afr: "Africa",
  me: "Middle East",
};

export function NewWorkspace({ token, onClose }: { token: string; onClose: () => void }) {
  const [id, setId] = useState("");
  const [location, setLocation] = useState("");
  const link = href(id.trim(), "pool");
  const create = async (isAttended: () => boolean) => {
    if (!id.trim()) throw new InputError("workspaceId", "is required");
    const locationHint = location ? (location as LocationHint) : undefined;
    // Only the status tells a new workspace from an old one. A look-up beforehand would fix the workspace's location.
    let isTaken = false as boolean;
    const client = connect(token, (status) => (isTaken = status === 200));
    await client.workspace(id.trim()).create({ locationHint });
    if (isTaken) throw new InputError("workspaceId", "already exists; choose another");
    if (isAttended()) go(link);
  };
  return (
    <FormDialog title="New workspace" submit="Create" onSubmit={create} link={link} onClose={onClose}>
      <TextField
        name="workspaceId"
        label="Id"
        placeholder="ci"
        hint="Letters, digits, dots, dashes and underscores. It is part of every API path."
        value={id}
        onChange={setId}
      />
      <SelectField
        name="locationHint"
        label="Location"
        hint="Choose the one nearest to the cluster. A workspace cannot move later."
        value={location}
        onChange={setLocation}
        choices={Object.entries(LOCATIONS).map(([value, label]) => ({ value, label }))}
      />
    </FormDialog>
  );
}
