import { isTransient, type Job, type Run, type Workspace } from "#client";
import { useRef, useState } from "preact/hooks";

import { useLoad, useTexts } from "../../lib/hooks.ts";
import { InputError, parseWholeNumber, unlessMissing } from "../../lib/issues.ts";
import { useRights } from "../../lib/rights.ts";
import { go, href, withQuery } from "../../lib/route.ts";
import { Button } from "../../ui/button.tsx";
import { FormDialog } from "../../ui/dialog.tsx";
import { Await, Notice } from "../../ui/feedback.tsx";
import { CheckField, TextField } from "../../ui/form.tsx";
import { payloadOf } from "../pool/payload.ts";
import { PodFields } from "./pod-fields.tsx";
import { hasLostFiles, livePods } from "./status.tsx";

interface Props {
  workspace: Workspace;
  /** The run to add the job to. Without it, the user names one or starts a new one. */
  run?: Run;
}

export function RunCommand(props: Props) {
  const [isOpen, setOpen] = useState(false);
  if (!useRights().may.dispatch) return null;
  return (
    <>
      <Button kind="primary" icon="play" onClick={() => setOpen(true)}>
        Run a command
      </Button>
      {isOpen && <NewJob {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

const randomSuffix = () => (crypto.getRandomValues(new Uint32Array(1))[0] ?? 0).toString(36);

/** An image whose pod never started is not tried again unasked. */
function latestImage(run: Run): string | undefined {
  return (livePods(run).at(-1) ?? run.pods.findLast(({ readyAt }) => readyAt !== undefined))?.image;
}

function NewJob({ workspace, run, onClose }: Props & { onClose: () => void }) {
  const { identity, may } = useRights();
  const fixedRunId = run?.runId ?? identity.runId;
  const names = useLoad((signal) => workspace.get({ signal }), []);
  const stored = useLoad(async (signal) => (may.readPool ? workspace.getConnection({ signal }) : undefined), []);
  const [texts, bind] = useTexts({ command: "", run: "", image: "", size: "", timeout: "" });
  const [keepPod, setKeepPod] = useState(fixedRunId !== undefined);
  const [isPersistent, setPersistent] = useState(false);
  const config = stored.data?.connection?.config;
  const offersVolume = keepPod && (!run || hasLostFiles(run)) && config && "storage" in payloadOf(config);
  // The same form keeps its ids, so that sending it again after a lost answer cannot start the command twice.
  const suffix = useRef(randomSuffix());
  const unanswered = useRef<string>(undefined);
  const [earlier, setEarlier] = useState<Job>();

  const ids = () => ({
    jobId: `${identity.jobIdPrefix ?? "job-"}${suffix.current}`,
    runId: fixedRunId ?? (texts.run.trim() || `run-${suffix.current}`),
  });
  const linkTo = ({ runId, jobId }: Pick<Job, "runId" | "jobId">) =>
    withQuery(href(workspace.id, "runs", runId), { job: jobId });

  /** An edited form needs new ids, as the old ones would answer for the command that was sent first. */
  const settleEarlier = async () => {
    const job = await workspace.getJob(ids().jobId).catch(unlessMissing);
    [suffix.current, unanswered.current] = [randomSuffix(), undefined];
    setEarlier(job);
    if (job) throw new Error("This command was not sent. Press Run again to run it as well.");
  };
  const send = async (isAttended: () => boolean) => {
    if (!texts.command.trim()) throw new InputError("spec.command", "is required");
    const timeoutSeconds = parseWholeNumber(texts.timeout, "options.timeoutSeconds");
    const form = JSON.stringify([texts, keepPod, isPersistent]);
    if (unanswered.current !== undefined && unanswered.current !== form) await settleEarlier();

    const isNamed = fixedRunId !== undefined || texts.run.trim() !== "";
    const existing = isNamed ? await workspace.getRun(ids().runId).catch(unlessMissing) : undefined;
    const options = {
      image: texts.image.trim() || (existing && latestImage(existing)),
      instanceSize: texts.size.trim(),
      timeoutSeconds,
      // A run that someone has kept is released only on purpose.
      releaseWhenDone: !keepPod && (!existing || hasLostFiles(existing)),
      replaceLostPod: true,
      persistent: (offersVolume && isPersistent) || undefined,
    };
    try {
      await workspace.dispatch({ ...ids(), kind: "exec", spec: { command: ["sh", "-c", texts.command] }, options });
    } catch (error) {
      if (isTransient(error)) unanswered.current = form;
      throw error;
    }
    if (isAttended()) go(linkTo(ids()));
  };

  return (
    <FormDialog title="Run a command" submit="Run" onSubmit={send} link={() => linkTo(ids())} onClose={onClose}>
      <TextField
        name="spec.command"
        label="Command"
        rows={4}
        placeholder="uname -a"
        hint="It is run with `sh -c`."
        {...bind("command")}
      />
      {run && hasLostFiles(run) && (
        <Notice tone="warn">The run's pod is gone. This starts a new one, without its files.</Notice>
      )}
      {fixedRunId === undefined && (
        <>
          <TextField
            name="runId"
            label="Run id"
            optional
            placeholder={`run-${suffix.current}`}
            hint="Jobs of one run share a pod and its files. A run that is already live keeps its pod."
            {...bind("run")}
          />
          <CheckField
            name="options.releaseWhenDone"
            label="Keep the pod for further commands"
            value={keepPod}
            onChange={setKeepPod}
          />
        </>
      )}
      {offersVolume && (
        <CheckField
          name="options.persistent"
          label="Keep its files in a volume, so that it can be paused"
          value={isPersistent}
          onChange={setPersistent}
        />
      )}
      <details>
        <summary>Image, size and time limit</summary>
        <div class="stack">
          <Await loaded={names}>
            {({ pool }) => <PodFields names={pool} image={bind("image")} size={bind("size")} />}
          </Await>
          <TextField name="options.timeoutSeconds" label="Time limit in seconds" optional {...bind("timeout")} />
        </div>
      </details>
      {earlier && (
        <Notice tone="warn" title="The command that you sent first did start, though its answer was lost">
          <a href={linkTo(earlier)} onClick={onClose}>
            Show that job
          </a>
        </Notice>
      )}
    </FormDialog>
  );
}
