import type { FormField } from "#client";

import { CheckField, TextField } from "../../ui/form.tsx";
import { Capacity } from "./capacity.tsx";
import { DescribedFields, type DraftProps } from "./fields.tsx";
import { HARNESS, RECORD_COMMANDS } from "./settings.ts";

interface SetUp {
  isWanted: boolean;
  token: string;
}

interface Props extends DraftProps {
  /** The kind's own fields, with its secrets. */
  fields: FormField[];
  setUp: SetUp;
  onSetUp: (setUp: SetUp) => void;
}

export function EditorFields({ fields, setUp, onSetUp, ...props }: Props) {
  const { draft, onChange } = props;
  const rest = {
    name: `config.${draft.kind}`,
    value: draft.rest,
    onChange: (text: string) => onChange({ ...draft, rest: text }),
  };
  if (draft.kind === "manifest") {
    return (
      <>
        <TextField
          {...rest}
          label="Manifest"
          rows={22}
          hint="How to dispatch, poll and release a job on your scheduler. Each secret that it names gets a field below."
        />
        <DescribedFields {...props} fields={[...fields, RECORD_COMMANDS]} />
        <Capacity {...props} />
      </>
    );
  }
  const firstCredential = fields.findIndex(({ key, secret }) => secret || key === "access");
  return (
    <>
      <div class="fields">
        <DescribedFields {...props} fields={[...fields.slice(0, firstCredential), HARNESS]} />
      </div>
      {draft.kind === "kubernetes" && <SetUpFields setUp={setUp} onSetUp={onSetUp} />}
      <DescribedFields {...props} fields={[...fields.slice(firstCredential), RECORD_COMMANDS]} />
      <Capacity {...props} />
      <details>
        <summary>More settings</summary>
        <TextField
          {...rest}
          label="Further config"
          rows={8}
          placeholder={'{ "nodeSelector": { "pool": "ci" } }'}
          hint="JSON, for the settings that have no field, such as `imageVariants`, `env` and `volumes`."
        />
      </details>
    </>
  );
}

function SetUpFields({ setUp, onSetUp }: Pick<Props, "setUp" | "onSetUp">) {
  return (
    <>
      <CheckField
        name="setUp"
        label="Set up the namespace for me"
        hint="Creates the namespace, a ServiceAccount with the least rights, a quota and a NetworkPolicy, then connects as that account."
        value={setUp.isWanted}
        onChange={(isWanted) => onSetUp({ ...setUp, isWanted })}
      />
      {setUp.isWanted && (
        <TextField
          name="token"
          label="Cluster administrator's token"
          secret
          hint="Used for the preview and the set-up, and never stored."
          value={setUp.token}
          onChange={(token) => onSetUp({ ...setUp, token })}
        />
      )}
    </>
  );
}
