import { FLAG, parse, type Command } from "../command.ts";
import { checklist, noteNotices } from "../connection/checklist.ts";
import { workspace } from "../environment.ts";
import { print } from "../output.ts";

export const test: Command = {
  summary: "Test the stored connection",
  help: `[--probe]

  --probe  also start a pod from the image, and call its harness

Exits with 1 if the test fails. A line that starts with "skip" names something that it did not try.`,

  async run(args) {
    const { values } = parse(args, { probe: FLAG });
    const result = await workspace().testConnection({ stored: true, probe: values.probe });
    print(values.json, result, checklist(result));
    noteNotices(result.notices);
    return result.ok ? 0 : 1;
  },
};
