// Pausing and resuming persistent runs.

import { FLAG, parse, required, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { interruption } from "../interrupt.ts";
import { noteWaiting } from "../job.ts";
import { print, time } from "../output.ts";

export const pause: Command = {
  summary: "Delete a persistent run's pod, and keep its files",
  help: `RUN [--force]

Its processes end, and only its working directory is kept. --force cancels its unfinished jobs.`,

  async run(args) {
    const { values, positionals } = parse(args, { force: FLAG }, 1);
    const runId = required(positionals[0], "a run's id");
    const run = await workspace().run(runId).pause({ force: values.force });
    const until = run.persistent?.pausedUntil;
    // Another caller may have resumed or released it while its pod stopped.
    const state = until ? `its files are kept until ${time(until)}` : `it is now ${run.phase}`;
    print(values.json, run, `paused ${runId}; ${state}`);
    return 0;
  },
};

export const resume: Command = {
  summary: "Give a paused run a new pod, and wait until that answers",
  help: `RUN

run, exec, shell and cp resume a run by themselves. An interrupt ends only the wait.`,

  async run(args) {
    const { values, positionals } = parse(args, {}, 1);
    const runId = required(positionals[0], "a run's id");
    const run = await workspace().run(runId).resume({ signal: interruption(), onWaiting: noteWaiting });
    print(values.json, run, `resumed ${runId}`);
    return 0;
  },
};
