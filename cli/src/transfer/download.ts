// Copies a file or a folder out of a run. The pod is untrusted, so nothing is written outside the target.

import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname, join, posix, win32 } from "node:path";
import { pipeline } from "node:stream/promises";

import { extract, type ReadEntry } from "tar";

import { hasReason, NetworkError, type RunHandle } from "#client";

import { fileError } from "../files.ts";
import { note, size } from "../output.ts";
import { isLocalFolder, lastName } from "./paths.ts";
import { Progress } from "./progress.ts";

/** A download that is cut starts again, as the file may have changed meanwhile. */
const ATTEMPTS = 3;

/** Copies a folder's contents into the folder `to`. A file becomes `to`, or goes inside it if that is a folder. */
export async function download(handle: RunHandle, from: string, to: string): Promise<void> {
  const entry = await handle.files.stat(from);
  if (!entry) throw new Error(`${from} does not exist in the run`);
  const progress = new Progress("downloading", entry.type === "file" ? entry.size : undefined);
  async function* counted(chunks: AsyncIterable<Uint8Array>) {
    for await (const chunk of chunks) {
      progress.add(chunk.length);
      yield chunk;
    }
  }
  // gzip has a checksum and an end, so a cut archive cannot pass for a whole one.
  const asFolder = () =>
    unpack(handle.files.readArchive(from, { gzip: true }), to, progress).catch(async (error: unknown) => {
      // tar takes an archive without entries for a damaged one.
      const mayBeEmpty = (error as NodeJS.ErrnoException).code === "TAR_BAD_ARCHIVE";
      if (!mayBeEmpty || (await handle.files.list(from)).length > 0) throw error;
    });
  const asFile = () => {
    const target = /[\\/]$/.test(to) || isLocalFolder(to) ? join(to, lastName(from)) : to;
    return saveFile(counted(handle.files.stream(from)), target, entry.type === "file" ? entry.mode & 0o777 : 0o666);
  };
  // A symlink may lead to either.
  const orFolder = (error: unknown) => {
    if (entry.type === "symlink" && hasReason(error, "not_a_file")) return asFolder();
    throw error;
  };
  for (let attempt = 1; ; attempt++) {
    progress.bytes = 0;
    try {
      await (entry.type === "directory" ? asFolder() : asFile().catch(orFolder)).finally(() => progress.clear());
      note(`downloaded ${from}, ${size(progress.bytes)}`);
      return;
    } catch (error) {
      if (!(error instanceof NetworkError) || attempt === ATTEMPTS) throw fileError(`cannot write ${to}`, error);
    }
  }
}

/** The file is whole or absent. */
async function saveFile(chunks: AsyncIterable<Uint8Array>, target: string, mode: number): Promise<void> {
  const path = await realpath(target).catch(() => target);
  const existing = await stat(path).catch(() => undefined);
  // Such as /dev/null, which must not be replaced.
  if (existing?.isCharacterDevice() || existing?.isFIFO()) return pipeline(chunks, createWriteStream(path));
  await mkdir(dirname(path), { recursive: true });
  const partial = join(dirname(path), `.edgepool-${randomUUID()}`);
  try {
    await pipeline(chunks, createWriteStream(partial, { flags: "wx", mode, highWaterMark: 4 << 20 }));
    await rename(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}

/** Leaves out, with a note, links that lead out of the folder, and devices. Any other bad entry is an error. */
async function unpack(archive: AsyncIterable<Uint8Array>, folder: string, progress: Progress): Promise<void> {
  await mkdir(folder, { recursive: true });
  const faults: string[] = [];
  await extract({
    input: archive,
    cwd: folder,
    unlink: true,
    preserveOwner: false,
    // A file of zeros would exceed the default limit.
    maxDecompressionRatio: Infinity,
    filter(path, entry) {
      const { type, size, linkpath = "" } = entry;
      progress.add(size);
      // On every system, tar takes the start of `c:b` or `\b` for a Windows root, and would write `b`.
      if (!posix.isAbsolute(path)) entry.path = `./${path}`;
      // tar would make such a link relative, and so point it at something else.
      const isAbsolute = type === "SymbolicLink" && win32.parse(linkpath).root !== "";
      if (isAbsolute) note(`edgepool: left out ${path}: it links to ${linkpath}, outside the folder`);
      return !isAbsolute;
    },
    onwarn(code, message, data) {
      const entry = data.entry as ReadEntry | undefined;
      const name = entry?.path.replace(/^\.\//, "") ?? "the archive";
      if (entry?.type === "SymbolicLink") {
        note(`edgepool: left out ${name}: its target ${entry.linkpath} is outside the folder, or behind another link`);
      } else if (code === "TAR_ENTRY_UNSUPPORTED") note(`edgepool: left out ${name}: ${message}`);
      else faults.push(`${name}: ${message}`);
    },
  });
  if (faults[0]) throw new Error(`cannot unpack ${faults[0]}${faults[1] ? `, and ${faults.length - 1} more` : ""}`);
}
