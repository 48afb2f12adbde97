import type { KubeconfigImport, Workspace } from "#client";
import { useState } from "preact/hooks";

import { useAction } from "../../lib/action.ts";
import { issuesOf } from "../../lib/issues.ts";
import { Button } from "../../ui/button.tsx";
import { Notice, Prose } from "../../ui/feedback.tsx";
import { Form, SelectField, TextField } from "../../ui/form.tsx";
import { Card } from "../../ui/layout.tsx";

const CERTIFICATE_PROBLEMS = ["private_ca", "insecure_tls"];

export function Kubeconfig({
  workspace,
  onImport,
}: {
  workspace: Workspace;
  onImport: (found: KubeconfigImport) => void;
}) {
  const [kubeconfig, setKubeconfig] = useState("");
  const [found, setFound] = useState<KubeconfigImport>();
  const [contexts, setContexts] = useState<string[]>([]);
  const action = useAction();

  const read = async (context?: string) => {
    try {
      const answer = await workspace.importKubeconfig({ kubeconfig, context });
      setFound(answer);
      setContexts(answer.contexts);
      onImport(answer);
    } catch (error) {
      if (context !== undefined || !issuesOf(error).some(({ path }) => path === "context")) throw error;
      setContexts(await contextsIn(kubeconfig));
    }
  };
  const paste = (text: string) => {
    setKubeconfig(text);
    setFound(undefined);
    setContexts([]);
  };
  const choices = contexts.map((name) => ({ value: name, label: name }));
  return (
    <Card title="Start from a kubeconfig">
      <Form
        action={action}
        onSubmit={() => read(found?.context)}
        buttons={<Button busy={!!action.busy}>Fill in the form</Button>}
      >
        <TextField
          name="kubeconfig"
          label="Kubeconfig"
          rows={5}
          hint="Paste what `kubectl config view --minify` prints. The file is not stored, and no credential is taken from it."
          value={kubeconfig}
          onChange={paste}
        />
        {contexts.length > (found ? 1 : 0) && (
          <SelectField
            name="context"
            label="Context"
            hint={found ? undefined : "The file has no current context."}
            choices={found ? choices : [{ value: "", label: "Choose one" }, ...choices]}
            value={found?.context ?? ""}
            onChange={(name) => action.run(() => read(name || undefined))}
          />
        )}
      </Form>
      {found && <Advice found={found} />}
    </Card>
  );
}

/** The API's errors quote nothing of the file, so it does not name the contexts that it asks to choose from. */
async function contextsIn(kubeconfig: string): Promise<string[]> {
  const { parse } = await import("yaml");
  const options = { schema: "failsafe", uniqueKeys: false, merge: true, logLevel: "error" } as const;
  const { contexts } = parse(kubeconfig, options) as { contexts: ({ name?: string } | null)[] };
  return contexts.flatMap((context) => context?.name ?? []);
}

function Advice({ found: { context, problems, notices } }: { found: KubeconfigImport }) {
  // Problems often share a remedy. Show each remedy once.
  const remedies = [...new Set(problems.map(({ remedy }) => remedy))];
  return (
    <div class="stack tight">
      {problems.length === 0 && (
        <Notice tone="good">The form now holds context {context}. Add the image and the credentials.</Notice>
      )}
      {remedies.map((remedy) => (
        <Notice
          tone="warn"
          title={
            <Prose
              text={problems
                .filter((problem) => problem.remedy === remedy)
                .map(({ message }) => message)
                .join(" ")}
            />
          }
        >
          <Prose text={remedy} />
        </Notice>
      ))}
      {problems.some(({ code }) => CERTIFICATE_PROBLEMS.includes(code)) && <Routes />}
      {notices.map(({ message }) => (
        <Notice tone="plain">
          <Prose text={message} />
        </Notice>
      ))}
    </div>
  );
}

function Routes() {
  return (
    <Notice tone="plain" title="Routes that work with a private CA">
      <ul class="stack tight">
        <li>
          <strong>A Cloudflare Tunnel.</strong> It runs in the cluster and holds the CA. Give its host name as the URL,
          and an Access service token.
        </li>
        <li>
          <strong>A Workers VPC binding.</strong> Name it in the form, and allow it for this workspace in{" "}
          <code>CLUSTER_BINDINGS</code>.
        </li>
        <li>
          <strong>A publicly trusted endpoint,</strong> such as GKE's DNS endpoint or Rancher.
        </li>
      </ul>
    </Notice>
  );
}
