// Looking at runs, and releasing them.

import type { Phase, Query, Run } from "#client";

import { FLAG, parse, required, TEXT, TEXTS, wholeNumber, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { print, table, time } from "../output.ts";
import { noteMore, SEARCH_HELP, SEARCH_OPTIONS, searchQuery } from "../search.ts";

export const runs: Command = {
  summary: "List runs, newest first",
  help: `[OPTIONS]

  --phase PHASE       Queued, Pending, Ready, Paused, Lost, Terminating or Released; may be repeated
  --outcome OUTCOME   failed: a job failed or was lost; done: none did, and one is done
  --reason REASON     a job's failure reason, such as JobFailed or OOMKilled; may be repeated
${SEARCH_HELP}`,

  async run(args) {
    const { values } = parse(args, { ...SEARCH_OPTIONS, phase: TEXTS, outcome: TEXT, reason: TEXTS });
    const page = await workspace().listRuns({
      ...searchQuery(values),
      phase: values.phase as Phase[],
      outcome: values.outcome as Query<"listRuns">["outcome"],
      reason: values.reason?.join(","),
    });
    const row = (run: Run) => [run.runId, run.phase, time(run.createdAt), run.jobs.at(-1)?.state ?? "", why(run)];
    print(values.json, page, table([["RUN", "PHASE", "CREATED", "LAST JOB", "WHY"], ...page.runs.map(row)]));
    noteMore(page, values.json);
    return 0;
  },
};

/** Why the last job failed or waits, or else why an earlier one failed. */
function why({ jobs, outcome }: Run): string {
  const last = jobs.at(-1);
  const failed = jobs.findLast(({ state }) => state === "failed" || state === "lost");
  const earlier = failed ? `job ${failed.jobId}: ${failed.error ?? failed.state}` : outcome && "an earlier job failed";
  return last?.error ?? last?.waiting?.message ?? earlier ?? "";
}

export const logs: Command = {
  summary: "Print a run's log, or its saved tail once the pod is gone",
  help: `RUN [--follow] [--tail LINES] [--image VARIANT] [--container NAME]

With --json, each piece of the log is a line of the form {"text": "..."}.`,

  async run(args) {
    const follow = { ...FLAG, short: "f" } as const;
    const { values, positionals } = parse(args, { follow, tail: TEXT, image: TEXT, container: TEXT }, 1);
    const runId = required(positionals[0], "a run's id");
    const query = { image: values.image, container: values.container, tailLines: wholeNumber(values.tail, "--tail") };
    for await (const text of values.follow ? workspace().followLogs(runId, query) : workspace().getLogs(runId, query)) {
      process.stdout.write(values.json ? `${JSON.stringify({ text })}\n` : text);
    }
    return 0;
  },
};

export const release: Command = {
  summary: "Cancel runs' unfinished jobs, and delete their pods and files",
  help: `RUN...

A run that is unknown or already released is no error.`,

  async run(args) {
    const { values, positionals } = parse(args, {}, Infinity);
    required(positionals[0], "a run's id");
    for (const runId of positionals) await workspace().releaseRun(runId);
    print(values.json, { released: positionals }, positionals.map((runId) => `released ${runId}`).join("\n"));
    return 0;
  },
};
