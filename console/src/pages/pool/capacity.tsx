// The parts of the form that say how many pods there are, and how large.

import { SelectField, TextField } from "../../ui/form.tsx";
import { RowsField } from "../../ui/rows-field.tsx";
import { DescribedFields, type DraftProps } from "./fields.tsx";
import { sizeNamePath } from "./lists.ts";
import { LIMITS, RESOURCES, STORAGE } from "./settings.ts";

export function Capacity(props: DraftProps) {
  return (
    <>
      <details>
        <summary>Limits</summary>
        <div class="fields">
          <DescribedFields {...props} fields={LIMITS} />
        </div>
      </details>
      {props.draft.kind !== "manifest" && (
        <details>
          <summary>Resources, sizes and the warm pool</summary>
          <div class="stack">
            <div class="fields">
              <DescribedFields {...props} fields={RESOURCES} />
            </div>
            <Sizes {...props} />
            <WarmPool {...props} />
          </div>
        </details>
      )}
      {props.draft.kind !== "manifest" && (
        <details>
          <summary>Volumes for pausing runs</summary>
          <div class="fields">
            <DescribedFields {...props} fields={STORAGE} />
          </div>
        </details>
      )}
    </>
  );
}

function Sizes({ draft, onChange }: DraftProps) {
  return (
    <RowsField
      title="Sizes"
      noun="size"
      hint="A job can ask for a size by its name. Its amounts replace both the requests and the limits above."
      rows={draft.sizes}
      onChange={(sizes) => onChange({ ...draft, sizes })}
    >
      {(bind, { name = "" }, index) => {
        const path = `config.${draft.kind}.resourcesBySize.${name.trim()}`;
        return (
          <>
            <TextField name={sizeNamePath(index)} label="Size name" placeholder="large" {...bind("name")} />
            <TextField name={`${path}.cpu`} label="CPU" {...bind("cpu")} />
            <TextField name={`${path}.memory`} label="Memory" {...bind("memory")} />
            <TextField name={path} label="Other resources" placeholder="nvidia.com/gpu=1" {...bind("other")} />
          </>
        );
      }}
    </RowsField>
  );
}

function WarmPool({ draft, onChange }: DraftProps) {
  const sizes = draft.sizes.map(({ name = "" }) => name.trim());
  return (
    <RowsField
      title="Warm pool"
      noun="warm pods"
      hint="Pods that are started ahead, so that a run need not wait for one. Each holds a slot."
      rows={draft.warmPool}
      onChange={(warmPool) => onChange({ ...draft, warmPool })}
    >
      {(bind, { instanceSize = "" }, index) => {
        const path = `config.${draft.kind}.warmPool.${index}`;
        // A size that was renamed stays in the list, so that the field shows what would be sent.
        const choices = [...new Set(["", ...sizes, instanceSize])].map((value) => ({
          value,
          label: value || "Default",
        }));
        return (
          <>
            <TextField name={`${path}.size`} label="How many" {...bind("size")} />
            <TextField name={`${path}.image`} label="Image variant" placeholder="default" {...bind("image")} />
            <SelectField name={`${path}.instanceSize`} label="Size" choices={choices} {...bind("instanceSize")} />
          </>
        );
      }}
    </RowsField>
  );
}
