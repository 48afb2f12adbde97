import { join, posix } from "node:path";

import type { RunHandle } from "#client";

import { parse, required, TEXT, UsageError, type Command } from "../command.ts";
import { workspace } from "../environment.ts";
import { interruption } from "../interrupt.ts";
import { PATIENTLY, resumeIfPaused, withStdin } from "../job.ts";
import { print, write } from "../output.ts";
import { download } from "../transfer/download.ts";
import { inRun, isFolderInRun, isLocalFolder, lastName } from "../transfer/paths.ts";
import { upload } from "../transfer/upload.ts";
import { walk } from "../transfer/walk.ts";

export const cp: Command = {
  summary: "Copy a file or a folder to or from a live run",
  help: `FROM TO [--image VARIANT]

One of the two is RUN:PATH. The other is a local path, or - for standard input or output.
As with cp -R, an existing folder TO gets FROM inside it, and FROM/. copies a folder's contents. No file is ignored.`,

  async run(args) {
    const { values, positionals } = parse(args, { image: TEXT }, 2);
    const [from, to] = [required(positionals[0], "FROM"), required(positionals[1], "TO")];
    const [source, target] = [inRun(from), inRun(to)];
    const remote = source ?? target;
    if (!remote || (source && target)) {
      throw new UsageError(
        "exactly one of FROM and TO must be RUN:PATH; start a local path that holds a colon with ./",
      );
    }
    if (values.json && to === "-") throw new UsageError("--json and the file cannot both go to standard output");
    const handle = workspace().run(remote.runId, { image: values.image, signal: interruption(), ...PATIENTLY });
    await resumeIfPaused(handle);
    await (source ? copyOut(handle, source.path, to) : copyIn(handle, from, remote.path));
    print(values.json, { from, to }, "");
    return 0;
  },
};

async function copyIn(handle: RunHandle, from: string, to: string): Promise<void> {
  if (from === "-") {
    await withStdin(true, () => handle.files.write(to, process.stdin));
    return;
  }
  const tree = walk(from, false);
  // `upload` itself puts a single file inside a folder.
  const goesInside = !tree.isFile && (await isFolderInRun(handle, to));
  await upload(handle, tree, goesInside ? posix.join(to, lastName(from)) : to);
}

async function copyOut(handle: RunHandle, from: string, to: string): Promise<void> {
  if (to === "-") for await (const chunk of handle.files.stream(from)) await write(process.stdout, chunk);
  else await download(handle, from, isLocalFolder(to) ? join(to, lastName(from)) : to);
}
