// The tests run in turn, and each builds on the jobs of the one before.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { before, test } from "node:test";
import { isDeepStrictEqual } from "node:util";

import type { Workspace } from "#client";

import { until } from "../../benches/lib/measure.ts";
import { kubectl, type Namespace } from "../../scripts/lib/dev/cluster.ts";
import type { Cleanup } from "../../scripts/lib/dev/process.ts";
import { listen } from "../../scripts/lib/dev/server.ts";
import { deploy, sh, type Deployment } from "./deployment.ts";
import { startPrometheus, type Prometheus } from "./prometheus.ts";

const AWKWARD_NAME = String.raw`team "a" \new`;
const POD_SECONDS = `edgepool_pod_seconds_total{name=${JSON.stringify(AWKWARD_NAME)}}`;
const COUNTS = {
  'sum(edgepool_jobs_ended_total{state="done"})': [2],
  'sum(edgepool_jobs_ended_total{state="failed"})': [1],
  'sum(edgepool_jobs_ended_total{state="lost"})': [0],
  edgepool_warm_hits_total: [1],
  'edgepool_start_duration_seconds_count{start="warm"}': [1],
  'edgepool_start_duration_seconds_count{start="cold"}': [1],
  'edgepool_start_duration_seconds_bucket{start="cold", le="+Inf"}': [1],
  edgepool_job_duration_seconds_count: [3],
  // One job sleeps for longer than the bound of a bucket.
  "histogram_quantile(1, edgepool_job_duration_seconds_bucket) > bool 1": [1],
  [`${POD_SECONDS} > bool 1`]: [1],
};

export function metricsTests(cleanup: Cleanup, namespace: Namespace): void {
  let deployment: Deployment;
  let admin: Workspace;
  let prometheus: Prometheus;
  let readToken: string;

  /** Waits for a scrape that gives these answers. */
  async function expectAnswers(expected: Record<string, number[]>): Promise<void> {
    const actual: typeof expected = {};
    const isReached = async () => {
      for (const query of Object.keys(expected)) actual[query] = await prometheus.query(query);
      return isDeepStrictEqual(actual, expected);
    };
    // The assertion shows the difference, which says more than the timeout.
    await until("the answers", isReached, 60_000).catch(() => undefined);
    assert.deepEqual(actual, expected);
  }

  before(async () => {
    // A cluster token that expires, a lasting token and a webhook each bring a metric of their own.
    const token = (await kubectl([`--namespace=${namespace.name}`, "create", "token", "edgepool"])).trim();
    deployment = await deploy(cleanup, { ...namespace, token });
    admin = await deployment.create("main", { maxRuns: 3, warmPool: [{ size: 1 }] });
    readToken = (await admin.createToken({ name: "prometheus", scopes: ["read"], ttlSeconds: 30 * 86_400 })).token;
    await admin.createWebhook({ url: await listen(cleanup, (_, response) => response.end()) });
    prometheus = await startPrometheus(cleanup, deployment.runtime.url, readToken);
  });

  test("PromQL counts warm and cold starts, ends, and the time of a token with an awkward name", async () => {
    const { token } = await admin.createToken({ name: AWKWARD_NAME, scopes: ["dispatch"] });
    const team = deployment.open("main", token);
    await expectAnswers({ 'up{workspace="main"}': [1], edgepool_warm_pods_ready: [1], edgepool_warm_pods_wanted: [1] });
    await team.runJob(sh("warm", "slow", "sleep 1.2"));
    await team.runJob(sh("warm", "broken", "exit 3"));
    await admin.patchConnection({ config: { kubernetes: { warmPool: null } } });
    await team.runJob(sh("cold", "quick", "true"));
    await expectAnswers({ ...COUNTS, edgepool_slots_used: [2], edgepool_slots_max: [3], edgepool_connected: [1] });
  });

  test("a run that waits on a drain is counted as such", async () => {
    await admin.drain();
    await admin.putRun("queued", {});
    await expectAnswers({
      edgepool_draining: [1],
      'edgepool_queue_depth{on="drain"}': [1],
      'edgepool_queue_depth{on="slot"}': [0],
      'edgepool_queue_oldest_age_seconds{on="drain"} > bool 0': [1],
    });
  });

  test("promtool accepts the text without a remark", async () => {
    const headers = { authorization: `Bearer ${readToken}` };
    const input = await (await fetch(`${deployment.runtime.url}/workspaces/main/metrics`, { headers })).text();
    assert.match(input, /^edgepool_pod_seconds_total\{/m);
    const { status, stdout, stderr } = spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" });
    assert.deepEqual([status, stdout + stderr], [0, ""]);
  });

  test("each rule evaluates, selects series that exist, and has a test", async () => {
    await until("the rules to be evaluated", async () => (await prometheus.rules()).every((it) => it.health === "ok"));
    const [rules, tests] = [await prometheus.rules(), await readFile(join(import.meta.dirname, "alerts.test.yml"))];
    assert.notEqual(rules.length, 0);
    for (const { name, query } of rules) {
      for (const selector of query.match(/\b(edgepool_\w+|up)\b(\{.*?\})?/g) ?? assert.fail(query)) {
        assert.notDeepEqual(await prometheus.query(selector), [], `${name} reads ${selector}`);
      }
      assert.ok(tests.includes(`alertname="${name}"`), `${name} has no test`);
    }
    await expectAnswers({
      'count(ALERTS{alertstate="firing"})': [1],
      'ALERTS{alertstate="firing", alertname="EdgepoolClusterTokenExpiring", workspace="main"}': [1],
    });
  });

  test("the counters survive a kill of workerd, and none ever falls", async () => {
    await admin.releaseRun("warm");
    await expectAnswers({ edgepool_slots_used: [1] });
    await deployment.runtime.kill();
    await expectAnswers({ up: [0], edgepool_warm_hits_total: [] });
    await deployment.runtime.restart();
    await expectAnswers({ up: [1], ...COUNTS, [`resets(${POD_SECONDS}[10m])`]: [0] });
  });
}
