import type { Answer } from "#client";

import { SelectField, TextField, type Bound } from "../../ui/form.tsx";

interface Props {
  /** Absent for a manifest pool, which takes any name. */
  names: Answer<"getWorkspace">["pool"];
  image: Bound;
  size: Bound;
}

const choicesOf = (names: string[]) => names.map((name) => ({ value: name, label: name }));

/** The image and the size of a job's pod. */
export function PodFields({ names, image, size }: Props) {
  const imageField = { name: "options.image", label: "Image variant", ...image };
  const sizeField = { name: "options.instanceSize", label: "Size", ...size };
  if (!names) {
    return (
      <>
        <TextField {...imageField} optional />
        <TextField {...sizeField} optional />
      </>
    );
  }
  return (
    <>
      <SelectField
        {...imageField}
        hint="A run has a pod for each image, and they share no files."
        choices={[{ value: "", label: "The run's latest, or else the default" }, ...choicesOf(names.images)]}
      />
      <SelectField
        {...sizeField}
        hint="A pod keeps the size of its first job."
        choices={[{ value: "", label: "Default" }, ...choicesOf(names.sizes)]}
      />
    </>
  );
}
