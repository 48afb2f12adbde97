// The least that edgepool's design can cost: JavaScript that only passes a request through a Durable Object to the
// harness. A job is committed before its post. Nothing is authenticated, parsed, sealed or logged.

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
    if (body) this.#sql.exec("INSERT INTO jobs VALUES (?)", body);
    const answer = await fetch(decodeURIComponent(url.slice(url.indexOf("?") + 1)), {
      method,
      body,
      headers: { authorization: request.headers.get("authorization") ?? "" },
    });
    return new Response(await answer.text(), { status: answer.status });
  }
}

export default { fetch: (request: Request, env: Env) => env.RELAYS.getByName("one").fetch(request) };
