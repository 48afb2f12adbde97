// The built Worker, unchanged, inside counters of what Cloudflare bills. GET /meter reads them.

import Entrypoint, { Workspace as Inner, type State } from "edgepool-worker";

export { Directory } from "edgepool-worker";

const counts = { requests: 0, alarms: 0, fetches: 0, rowsRead: 0, rowsWritten: 0 };
export type Readings = typeof counts & { wasmBytes: number };

const realFetch = globalThis.fetch;
globalThis.fetch = (...args) => {
  counts.fetches++;
  return realFetch(...args);
};

export class Workspace {
  readonly #inner: Inner;

  constructor(state: State, env: object) {
    const { storage } = state;
    const [exec, setAlarm] = [storage.sql.exec.bind(storage.sql), storage.setAlarm.bind(storage)];
    storage.sql.exec = (...args) => {
      const cursor = exec(...args);
      // By then the Worker has read the cursor to its end.
      queueMicrotask(() => {
        counts.rowsRead += cursor.rowsRead;
        counts.rowsWritten += cursor.rowsWritten;
      });
      return cursor;
    };
    storage.setAlarm = (at) => {
      counts.rowsWritten++;
      return setAlarm(at);
    };
    this.#inner = new Inner(state, env);
  }

  fetch(request: Request): Promise<Response> {
    counts.requests++;
    return this.#inner.fetch(request);
  }

  alarm(): Promise<void> {
    counts.alarms++;
    return this.#inner.alarm();
  }
}

export default class extends Entrypoint {
  override async fetch(request: Request): Promise<Response> {
    if (!request.url.endsWith("/meter")) return super.fetch(request);
    return Response.json({ ...counts, wasmBytes: this.__wasm.memory.buffer.byteLength } satisfies Readings);
  }
}
