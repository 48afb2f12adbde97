// A real Prometheus, configured from the files in deploy/.

import assert from "node:assert/strict";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { parseDocument } from "yaml";

import { ROOT, temporaryFolder, type Cleanup } from "../../scripts/lib/dev/process.ts";
import { startServer } from "../../scripts/lib/dev/server.ts";

export type Prometheus = Awaited<ReturnType<typeof startPrometheus>>;

interface Rule {
  name: string;
  query: string;
  health: string;
}

/** It scrapes the workspace `main`. Only the target and the intervals differ from the example. */
export async function startPrometheus(cleanup: Cleanup, workerUrl: string, token: string) {
  const folder = await temporaryFolder(cleanup);
  const config = parseDocument(await readFile(join(ROOT, "deploy/prometheus.yml"), "utf8"));
  config.set("global", { scrape_interval: "1s", evaluation_interval: "1s" });
  config.setIn(["scrape_configs", 0, "scheme"], "http");
  config.setIn(["scrape_configs", 0, "static_configs", 0, "targets"], [new URL(workerUrl).host]);
  await writeFile(join(folder, "prometheus.yml"), config.toString());
  await writeFile(join(folder, "edgepool-main.token"), `${token}\n`);
  await copyFile(join(ROOT, "deploy/alerts.yml"), join(folder, "alerts.yml"));

  const options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
  const ready = /^(?=[^]*ready to receive)[^]*"Listening on".* address=(\S+)/;
  const { address } = await startServer(cleanup, ["prometheus", ...options], ready, { cwd: folder });

  async function get<T>(path: string): Promise<T> {
    const response = await fetch(`http://${address}/api/v1/${path}`);
    const text = await response.text();
    assert.ok(response.ok, text);
    return (JSON.parse(text) as { data: T }).data;
  }
  return {
    /** The value of each series in the answer. */
    async query(promql: string): Promise<number[]> {
      type Vector = { result: { value: [number, string] }[] };
      const { result } = await get<Vector>(`query?query=${encodeURIComponent(promql)}`);
      return result.map(({ value }) => Number(value[1]));
    },

    async rules(): Promise<Rule[]> {
      return (await get<{ groups: { rules: Rule[] }[] }>("rules")).groups.flatMap(({ rules }) => rules);
    },
  };
}
