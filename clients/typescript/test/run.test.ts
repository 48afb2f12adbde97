// The run handle against a scripted server.

import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test, type TestContext } from "node:test";

import { Edgepool, JobError } from "../src/index.ts";
import { seeded } from "./random.ts";
import { byName, frame, FRAMED, frames, hangUp, inTurn, json, octets, refusal, serve, type Step } from "./server.ts";

const RUNNING = frame("job", { jobId: "j", state: "running", version: 1 });
const DONE = frame("end", { state: "done", result: { exitCode: 0 } });
const failure = (code: string, reason: string) =>
  frame("error", { error: { code, message: "no", details: { reason } } });

async function connect(context: TestContext, answer: Step) {
  const { url, seen } = await serve(context, answer);
  const workspace = new Edgepool({ url, token: "t" }).workspace("w");
  return { workspace, run: workspace.run("r"), seen };
}

test("a command takes one request, and keeps characters that frames split", async (context) => {
  const split = [frame("stdout", Buffer.of(0xc3)), frame("stderr", "\ufeffwarn"), frame("stdout", Buffer.of(0xa9))];
  const { run, seen } = await connect(context, frames(RUNNING, ...split, DONE));
  assert.partialDeepStrictEqual(await run.exec("echo é"), { exitCode: 0, stdout: "é", stderr: "\ufeffwarn" });
  assert.equal(seen.length, 1);
  assert.partialDeepStrictEqual(seen[0]?.body, { runId: "r", spec: { command: ["sh", "-c", "echo é"] } });
});

test("a command has not ended until its stream has closed", async (context) => {
  const cutAfterEnd: Step = (response) =>
    response
      .writeHead(200, FRAMED)
      .write(Buffer.concat([RUNNING, frame("stdout", "hi"), DONE]), () => response.destroy());
  const { run, seen } = await connect(context, inTurn(cutAfterEnd, frames(RUNNING, DONE)));
  assert.equal((await run.exec("any")).stdout, "hi");
  assert.partialDeepStrictEqual(seen[1], { method: "GET", query: { offset: "2", follow: "true" } });
});

test("an unreachable pod is waited for, and a refusal in mid-stream is thrown", async (context) => {
  const { run, seen } = await connect(
    context,
    inTurn(
      frames(RUNNING, failure("unavailable", "pod_unreachable")),
      frames(failure("unauthorized", "invalid_token")),
    ),
  );
  await assert.rejects(run.exec("any"), { name: "ApiError", status: 401, reason: "invalid_token" });
  assert.equal(seen.length, 2);
});

test("a command that timed out throws edgepool's reason, with its output so far", async (context) => {
  const stopped = { state: "failed", result: { exitCode: 143 }, error: "the job was stopped" };
  const timedOut = json({ ...stopped, version: 2, error: "too slow", failure: { reason: "JobTimeout" } });
  const { run } = await connect(
    context,
    inTurn(frames(RUNNING, frame("stdout", "so far"), frame("end", stopped)), timedOut),
  );
  const error = await run.exec("any").catch((error: unknown) => error);
  assert.ok(error instanceof JobError);
  assert.deepEqual([error.message, error.output.stdout], ["the job failed: too slow", "so far"]);
});

test("input is not read far ahead of a job that takes none, and its refusal ends the command", async (context) => {
  let produced = 0;
  function* endless() {
    for (;;) yield Buffer.alloc(1 << 16, (produced += 1 << 16));
  }
  const stdin: Step = (response, request) => void setTimeout(refusal(403, "forbidden"), 300, response, request);
  const { run } = await connect(
    context,
    byName({ jobs: (response) => response.writeHead(200, FRAMED).write(RUNNING), stdin }),
  );
  await assert.rejects(run.exec("any", { stdin: Readable.from(endless()) }), { reason: "forbidden" });
  assert.ok(produced < 8 << 20, `${produced} bytes were read`);
});

test("runJob reads a job's own output where the harness keeps it, and gives each notice once", async (context) => {
  const edgepool = { notices: [{ code: "any", message: "a typo" }], output: { size: 3 } };
  const { workspace, seen } = await connect(
    context,
    byName({
      logs: refusal(404, "unknown_run"),
      jobs: json({}, 202),
      j: inTurn(json({ state: "running", version: 1, edgepool }), json({ state: "done", version: 2, edgepool })),
      output: inTurn(frames(frame("stdout", "a")), frames(frame("stderr", "bc"), DONE)),
    }),
  );
  let text = "";
  const callbacks = { onOutput: (piece: string) => (text += piece), onNotice: () => (text += "!") };
  assert.equal((await workspace.runJob({ jobId: "j", spec: {} }, callbacks)).version, 2);
  assert.equal(text, "!abc");
  assert.equal(seen.filter(({ path }) => path.endsWith("/logs")).length, 1);
});

test("a large file goes in parts, and only a part that failed is sent again", async (context) => {
  const { run, seen } = await connect(context, inTurn(json({}), hangUp, json({})));
  const data = seeded(1).bytes(40 << 20);
  await run.files.write("a b+c", new Blob([data]), { mode: 0o755 });
  const file = Buffer.alloc(data.length);
  for (const { query, bytes } of seen) bytes.copy(file, Number(query.offset));
  assert.ok(file.equals(data));
  assert.deepEqual(
    seen.map(({ query }) => query.last),
    ["false", "false", "false", "true"],
  );
  assert.equal(new Set(seen.map(({ query }) => [query.path, query.mode, query.upload].join())).size, 1);
  assert.partialDeepStrictEqual(seen[0]?.query, { path: "a b+c", mode: "755" });
});

test("a file that ends early, a partial list and a disk error are errors", async (context) => {
  const { run, seen } = await connect(
    context,
    inTurn(octets("abc", { "x-file-size": "5" }), json({ entries: [{}], truncated: true }), refusal(500, "io_error")),
  );
  await assert.rejects(run.files.read("a"), { name: "NetworkError", message: /3 of 5 bytes/ });
  await assert.rejects(run.files.list(), /too many entries/);
  await assert.rejects(run.files.write("a", ""), { reason: "io_error" });
  assert.equal(seen.length, 3);
});

test("a run whose pod cannot start is released, and the cause is thrown", async (context) => {
  const runWith = (pod: object) => json({ runId: "r", version: 1, pods: [{ image: "default", ...pod }] });
  const { workspace, seen } = await connect(
    context,
    inTurn(runWith({ stage: "Starting" }), runWith({ stage: "Gone", failure: { message: "no such image" } })),
  );
  await assert.rejects(workspace.openRun(), /did not start: no such image/);
  assert.deepEqual(
    seen.map(({ method }) => method),
    ["PUT", "GET", "DELETE"],
  );
});

test("a job whose harness ignored its input does not pass for a success", async (context) => {
  const done = json({ state: "done", version: 2, acceptedAt: 1 });
  const { workspace } = await connect(context, byName({ jobs: json({}), j: done, stdin: refusal(409, "job_ended") }));
  await assert.rejects(workspace.runJob({ jobId: "j", spec: {} }, { stdin: "a" }), /takes no standard input/);
});

test("a resume waits for the new pod of the run's own image, and says if a pause overtook it", async (context) => {
  const runWith = (phase: string, stage: string, waiting?: object) => {
    const pods = [
      { image: "default", stage: "Gone" },
      { image: "large", stage },
    ];
    return json({ runId: "r", version: 1, phase, pods, waiting, persistent: { claim: "c" } });
  };
  const starting = runWith("Pending", "Creating", { on: "volume" });
  const { run, seen } = await connect(
    context,
    inTurn(hangUp, starting, runWith("Ready", "Ready"), starting, runWith("Paused", "Gone")),
  );
  const reasons: string[] = [];
  assert.equal((await run.resume({ onWaiting: ({ on }) => reasons.push(on) })).phase, "Ready");
  assert.deepEqual([reasons, seen[1]?.path], [["volume"], "/workspaces/w/runs/r/resume"]);
  await assert.rejects(run.resume(), /did not start: it was paused/);
});

test("a command takes its handle's retries", async (context) => {
  const { workspace, seen } = await connect(context, hangUp);
  await assert.rejects(workspace.run("r", { retries: 0 }).exec("any"), { name: "NetworkError" });
  assert.equal(seen.length, 1);
});

test("stat finds nothing below a file, as statMany does", async (context) => {
  const { run } = await connect(context, refusal(409, "not_a_directory"));
  assert.equal(await run.files.stat("file/below"), undefined);
});
