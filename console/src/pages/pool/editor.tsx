import { hasReason, type Connection, type FormField, type KubeconfigImport, type Workspace } from "#client";
import { useState } from "preact/hooks";

import { useAction } from "../../lib/action.ts";
import { useLoad } from "../../lib/hooks.ts";
import { InputError } from "../../lib/issues.ts";
import { href } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { Await, Notice } from "../../ui/feedback.tsx";
import { Form, Segments, type Choice } from "../../ui/form.tsx";
import { Card } from "../../ui/layout.tsx";
import { configOf, draftOf, secretFieldsOf, startingPayload, typedSecrets, type Draft } from "./draft.ts";
import { EditorFields } from "./editor-fields.tsx";
import { Findings, type Found } from "./findings.tsx";
import { Kubeconfig } from "./kubeconfig.tsx";
import { patchBetween, payloadOf, type Payload } from "./payload.ts";
import type { Kind } from "./settings.ts";

export interface Saved {
  connection: Connection;
  /** The objects, if it was a set-up. */
  applied?: Found["applied"];
}

interface Props {
  workspace: Workspace;
  current: Connection | null;
  onSaved: (saved: Saved) => void;
  /** Replaces `current`, after a conflict. */
  onReload: () => Promise<unknown>;
  onCancel?: () => void;
}

type Forms = (Choice<Kind> & { fields: FormField[] })[];

export function Editor(props: Props) {
  const forms = useLoad((signal) => describeKinds(props.workspace, signal), []);
  return <Await loaded={forms}>{(data) => <ConnectionForm {...props} forms={data} />}</Await>;
}

async function describeKinds(workspace: Workspace, signal: AbortSignal): Promise<Forms> {
  const { kinds } = await workspace.describeProvider({}, { signal });
  return Promise.all(
    kinds.map(async ({ kind, label }) => {
      const descriptor = await workspace.describeProvider({ kind }, { signal });
      return { value: kind as Kind, label, fields: descriptor.kind === "native" ? descriptor.configFields : [] };
    }),
  );
}

function Conflict({ onReload }: { onReload: () => void }) {
  return (
    <Notice tone="bad" title="Someone else has changed the connection, so nothing was saved">
      <span>Load their version, and make your change to that. This discards what you have typed.</span>
      <div class="row">
        <Button onClick={onReload}>Load the current settings</Button>
      </div>
    </Notice>
  );
}

function ConnectionForm({ workspace, current, forms, onSaved, onReload, onCancel }: Props & { forms: Forms }) {
  const fieldsOf = (kind: Kind) => forms.find((form) => form.value === kind)?.fields ?? [];
  const startOf = (kind: Kind) => draftOf(kind, fieldsOf(kind), startingPayload(kind, current?.config));
  const [kind, setKind] = useState(current?.config.kind ?? "kubernetes");
  const [drafts, setDrafts] = useState<Partial<Record<Kind, Draft>>>({});
  const [setUp, setSetUp] = useState({ isWanted: false, token: "" });
  const [last, setLast] = useState<{ form: string; found: Found }>();

  const draft = drafts[kind] ?? startOf(kind);
  const change = (next: Draft) => setDrafts((old) => ({ ...old, [next.kind]: next }));
  const isSetUp = setUp.isWanted && kind === "kubernetes";
  const isShown = ({ key, secret }: FormField) =>
    !(isSetUp && key === "apiToken") && !(secret && key.startsWith("access") && draft.values.access !== "true");
  const fields = kind === "manifest" ? secretFieldsOf(draft.rest) : fieldsOf(kind).filter(isShown);
  const keys = fields.map(({ key }) => key);
  // A set-up replaces every secret.
  const stored = current?.kind === kind && !isSetUp ? current.secretKeys : [];
  const obsolete = stored.filter((key) => !keys.includes(key));

  // A result is shown only beside the form that it was found for.
  const form = JSON.stringify([draft, setUp]);
  const found = last?.form === form ? last.found : {};
  const show = (found: Found) => setLast({ form, found });
  const request = () => ({ config: configOf(draft, fields), secrets: typedSecrets(draft.secrets, keys) });
  const unchanged = current ? { ifMatch: current.etag } : { ifNoneMatch: "*" };

  const adopt = ({ config }: KubeconfigImport) => {
    const { values } = draftOf(config.kind, fieldsOf(config.kind), payloadOf(config));
    const typed = drafts[config.kind] ?? startOf(config.kind);
    const given = Object.fromEntries(Object.entries(values).filter(([, value]) => value));
    change({ ...typed, values: { ...typed.values, apiServerUrl: "", ...given } });
    setKind(config.kind);
  };
  const test = async () => {
    show({});
    show({ test: await workspace.testConnection({ ...request(), keepSecrets: stored.length > 0 }) });
  };
  const showYaml = async () => show({ yaml: (await workspace.setUp(request())).yaml });
  const save = async () => {
    const { config, secrets } = request();
    // Only a patch can keep some secrets and delete others.
    const deletions = Object.fromEntries(obsolete.map((key) => [key, null]));
    const patch = { config: patchBetween(current?.config, config) as Payload, secrets: { ...secrets, ...deletions } };
    const connection = await (obsolete.length > 0
      ? workspace.patchConnection(patch, unchanged)
      : workspace.connect({ config, secrets, keepSecrets: stored.length > 0 }, unchanged));
    onSaved({ connection });
  };
  const runSetUp = async (dryRun: boolean) => {
    const token = setUp.token.trim();
    if (!token) throw new InputError("token", "is required; or get the YAML, and apply it yourself");
    const { connection, results = [], ok } = await workspace.setUp({ ...request(), token, dryRun }, unchanged);
    if (connection) onSaved({ connection, applied: results });
    else show(dryRun ? { preview: results } : { applied: results });
    const failure = results.find(({ error }) => error)?.error;
    if (!ok && !connection) throw new Error(failure?.message ?? "The set-up did not finish.");
  };

  const primary = !isSetUp
    ? { title: current ? "Save" : "Connect", work: save, subject: "Save the connection" }
    : found.preview
      ? { title: "Set up and connect", work: () => runSetUp(false), subject: "Set up the namespace" }
      : { title: "Preview the set-up", work: () => runSetUp(true) };
  const action = useAction((name) =>
    name === "submit" && primary.subject ? { title: primary.subject, link: href(workspace.id, "pool") } : undefined,
  );
  const cancel = () => {
    action.leave();
    onCancel?.();
  };
  const buttons = (
    <>
      <Button kind="primary" busy={action.busy === "submit"}>
        {primary.title}
      </Button>
      <Button busy={action.busy === "try"} onClick={() => action.run(isSetUp ? showYaml : test, "try")}>
        {isSetUp ? "Get the YAML" : "Test without saving"}
      </Button>
      {onCancel && <Button onClick={cancel}>{action.busy === "submit" ? "Close" : "Cancel"}</Button>}
    </>
  );
  const hasConflict = hasReason(action.error, "precondition_failed");
  const offersImport = !current && kind !== "manifest";
  return (
    <div class={offersImport ? "split aside-first" : "stack"}>
      {offersImport && <Kubeconfig workspace={workspace} onImport={adopt} />}
      <div class="stack">
        <Card title="Connection">
          <Form
            action={hasConflict ? { ...action, error: undefined } : action}
            onSubmit={primary.work}
            buttons={buttons}
          >
            <Segments label="Kind of pool" choices={forms} value={kind} onChange={setKind} />
            <EditorFields
              fields={fields}
              draft={draft}
              stored={stored}
              onChange={change}
              setUp={setUp}
              onSetUp={setSetUp}
            />
            {obsolete.length > 0 && (
              <Notice tone="plain">Saving deletes the secrets that are no longer used: {obsolete.join(", ")}.</Notice>
            )}
            {hasConflict && <Conflict onReload={() => action.run(onReload, "reload")} />}
          </Form>
        </Card>
        <Findings {...found} />
      </div>
    </div>
  );
}
