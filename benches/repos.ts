// A checkout from the repository cache beside a full and a shallow clone, and many runs on an empty cache.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { poolWithGitServer } from "./lib/git-server.ts";
import { duration, interleaved, main, median, printTable, range, timed, until } from "./lib/measure.ts";

const ROUNDS = 5;
const RUNS_AT_ONCE = 20;

interface Job {
  state: string;
  endedAt?: number;
}

await main(async (cleanup) => {
  const pool = await poolWithGitServer(cleanup);
  const url = `git://${pool.address}/large`;
  const [repos, source] = [[{ key: "large", url }], { repo: "large", ref: "main" }];
  await pool.setUp({ repos });
  const history = await readFile(new URL("lib/history.py", import.meta.url), "utf8");
  const fill = "git init -q /tmp/git/large && cd /tmp/git/large && python3 - | git fast-import --quiet";
  await pool.inside(["exec", "--stdin", "git", "--", "sh", "-ec", fill], history);
  console.log(`The repository: ${(await pool.onServer("git -C large count-objects -vH")).replaceAll("\n", ", ")}`);

  let serial = 0;
  async function connect(id: string, config: object) {
    const workspace = await pool.runtime.workspace(id, pool.connection({ repos, ...config }));
    const run = async (script: string, more = {}) => {
      const jobId = `j${serial++}`;
      const spec = { command: ["sh", "-ec", `${script}; test -f 99/1999.txt`] };
      const body = { jobId, kind: "exec", spec, options: { releaseWhenDone: true }, ...more };
      let job = await workspace.call<Job>("POST", "/jobs", body);
      while (!job.endedAt) job = await workspace.call<Job>("GET", `/jobs/${jobId}?wait=20`);
      assert.equal(job.state, "done", JSON.stringify(job));
    };
    return { workspace, run };
  }

  // With one slot, no pod starts beside the one that is timed.
  const warm = await connect("warm", { maxRuns: 1, warmPool: [{ size: 1 }] });
  const onWarmPod = (script: string, more?: object) => async () => {
    const stats = () => warm.workspace.call<{ warmPods: { ready: number } }>("GET", "/stats");
    await until("a warm pod", async () => (await stats()).warmPods.ready === 1);
    return timed(() => warm.run(script, more));
  };
  const { cache, full, shallow } = await interleaved(ROUNDS, {
    cache: onWarmPod("true", { source }),
    full: onWarmPod(`git clone -q ${url} .`),
    shallow: onWarmPod(`git clone -q --depth=1 ${url} .`),
  });
  const row = (name: string, samples: number[]) => [
    name,
    duration(median(samples)),
    `${duration(Math.min(...samples))} to ${duration(Math.max(...samples))}`,
    `${(median(cache) / median(samples)).toFixed(2)} x`,
  ];
  printTable(
    ["From the dispatch to the job's end", "p50", "Range", "The cache against it"],
    [row("`source`, from a filled cache", cache), row("`git clone`", full), row("`git clone --depth=1`", shallow)],
  );
  await warm.workspace.call("DELETE", "/runner-pool/connection");

  // Another workspace shares no mirror with the first.
  const [empty, before] = [await connect("empty", { maxRuns: RUNS_AT_ONCE }), await pool.packsSent("large")];
  const took = await timed(() => Promise.all(range(RUNS_AT_ONCE).map(() => empty.run("true", { source }))));
  const clones = (await pool.packsSent("large")) - before;
  console.log(`\n${RUNS_AT_ONCE} runs at once on an empty cache: ${clones} clone(s), all done in ${duration(took)}.`);
  assert.equal(clones, 1);
});
