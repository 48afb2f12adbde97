// The page: runs the visitor's script in a pod of their own, and shows its output as it comes.

import { Edgepool, hasReason, type RunHandle } from "edgepool";

import type { Session } from "./server.mts";

const form = document.querySelector("form") as HTMLFormElement;
const buttons = document.querySelector("fieldset") as HTMLFieldSetElement;
const script = document.querySelector("textarea") as HTMLTextAreaElement;
const status = document.querySelector("output") as HTMLOutputElement;
const output = document.querySelector("pre") as HTMLPreElement;

let run: RunHandle | undefined;

async function openRun(): Promise<RunHandle> {
  const response = await fetch("/session", { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  const { url, workspace, runId, token } = (await response.json()) as Session;
  return new Edgepool({ url, token })
    .workspace(workspace)
    .openRun({ runId, onWaiting: ({ message }) => (status.value = `Waiting: ${message}`) });
}

async function runScript(): Promise<string> {
  run ??= await openRun();
  status.value = "Running";
  output.replaceChildren();
  await run.files.write("script.sh", script.value);
  // A character may be split over two chunks, so each stream has a decoder.
  const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  const { exitCode } = await run.exec(["sh", "script.sh"], {
    jobId: `${run.id}-${crypto.randomUUID()}`,
    timeoutSeconds: 60,
    onData: ({ type, bytes }) => output.append(decoders[type].decode(bytes, { stream: true })),
  });
  return `Exit code ${exitCode}`;
}

async function release(): Promise<string> {
  await run?.release();
  run = undefined;
  return "Released. The next script gets a new pod.";
}

function explain(error: unknown): string {
  if (hasReason(error, "run_ended", "run_lost", "invalid_token")) run = undefined;
  return String(error);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  buttons.disabled = true;
  const action = event.submitter?.id === "release" ? release : runScript;
  void action()
    .catch(explain)
    .then((message) => {
      status.value = message;
      buttons.disabled = false;
    });
});
