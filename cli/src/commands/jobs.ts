import type { Job, JobState } from "#client";

import { parse, TEXT, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { pairs, print, table, time, word } from "../output.ts";
import { noteMore, SEARCH_HELP, SEARCH_OPTIONS, searchQuery } from "../search.ts";

const LONGEST_COMMAND = 60;

export const jobs: Command = {
  summary: "List jobs, newest first",
  help: `[OPTIONS]

  --state STATE       queued, starting, running, done, failed, cancelled or lost
  --run ID            only this run's
${SEARCH_HELP}

A command is shown if the connection has recordCommands, and your token may do more than read.`,

  async run(args) {
    const { values } = parse(args, { ...SEARCH_OPTIONS, state: TEXT, run: TEXT });
    const query = { ...searchQuery(values), state: values.state as JobState | undefined, runId: values.run };
    const page = await workspace().listJobs(query);
    const heading = ["JOB", "RUN", "STATE", "CREATED", "BY", "LABELS", "COMMAND", "WHY"];
    print(values.json, page, table([heading, ...page.jobs.map(row)]));
    noteMore(page, values.json);
    return 0;
  },
};

function row({ jobId, runId, state, createdAt, edgepool, error, waiting }: Job): string[] {
  const command = edgepool?.command?.map(word).join(" ") ?? "";
  return [
    ...[jobId, runId, state, time(createdAt), edgepool?.createdByName ?? edgepool?.createdBy ?? ""],
    pairs(edgepool?.labels ?? {}),
    command.length > LONGEST_COMMAND ? `${command.slice(0, LONGEST_COMMAND - 3)}...` : command,
    error ?? waiting?.message ?? "",
  ];
}
