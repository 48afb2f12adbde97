import {
  hasReason,
  type Connection,
  type FormField,
  type KubeconfigImport,
  type TestResult,
  type Workspace,
} from "#client";
import { useState } from "preact/hooks";

import { useAction, useLoad } from "../../lib/hooks.ts";
import { InputError } from "../../lib/issues.ts";
import { Button, Snippet } from "../../ui/button.tsx";
import { Await, Notice } from "../../ui/feedback.tsx";
import { CheckField, Form, Segments, TextField, type Choice } from "../../ui/form.tsx";
import { Card } from "../../ui/layout.tsx";
import { Checklist } from "./checklist.tsx";
import {
  configOf,
  draftOf,
  payloadOf,
  RECORD_COMMANDS,
  secretFieldsOf,
  startingPayload,
  typedSecrets,
  type Draft,
  type Kind,
} from "./draft.ts";
import { DescribedFields } from "./fields.tsx";
import { Kubeconfig } from "./kubeconfig.tsx";

interface Props {
  workspace: Workspace;
  current: Connection | null;
  onSaved: (connection: Connection) => void;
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
      const fields = descriptor.kind === "native" ? descriptor.configFields : [];
      return { value: kind as Kind, label, fields: [...fields, RECORD_COMMANDS] };
    }),
  );
}

/** Scrolls a result into view, as the form above it may fill the screen. */
function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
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
  const [wantsSetUp, setWantsSetUp] = useState(false);
  const [adminToken, setAdminToken] = useState("");
  const [outcome, setOutcome] = useState<{ test?: TestResult; yaml?: string }>({});
  const action = useAction();

  const draft = drafts[kind] ?? startOf(kind);
  const change = (next: Draft) => setDrafts({ ...drafts, [next.kind]: next });
  const isManifest = kind === "manifest";
  const isSetUp = wantsSetUp && kind === "kubernetes";
  const stored = current?.kind === kind ? current.secretKeys : [];
  const isShown = ({ key, secret }: FormField) =>
    !(isSetUp && key === "apiToken") && !(secret && key.startsWith("access") && draft.values.access !== "true");
  const fields = [...(isManifest ? secretFieldsOf(draft.rest) : []), ...fieldsOf(kind).filter(isShown)];
  const request = () => {
    setOutcome({});
    return {
      config: configOf(draft, fields),
      secrets: typedSecrets(
        draft.secrets,
        fields.map(({ key }) => key),
      ),
    };
  };

  const adopt = ({ config }: KubeconfigImport) => {
    const found = draftOf(config.kind, fieldsOf(config.kind), payloadOf(config));
    const typed = drafts[found.kind] ?? startOf(found.kind);
    change({ ...typed, values: { ...typed.values, apiServerUrl: "", ...found.values } });
    setKind(found.kind);
  };
  const test = async () => setOutcome({ test: await workspace.testConnection(request()) });
  const unchanged = current ? { ifMatch: current.etag } : { ifNoneMatch: "*" };
  const save = async () =>
    onSaved(await workspace.connect({ ...request(), keepSecrets: stored.length > 0 }, unchanged));
  const showYaml = async () => setOutcome({ yaml: (await workspace.setUp(request())).yaml });
  const setUp = async () => {
    if (!adminToken.trim()) throw new InputError("token", "is required; or get the YAML, and apply it yourself");
    const report = await workspace.setUp({ ...request(), token: adminToken.trim() }, unchanged);
    if (report.connection) onSaved(report.connection);
    else throw new Error(report.results?.find(({ error }) => error)?.error?.message ?? "The set-up did not finish.");
  };

  const hasConflict = hasReason(action.error, "precondition_failed");
  const buttons = (
    <>
      <Button kind="primary" busy={action.busy === "submit"}>
        {isSetUp ? "Set up and connect" : current ? "Save" : "Connect"}
      </Button>
      {isSetUp && (
        <Button busy={action.busy === "yaml"} onClick={() => action.run(showYaml, "yaml")}>
          Get the YAML
        </Button>
      )}
      {/* A test of unsaved settings cannot use stored secrets. Saving tests them. */}
      {!isSetUp && stored.length === 0 && (
        <Button busy={action.busy === "test"} onClick={() => action.run(test, "test")}>
          Test without saving
        </Button>
      )}
      {onCancel && <Button onClick={onCancel}>Cancel</Button>}
    </>
  );
  // The fields before the first credential field are shown above the set-up checkbox, and the rest below it.
  const settings = fields.slice(
    0,
    Math.max(
      0,
      fields.findIndex(({ key, secret }) => secret || key === "access"),
    ),
  );
  const described = { draft, stored, onChange: change };
  const rest = {
    name: `config.${kind}`,
    value: draft.rest,
    onChange: (text: string) => change({ ...draft, rest: text }),
  };
  return (
    <div class={current || isManifest ? "stack" : "split aside-first"}>
      {!current && !isManifest && <Kubeconfig workspace={workspace} onImport={adopt} />}
      <div class="stack">
        <Card title="Connection">
          <Form
            action={hasConflict ? { ...action, error: undefined } : action}
            onSubmit={isSetUp ? setUp : save}
            buttons={buttons}
          >
            <Segments label="Kind of pool" choices={forms} value={kind} onChange={setKind} />
            {isManifest && (
              <TextField
                {...rest}
                label="Manifest"
                rows={22}
                hint="How to dispatch, poll and release a job on your scheduler. Each secret that it names gets a field below."
              />
            )}
            <div class="fields">
              <DescribedFields {...described} fields={settings} />
            </div>
            {kind === "kubernetes" && (
              <CheckField
                name="setUp"
                label="Set up the namespace for me"
                hint="Creates the namespace, a ServiceAccount with the least rights and a NetworkPolicy, then connects as that account."
                value={wantsSetUp}
                onChange={setWantsSetUp}
              />
            )}
            {isSetUp && (
              <TextField
                name="token"
                label="Cluster administrator's token"
                secret
                hint="Used for this one call, and never stored."
                value={adminToken}
                onChange={setAdminToken}
              />
            )}
            <DescribedFields {...described} fields={fields.slice(settings.length)} />
            {!isManifest && (
              <details>
                <summary>More settings</summary>
                <TextField
                  {...rest}
                  label="Further config"
                  rows={8}
                  placeholder={'{ "maxRuns": 20, "warmPool": [{ "size": 2 }] }'}
                  hint="JSON, for limits, sizes, warm pods and the pod's shape. `harnessImage` lets the image be one without a harness."
                />
              </details>
            )}
            {hasConflict && <Conflict onReload={() => action.run(onReload, "reload")} />}
          </Form>
          {outcome.yaml && (
            <div ref={reveal}>
              <Notice tone="plain" title="Apply this with kubectl, then connect with the token that it creates">
                <Snippet label="The YAML" text={outcome.yaml} />
              </Notice>
            </div>
          )}
        </Card>
        {outcome.test && (
          <div ref={reveal}>
            <Card title="Test" flush>
              <Checklist result={outcome.test} />
            </Card>
          </div>
        )}
      </div>
    </div>
  );
}
