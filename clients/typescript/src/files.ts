// A run's files. A relative path starts at the jobs' working directory.

import { concat, partsOf, type Bytes, type Data } from "./bytes.ts";
import { EdgepoolError, hasReason } from "./errors.ts";
import type { RunOptions } from "./run.ts";
import { POD_WAIT_MS, type Call, type CallOptions, type Transport } from "./transport.ts";
import type { FileEntry } from "./types.ts";

export interface WriteOptions extends CallOptions {
  /** Permission bits, such as `0o755`. */
  mode?: number;
  /** Called after each request, with the number of bytes that it carried. */
  onProgress?: (bytes: number) => void;
}

/** Far below Cloudflare's limit of 100 MB for a request, so that a part is cheap to hold and to send again. */
const PART_BYTES = 16 << 20;
/** Keeps a request's JSON below 1 MiB. */
const STAT_BATCH = { paths: 20_000, characters: 300_000 };
const OCTET_STREAM = "application/octet-stream";

export class Files {
  readonly #transport: Transport;
  readonly #runPath: string;
  readonly #defaults: RunOptions;

  constructor(transport: Transport, runPath: string, defaults: RunOptions) {
    this.#transport = transport;
    this.#runPath = runPath;
    this.#defaults = defaults;
  }

  async read(path: string, options?: CallOptions): Promise<Bytes> {
    const chunks = [];
    for await (const chunk of this.stream(path, options)) chunks.push(chunk);
    return concat(chunks);
  }

  async readText(path: string, options?: CallOptions): Promise<string> {
    return new TextDecoder().decode(await this.read(path, options));
  }

  /** Streams a file, from `offset` on. A cut stream throws `NetworkError`. */
  stream(path: string, { offset, ...options }: CallOptions & { offset?: number } = {}): AsyncGenerator<Bytes> {
    const headers = offset ? { range: `bytes=${offset}-` } : undefined;
    return this.#bytes({ method: "GET", path: "/files", query: { path }, headers }, options);
  }

  /** Writes a file of any size, and makes its parent folders. The file is replaced whole or not at all. */
  async write(path: string, data: Data, { mode, onProgress, ...options }: WriteOptions = {}): Promise<FileEntry> {
    const upload = crypto.randomUUID();
    let offset = 0;
    for await (const { bytes, isLast } of partsOf(data, PART_BYTES)) {
      const part = isLast && offset === 0 ? {} : { upload, offset, last: isLast };
      const query = { path, mode: mode?.toString(8), size: bytes.length, ...part };
      const answer = await this.#json<FileEntry>({ method: "PUT", path: "/files", query, bytes }, options);
      onProgress?.(bytes.length);
      if (isLast) return answer;
      offset += bytes.length;
    }
    throw new EdgepoolError("the data has no last part");
  }

  /** Lists a folder, to a `depth` of 1 by default. It throws if the list would not be complete. */
  async list(path = ".", { depth, ...options }: CallOptions & { depth?: number } = {}): Promise<FileEntry[]> {
    const call = { method: "GET", path: "/files/list", query: { path, depth } } as const;
    const { entries, truncated } = await this.#json<{ entries: FileEntry[]; truncated: boolean }>(call, options);
    if (truncated) throw new EdgepoolError(`${path} holds too many entries, or a folder that cannot be read`);
    return entries;
  }

  /** Returns `undefined` if nothing is there. A symlink is not followed. */
  async stat(path: string, options?: CallOptions): Promise<FileEntry | undefined> {
    try {
      return await this.#json<FileEntry>({ method: "GET", path: "/files/stat", query: { path } }, options);
    } catch (error) {
      if (hasReason(error, "path_not_found", "not_a_directory")) return undefined;
      throw error;
    }
  }

  /** Like `stat` on each path, in few requests. */
  async statMany(paths: string[], options?: CallOptions): Promise<(FileEntry | undefined)[]> {
    const found: (FileEntry | undefined)[] = [];
    while (found.length < paths.length) {
      let characters = 0;
      const batch = paths
        .slice(found.length, found.length + STAT_BATCH.paths)
        .filter((path, index) => (characters += path.length) <= STAT_BATCH.characters || index === 0);
      const call = { method: "POST", path: "/files/stat", body: { paths: batch }, repeatable: true } as const;
      const { entries } = await this.#json<{ entries: (FileEntry | null)[] }>(call, options);
      found.push(...batch.map((_, index) => entries[index] ?? undefined));
    }
    return found;
  }

  mkdir(path: string, { mode, ...options }: CallOptions & { mode?: number } = {}): Promise<FileEntry> {
    const query = { path, mode: mode?.toString(8) };
    return this.#json({ method: "POST", path: "/files/mkdir", query, repeatable: true }, options);
  }

  move(path: string, to: string, options?: CallOptions): Promise<FileEntry> {
    return this.#json({ method: "POST", path: "/files/move", query: { path, to } }, options);
  }

  async remove(path: string, { recursive, ...options }: CallOptions & { recursive?: boolean } = {}): Promise<void> {
    await this.#json({ method: "DELETE", path: "/files", query: { path, recursive } }, options);
  }

  /** Streams a folder's contents as tar. The pod made it, so unpack it with care. */
  readArchive(path: string, { gzip, ...options }: CallOptions & { gzip?: boolean } = {}): AsyncGenerator<Bytes> {
    return this.#bytes({ method: "GET", path: "/archive", query: { path, gzip } }, options);
  }

  /** Unpacks a tar, plain or gzipped, into a folder. It is one request, so Cloudflare's size limit applies. */
  async writeArchive(path: string, archive: Uint8Array, options?: CallOptions): Promise<void> {
    await this.#json({ method: "PUT", path: "/archive", query: { path }, bytes: archive as Bytes }, options);
  }

  #json<T>(call: Call, options?: CallOptions): Promise<T> {
    return this.#transport.json(this.#inRun(call), { ...this.#defaults, ...options });
  }

  #bytes(call: Call, options: CallOptions): AsyncGenerator<Bytes> {
    return this.#transport.bytes(this.#inRun(call), OCTET_STREAM, { ...this.#defaults, ...options });
  }

  #inRun(call: Call): Call {
    const query = { ...call.query, image: this.#defaults.image };
    return { ...call, path: this.#runPath + call.path, query, heldMs: POD_WAIT_MS };
  }
}
