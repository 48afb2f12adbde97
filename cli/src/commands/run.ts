import { randomUUID } from "node:crypto";

import { execResult, type Job, type NewJob, type Workspace } from "../../../clients/typescript/src/index.ts";
import { parse, required, UsageError, wholeNumber, workspace, type Command } from "../command.ts";
import { interruption } from "../interrupt.ts";
import { note, print } from "../output.ts";

const TIMED_OUT = 124;
const NO_EXIT_CODE = 125;
const DISPATCH_TIME_MS = 5000;
const PROMPTLY = { timeoutMs: 10_000, retries: 2 };

export const run: Command = {
  summary: "Run a command in a pod, and exit with its code",
  help: `[OPTIONS] -- COMMAND [ARGUMENT...]

  --run ID          the run to join or start; jobs of one run share a pod and its files
  --keep            do not release the run at the end; an interrupt then only stops the job
  --image VARIANT   one of the connection's image variants
  --size NAME       a key of the connection's resourcesBySize
  --env NAME        pass this variable of your environment on; may be repeated
  --cwd DIRECTORY   where the command runs
  --timeout SECONDS stop the job after this long
  --priority NUMBER higher leaves the queue sooner
  --json            print the ended job; its output then goes to standard error

Exits with the job's code, 124 after --timeout, 125 if the job has no code or never ran, and 128 + N after signal N.`,
  errorCode: NO_EXIT_CODE,

  async run(args) {
    if (!args.includes("--")) throw new UsageError("put -- before the command");
    const command = args.slice(args.indexOf("--") + 1);
    required(command[0], "a command");
    const text = { type: "string" } as const;
    const { values } = parse(args.slice(0, args.indexOf("--")), {
      ...{ run: text, image: text, size: text, cwd: text, timeout: text, priority: text },
      keep: { type: "boolean" },
      env: { type: "string", multiple: true },
    });
    const jobId = `cli-${randomUUID()}`;
    const runId = values.run ?? jobId;
    const base = wholeNumber(values.priority, "--priority");
    const job: NewJob = {
      jobId,
      runId,
      kind: "exec",
      spec: { command, cwd: values.cwd, env: Object.fromEntries((values.env ?? []).map(fromEnvironment)) },
      options: {
        image: values.image,
        instanceSize: values.size,
        timeoutSeconds: wholeNumber(values.timeout, "--timeout"),
      },
      priority: base === undefined ? undefined : { base },
    };
    const pool = workspace();
    let ended: Job | undefined;
    try {
      ended = await follow(pool, job, values.json ? process.stderr : process.stdout);
    } finally {
      if (!values.keep) await letGo(runId, pool.releaseRun(runId, PROMPTLY));
      else if (!ended) await letGo(runId, pool.stopJob(jobId, {}, PROMPTLY));
      else note(`kept run ${runId}`);
    }
    print(values.json, ended, "");
    return exitCode(ended);
  },
};

function fromEnvironment(name: string): [string, string] {
  if (name.includes("=")) throw new UsageError("--env takes a name only, as others can read a command's arguments");
  const value = process.env[name];
  if (value === undefined) throw new UsageError(`--env ${name}: that variable is not set`);
  return [name, value];
}

function follow(pool: Workspace, job: NewJob, output: NodeJS.WriteStream): Promise<Job> {
  const [interrupted, stop] = [interruption(), new AbortController()];
  const giveUp = () => {
    if (interrupted.aborted) stop.abort(interrupted.reason);
  };
  let isStored = false;
  // A release that overtook the dispatch would find nothing, and the job would then run with nobody to release it.
  interrupted.addEventListener("abort", () => setTimeout(giveUp, isStored ? 0 : DISPATCH_TIME_MS).unref());
  return pool.runJob(job, {
    signal: stop.signal,
    onOutput: (text) => output.write(text),
    onWaiting: ({ on, message, position }) =>
      note(`waiting on ${on}: ${message}${position ? ` (place ${position})` : ""}`),
    onUpdate() {
      isStored = true;
      giveUp();
    },
  });
}

/** A failure here must not hide how the job went. */
async function letGo(runId: string, request: Promise<unknown>): Promise<void> {
  try {
    await request;
  } catch (error) {
    note(`edgepool: run ${runId} may still be live, until its idle timeout: ${(error as Error).message}`);
  }
}

function exitCode(job: Job): number {
  if (job.state === "done") return 0;
  note(`edgepool: the job is ${job.state}: ${job.error ?? "no cause was given"}`);
  if (job.failure?.reason === "JobTimeout") return TIMED_OUT;
  const code = job.failure?.reason === "JobFailed" ? execResult(job)?.exitCode : undefined;
  return code !== undefined && code > 0 && code < 256 ? code : NO_EXIT_CODE;
}
