// The ways to run a job in a pod, behind one interface.

import assert from "node:assert/strict";
import type { IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import type { Namespace } from "../../scripts/lib/dev/cluster.ts";
import { Client } from "./http.ts";
import { limiter, until } from "./measure.ts";

export const LONG_JOB = ["sleep", "3600"];
const ECHO = ["echo", "hi"];

interface JobView {
  state: string;
  result?: { outputTail: string };
}

export interface Contender {
  /** Resolves once the harness has accepted the job. The run's first job starts its pod. */
  dispatch(run: string, job: string, command: string[]): Promise<void>;
  poll(run: string, job: string): Promise<JobView>;
  waitForEnd(run: string, job: string): Promise<JobView>;
  /** Runs `echo hi`, and resolves as soon as the caller has its output and its exit code. */
  echo(run: string, job: string): Promise<void>;
  release(run: string): Promise<unknown>;
}

/** With no pause between polls, which is the best that polling can do. */
async function pollUntilEnded(poll: () => Promise<JobView>): Promise<JobView> {
  for (;;) {
    const view = await poll();
    if (!["queued", "starting", "running"].includes(view.state)) return view;
  }
}

/** The stream may close later than that. */
function untilExitCode(frames: IncomingMessage): Promise<void> {
  let seen = "";
  return new Promise((found, failed) => {
    frames.on("data", (chunk) => {
      seen += String(chunk);
      if (/hi\n.*"exitCode":/s.test(seen)) found();
    });
    frames.on("close", () => {
      failed(new Error(`no exit code: ${seen}`));
    });
  });
}

export function edgepool(workspace: Client, options: object = {}): Contender {
  return {
    async dispatch(runId, jobId, command) {
      const body = { runId, jobId, kind: "exec", spec: { command }, options };
      const job = await workspace.call<{ acceptedAt?: number }>("POST", "/jobs?wait=55", body);
      if (!job.acceptedAt) throw new Error(`not accepted: ${JSON.stringify(job)}`);
    },
    poll: (_, job) => workspace.call("GET", `/jobs/${job}`),
    waitForEnd: (_, job) => pollUntilEnded(() => workspace.call("GET", `/jobs/${job}?wait=55`)),
    echo: async (runId, jobId) =>
      untilExitCode(
        await workspace.open("POST", "/jobs?output=true", { runId, jobId, kind: "exec", spec: { command: ECHO } }),
      ),
    release: (run) => workspace.call("DELETE", `/runs/${run}`),
  };
}

/** cat-factory's transport, in the Worker of `workers/cat-factory.ts`. */
export function catFactory(worker: Client): Contender {
  const dispatch: Contender["dispatch"] = (run, job, command) => worker.call("POST", `/${run}/${job}`, { command });
  const poll: Contender["poll"] = (run, job) => worker.call("GET", `/${run}/${job}`);
  return {
    dispatch,
    poll,
    waitForEnd: (run, job) => pollUntilEnded(() => poll(run, job)),
    async echo(run, job) {
      await dispatch(run, job, ECHO);
      assert.equal((await pollUntilEnded(() => poll(run, job))).result?.outputTail, "hi\n");
    },
    release: (run) => worker.call("DELETE", `/${run}`),
  };
}

export interface Pod {
  metadata: { name: string };
  spec: {
    nodeName?: string;
    containers: { env: { name: string }[] }[];
    volumes?: { persistentVolumeClaim?: { claimName: string } }[];
  };
  status: { podIP?: string; containerStatuses?: { state: { terminated?: object } }[] };
}

export const claimOf = ({ spec }: Pod) =>
  spec.volumes?.find((volume) => volume.persistentVolumeClaim)?.persistentVolumeClaim?.claimName;

export class Pods {
  readonly api: Client;
  readonly claims: Client;

  constructor({ apiServerUrl, name, token, caPem }: Namespace) {
    this.api = new Client(`${apiServerUrl}/api/v1/namespaces/${name}/pods`, token, caPem);
    this.claims = new Client(`${apiServerUrl}/api/v1/namespaces/${name}/persistentvolumeclaims`, token, caPem);
  }

  async list(): Promise<Pod[]> {
    return (await this.api.call<{ items: Pod[] }>("GET", "")).items;
  }

  /** Starts and releases a run, and returns its pod for `direct` to copy. */
  async template(workspace: Client): Promise<Pod> {
    await edgepool(workspace).dispatch("template", "template", LONG_JOB);
    const [pod] = await this.list();
    assert(pod);
    await edgepool(workspace).release("template");
    await this.untilCountIs(0);
    return pod;
  }

  untilCountIs(count: number): Promise<void> {
    return until(`${count} pods`, async () => (await this.list()).length === count);
  }

  /** Resolves at the first watch event in which the pod passes the test. */
  async watchFor(name: string, test: (pod: Pod) => boolean): Promise<void> {
    const events = await this.api.open("GET", `?watch=true&timeoutSeconds=180&fieldSelector=metadata.name%3D${name}`);
    for await (const line of createInterface({ input: events })) {
      if (test((JSON.parse(line) as { object: Pod }).object)) return void events.on("error", () => undefined).destroy();
    }
    throw new Error(`the watch of ${name} ended`);
  }
}

/**
 * Calls the apiserver directly, with as few requests as possible, using a copy of edgepool's pod. At most `connections`
 * of its creates and posts are in flight at once.
 */
export function direct(pods: Pods, template: Pod, connections = Infinity): Contender {
  const inTurn = limiter(connections);
  const containers = template.spec.containers.map((container) => ({
    ...container,
    env: container.env.filter(({ name }) => name === "PORT"),
  }));
  const spec = { ...template.spec, nodeName: undefined, containers };
  const started = new Set<string>();
  const poll = (name: string, job: string) => pods.api.call<JobView>("GET", `/${name}:8080/proxy/jobs/${job}`);
  const follow = (name: string, job: string) =>
    pods.api.open("GET", `/${name}:8080/proxy/edgepool/output?job=${job}&follow=true&framed=true`);
  return {
    async dispatch(name, jobId, command) {
      if (!started.has(name)) {
        started.add(name);
        await inTurn(() => pods.api.call("POST", "", { apiVersion: "v1", kind: "Pod", metadata: { name }, spec }));
        await pods.watchFor(name, (pod) => Boolean(pod.status.podIP));
      }
      for (let attempt = 0; attempt < 2000; attempt++) {
        const { status } = await inTurn(() =>
          pods.api.send("POST", `/${name}:8080/proxy/jobs`, { jobId, kind: "exec", command }),
        );
        if (status === 202) return;
        await sleep(10);
      }
      throw new Error(`${name} never accepted its job`);
    },
    poll,
    async waitForEnd(name, job) {
      // The last frame is the job's view.
      const frames = await text(await follow(name, job));
      return JSON.parse(frames.slice(frames.lastIndexOf('{"id":'))) as JobView;
    },
    async echo(name, jobId) {
      await pods.api.call("POST", `/${name}:8080/proxy/jobs`, { jobId, kind: "exec", command: ECHO });
      await untilExitCode(await follow(name, jobId));
    },
    release: (name) => pods.api.call("DELETE", `/${name}`),
  };
}
