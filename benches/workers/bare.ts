// The least that edgepool's design can cost: JavaScript that only passes a request through a Durable Object to the
// harness. A job is committed before its post and again after it. Nothing is authenticated, parsed, sealed or logged.

import type { State } from "edgepool-worker";

interface Env {
  RELAYS: { getByName(name: string): { fetch(request: Request): Promise<Response> } };
}

export class Relay {
  readonly #sql: State["storage"]["sql"];

  constructor({ storage }: State) {
    this.#sql = storage.sql;
    this.#sql.exec("CREATE TABLE IF NOT EXISTS jobs (record TEXT)");
  }

  async fetch(request: Request): Promise<Response> {
    const { method, url } = request;
    const body = method === "POST" ? await request.text() : undefined;
    const commit = () => body && this.#sql.exec("INSERT INTO jobs VALUES (?)", body);
    commit();
    const answer = await fetch(decodeURIComponent(url.slice(url.indexOf("?") + 1)), {
      method,
      body,
      headers: { authorization: request.headers.get("authorization") ?? "" },
    });
    const text = await answer.text();
    commit();
    return new Response(text, { status: answer.status });
  }
}

export default { fetch: (request: Request, env: Env) => env.RELAYS.getByName("one").fetch(request) };
