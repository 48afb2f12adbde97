// Where output comes from: a job's own, or a container's log.

import type { Job, LogSource, Workspace } from "#client";

import { KEPT_CHARACTERS } from "./limits.ts";

/** A number is a count of bytes that were not kept. */
export type Piece = string | number;

export interface Source {
  fileName: string;
  /** Whether `follow` leaves the start out, as the page could not hold it. */
  skipsStart?: boolean;
  follow: (signal: AbortSignal) => AsyncIterable<Piece>;
  /** All that there is now. */
  download: () => AsyncIterable<Uint8Array | string>;
}

export function jobOutput(workspace: Workspace, { jobId, edgepool }: Job): Source {
  const { size = 0, saved = 0 } = edgepool?.output ?? {};
  const offset = saved > KEPT_CHARACTERS ? size - KEPT_CHARACTERS : 0;
  return {
    fileName: `${jobId}.log`,
    skipsStart: offset > 0,
    async *follow(signal) {
      // A character can span two chunks of one stream, with a chunk of the other between them.
      const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
      for await (const event of workspace.getOutput(jobId, { follow: true, offset, signal })) {
        if ("bytes" in event) yield decoders[event.type].decode(event.bytes, { stream: true });
        else if (event.type === "dropped") yield event.stdout + event.stderr;
      }
      yield decoders.stdout.decode() + decoders.stderr.decode();
    },
    async *download() {
      for await (const event of workspace.getOutput(jobId)) {
        if ("bytes" in event) yield event.bytes;
        else if (event.type === "dropped") yield `\n[${event.stdout + event.stderr} bytes are missing here]\n`;
      }
    },
  };
}

export function podLog(workspace: Workspace, runId: string, source: LogSource): Source {
  return {
    fileName: `${runId}.log`,
    follow: (signal) => workspace.followLogs(runId, { ...source, signal }),
    download: () => workspace.getLogs(runId, source),
  };
}
