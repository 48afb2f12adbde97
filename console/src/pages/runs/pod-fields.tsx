import type { ConfigDocument, Schemas } from "#client";

import { SelectField, TextField, type Bound } from "../../ui/form.tsx";
import { payloadOf } from "../pool/payload.ts";

interface Props {
  /** Absent for a token that may not read it. */
  config?: ConfigDocument;
  image: Bound;
  size: Bound;
}

/** The image and the size of a job's pod. They are lists wherever the pool's names are known. */
export function PodFields({ config, image, size }: Props) {
  if (!config || config.kind === "manifest") {
    return (
      <>
        <TextField
          name="options.image"
          label="Image variant"
          optional
          hint="By default, the run's latest."
          {...image}
        />
        <TextField
          name="options.instanceSize"
          label="Size"
          optional
          hint="The pool's sizes cannot be listed here. A name that it does not know gets the default size."
          {...size}
        />
      </>
    );
  }
  const pool = payloadOf(config) as Schemas["KubernetesPayload"];
  const images = { default: pool.image, ui: pool.imageUi, deploy: pool.imageDeploy, ...pool.imageVariants };
  const imageChoices = Object.entries(images).flatMap(([name, reference]) =>
    reference ? [{ value: name, label: `${name} (${reference})` }] : [],
  );
  const sizeChoices = Object.entries(pool.resourcesBySize ?? {}).map(([name, amounts]) => ({
    value: name,
    label: `${name} (${Object.entries(amounts)
      .map((amount) => amount.join(" "))
      .join(", ")})`,
  }));
  return (
    <>
      <SelectField
        name="options.image"
        label="Image variant"
        hint="A run has a pod for each image, and they share no files."
        choices={[{ value: "", label: "The run's latest, or else the default" }, ...imageChoices]}
        {...image}
      />
      <SelectField
        name="options.instanceSize"
        label="Size"
        hint="A pod keeps the size of its first job."
        choices={[{ value: "", label: "Default" }, ...sizeChoices]}
        {...size}
      />
    </>
  );
}
