import type { Workspace } from "#client";
import { useState } from "preact/hooks";

import { InputError } from "../../lib/issues.ts";
import { go } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { FormDialog } from "../../ui/dialog.tsx";
import { CheckField, TextField } from "../../ui/form.tsx";

interface Props {
  workspace: Workspace;
  /** The run to add the job to. Without it, the user starts a new one. */
  runId?: string;
}

export function RunCommand(props: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button kind="primary" icon="play" onClick={() => setOpen(true)}>
        Run a command
      </Button>
      {isOpen && <NewJob {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function NewJob({ workspace, runId, onClose }: Props & { onClose: () => void }) {
  // Chosen once, so that submitting again after a lost answer cannot start the command twice.
  const [suffix] = useState(() => (crypto.getRandomValues(new Uint32Array(1))[0] ?? 0).toString(36));
  const [text, setText] = useState({ command: "", run: "", image: "", size: "", timeout: "" });
  const [keepPod, setKeepPod] = useState(runId !== undefined);
  const bind = (key: keyof typeof text) => ({
    value: text[key],
    onChange: (value: string) => setText({ ...text, [key]: value }),
  });

  const send = async () => {
    if (!text.command.trim()) throw new InputError("spec.command", "is required");
    if (!/^\d*$/.test(text.timeout.trim())) throw new InputError("options.timeoutSeconds", "must be a whole number");
    const job = await workspace.dispatch({
      jobId: `job-${suffix}`,
      runId: runId ?? (text.run.trim() || `run-${suffix}`),
      kind: "exec",
      spec: { command: ["sh", "-c", text.command] },
      options: {
        image: text.image.trim(),
        instanceSize: text.size.trim(),
        timeoutSeconds: text.timeout.trim() ? Number(text.timeout) : undefined,
        releaseWhenDone: !keepPod,
        replaceLostPod: true,
      },
    });
    go(workspace.id, "runs", job.runId);
  };
  return (
    <FormDialog title="Run a command" submit="Run" onSubmit={send} onClose={onClose}>
      <TextField
        name="spec.command"
        label="Command"
        rows={4}
        placeholder="uname -a"
        hint="The reference harness runs it with `sh -c`."
        {...bind("command")}
      />
      {runId === undefined && (
        <TextField
          name="runId"
          label="Run id"
          optional
          placeholder={`run-${suffix}`}
          hint="Jobs of one run share a pod and its files."
          {...bind("run")}
        />
      )}
      <CheckField
        name="options.releaseWhenDone"
        label="Keep the pod for further commands"
        value={keepPod}
        onChange={setKeepPod}
      />
      <details>
        <summary>Image, size and time limit</summary>
        <div class="stack">
          <TextField name="options.image" label="Image variant" optional placeholder="default" {...bind("image")} />
          <TextField
            name="options.instanceSize"
            label="Size"
            optional
            hint="A key of the pool's `resourcesBySize`."
            {...bind("size")}
          />
          <TextField name="options.timeoutSeconds" label="Time limit in seconds" optional {...bind("timeout")} />
        </div>
      </details>
    </FormDialog>
  );
}
