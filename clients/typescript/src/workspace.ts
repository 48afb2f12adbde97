import { AdmissionClient, type AdmissionOptions } from "./admission/client.ts";
import type { Bytes } from "./bytes.ts";
import { followEvents, type FollowEventsOptions } from "./events.ts";
import { reporter, waitForJob, type WaitOptions } from "./jobs.ts";
import { LogFollower, type FollowOptions } from "./logs.ts";
import { readOutput, type OutputEvent, type OutputOptions } from "./output.ts";
import { runJob, type RunJobOptions } from "./run-job.ts";
import { openRun, RunHandle, type OpenRunOptions, type RunOptions } from "./run.ts";
import { POD_WAIT_MS, segment, type Call, type CallOptions, type Transport } from "./transport.ts";
import type { Answer, Body, Job, NewJob, Query, WorkspaceEvent } from "./types.ts";

/** Extra time for a connection test or a set-up, which call the cluster and may start a pod. */
const CLUSTER_TIME_MS = 360_000;
/** The largest `timeoutMs` that an apply accepts. */
const LONGEST_APPLY_MS = 3_600_000;
/** A forced delete waits up to 15 s. It is not retried: erasing a workspace also erases its list of abandoned pods. */
const FORCED = { method: "DELETE", query: { force: true }, heldMs: 15_000, repeatable: false } as const;

/** A write with a condition is never retried: had the first attempt landed, the second would fail with a false 412. */
export interface ConnectionWriteOptions extends CallOptions {
  /** Writes only if the connection still has this `etag`. */
  ifMatch?: string;
  /** `*` writes only if there is no connection yet. */
  ifNoneMatch?: string;
  /** Writes only if the new connection passes its test. A set-up always tests, and a removal has nothing to test. */
  test?: boolean;
}

/** The routes of one workspace, and the helpers that are built on them. */
export class Workspace {
  readonly id: string;
  readonly #transport: Transport;

  constructor(transport: Transport, id: string) {
    this.id = id;
    this.#transport = transport;
  }

  /** Opens a run, and waits until its pod answers. */
  openRun(options: OpenRunOptions = {}): Promise<RunHandle> {
    return openRun(this, options);
  }

  /** Returns a handle on a live or paused run. It makes no request. */
  run(runId: string, options: RunOptions = {}): RunHandle {
    return new RunHandle(this, this.#transport, runId, options);
  }

  /** Dispatches a job and waits for it to end. A failed job is returned, not thrown. */
  runJob(job: NewJob, options?: RunJobOptions): Promise<Job> {
    return runJob(this, job, options);
  }

  /** Waits for a job to end, retrying through short outages. Aborting ends the wait but does not stop the job. */
  waitForJob(jobId: string, options: WaitOptions = {}): Promise<Job> {
    return waitForJob(this, jobId, reporter(options), options.signal);
  }

  /** Streams a job's output. After a cut or an outage it resumes, with nothing lost or repeated. */
  getOutput(jobId: string, options: OutputOptions = {}): AsyncGenerator<OutputEvent> {
    return readOutput(this.#transport, this.#path(`/jobs/${segment(jobId)}/output`), options);
  }

  /** Dispatches a job and follows its output, in one request unless that is cut. */
  dispatchWithOutput(body: NewJob, options: CallOptions = {}): AsyncGenerator<OutputEvent> {
    const first = { method: "POST", path: this.#path("/jobs"), query: { output: true }, body } as const;
    const path = this.#path(`/jobs/${segment(body.jobId)}/output`);
    return readOutput(this.#transport, path, { ...options, follow: true }, first);
  }

  /** Streams a run's log until its pod ends. It waits for the pod to start, and repeats nothing after a reconnect. */
  followLogs(runId: string, options: FollowOptions = {}): AsyncGenerator<string> {
    return new LogFollower(this, runId, options).follow();
  }

  /** Yields the events, oldest first, and then each new one. It outlasts any outage, and loses and repeats nothing. */
  followEvents(options: FollowEventsOptions = {}): AsyncGenerator<WorkspaceEvent, never> {
    return followEvents(this, options);
  }

  admission(options: Pick<AdmissionOptions, "executionId" | "pollMs" | "timeoutMs">): AdmissionClient {
    const { url, ...access } = this.#transport.endpoint;
    return new AdmissionClient({ ...access, ...options, baseUrl: `${url}${this.#path("/admission")}` });
  }

  /** A `locationHint` counts only if no earlier request has named this workspace's id. */
  create(options: Query<"createWorkspace"> & CallOptions = {}): Promise<Answer<"createWorkspace">> {
    return this.#json({ method: "PUT", path: "", query: { locationHint: options.locationHint } }, options);
  }

  get(options?: CallOptions): Promise<Answer<"getWorkspace">> {
    return this.#json({ method: "GET", path: "" }, options);
  }

  delete(options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: "" }, options);
  }

  /** Like `delete`, but gives up on the pods that cannot be deleted, and returns them. */
  forceDelete(options?: CallOptions): Promise<NonNullable<Answer<"deleteWorkspace">>> {
    return this.#json({ ...FORCED, path: "" }, options);
  }

  /** How many pods and claims a deleted workspace has left. If it has none, this fails with `not_deleting`. */
  getDeletion(options?: CallOptions): Promise<Answer<"getDeletion">> {
    return this.#json({ method: "GET", path: "/deletion" }, options);
  }

  stats(options?: CallOptions): Promise<Answer<"getStats">> {
    return this.#json({ method: "GET", path: "/stats" }, options);
  }

  /** In Prometheus's text format. */
  getMetrics(options?: CallOptions): Promise<string> {
    return this.#transport.wholeText({ method: "GET", path: this.#path("/metrics") }, options);
  }

  listEvents(query?: Query<"listEvents">, options?: CallOptions): Promise<Answer<"listEvents">> {
    return this.#json({ method: "GET", path: "/events", ...polling(query) }, options);
  }

  createWebhook(body: Body<"createWebhook">, options?: CallOptions): Promise<Answer<"createWebhook">> {
    return this.#json({ method: "POST", path: "/webhooks", body }, options);
  }

  listWebhooks(options?: CallOptions): Promise<Answer<"listWebhooks">> {
    return this.#json({ method: "GET", path: "/webhooks" }, options);
  }

  deleteWebhook(webhookId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/webhooks/${segment(webhookId)}` }, options);
  }

  whoami(options?: CallOptions): Promise<Answer<"whoami">> {
    return this.#json({ method: "GET", path: "/whoami" }, options);
  }

  createToken(body: Body<"createToken">, options?: CallOptions): Promise<Answer<"createToken">> {
    return this.#json({ method: "POST", path: "/tokens", body }, options);
  }

  listTokens(options?: CallOptions): Promise<Answer<"listTokens">> {
    return this.#json({ method: "GET", path: "/tokens" }, options);
  }

  revokeToken(tokenId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/tokens/${segment(tokenId)}` }, options);
  }

  /** The client's own token is not sent. A code works only once, so its exchange is not retried. */
  exchangeToken(body: Body<"exchangeToken"> = {}, options?: CallOptions): Promise<Answer<"exchangeToken">> {
    const repeatable = body.code === undefined;
    return this.#json({ method: "POST", path: "/tokens/exchange", body, repeatable, anonymous: true }, options);
  }

  createSignInCode(body: Body<"createSignInCode"> = {}, options?: CallOptions): Promise<Answer<"createSignInCode">> {
    return this.#json({ method: "POST", path: "/sign-in-codes", body }, options);
  }

  createTrust(body: Body<"createTrust">, options?: CallOptions): Promise<Answer<"createTrust">> {
    return this.#json({ method: "POST", path: "/trusts", body }, options);
  }

  listTrusts(options?: CallOptions): Promise<Answer<"listTrusts">> {
    return this.#json({ method: "GET", path: "/trusts" }, options);
  }

  deleteTrust(trustId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/trusts/${segment(trustId)}` }, options);
  }

  getConnection(options?: CallOptions): Promise<Answer<"getConnection">> {
    return this.#json({ method: "GET", path: "/runner-pool/connection" }, options);
  }

  connect(body: Body<"connect">, options?: ConnectionWriteOptions): Promise<Answer<"connect">> {
    return this.#write({ method: "POST", path: "/runner-pool/connection", body, ...testing(options) }, options);
  }

  /** A JSON merge patch: objects are merged, `null` removes a key, and a list is replaced whole. */
  patchConnection(body: Body<"patchConnection">, options?: ConnectionWriteOptions): Promise<Answer<"patchConnection">> {
    return this.#write({ method: "PATCH", path: "/runner-pool/connection", body, ...testing(options) }, options);
  }

  disconnect(options?: ConnectionWriteOptions): Promise<void> {
    return this.#write({ method: "DELETE", path: "/runner-pool/connection" }, options);
  }

  /** Like `disconnect`, but gives up on the pods that cannot be deleted, and returns them. */
  forceDisconnect(options?: ConnectionWriteOptions): Promise<NonNullable<Answer<"disconnect">>> {
    return this.#write({ ...FORCED, path: "/runner-pool/connection" }, options);
  }

  replaceSecrets(body: Body<"replaceSecrets">, options?: ConnectionWriteOptions): Promise<Answer<"replaceSecrets">> {
    return this.#write({ method: "PUT", path: "/runner-pool/connection/secrets", body, ...testing(options) }, options);
  }

  testConnection(body: Body<"testConnection">, options?: CallOptions): Promise<Answer<"testConnection">> {
    return this.#json({ method: "POST", path: "/runner-pool/connection/test", body, heldMs: CLUSTER_TIME_MS }, options);
  }

  describeProvider(query?: Query<"describeProvider">, options?: CallOptions): Promise<Answer<"describeProvider">> {
    return this.#json({ method: "GET", path: "/runner-pool/provider", query }, options);
  }

  importKubeconfig(body: Body<"importKubeconfig">, options?: CallOptions): Promise<Answer<"importKubeconfig">> {
    return this.#json({ method: "POST", path: "/runner-pool/import", body, repeatable: true }, options);
  }

  setUp(body: Body<"setUp">, options?: ConnectionWriteOptions): Promise<Answer<"setUp">> {
    return this.#write({ method: "POST", path: "/runner-pool/setup", body, heldMs: CLUSTER_TIME_MS }, options);
  }

  /** Stops the start of new pods. Live runs go on, and new ones queue. */
  drain(options?: CallOptions): Promise<Answer<"drain">> {
    return this.#json({ method: "POST", path: "/runner-pool/drain", repeatable: true }, options);
  }

  getDrain(options?: CallOptions): Promise<Answer<"getDrain">> {
    return this.#json({ method: "GET", path: "/runner-pool/drain" }, options);
  }

  endDrain(options?: CallOptions): Promise<Answer<"endDrain">> {
    return this.#json({ method: "DELETE", path: "/runner-pool/drain" }, options);
  }

  apply(body: Body<"apply">, options?: CallOptions): Promise<Answer<"apply">> {
    return this.#json({ method: "POST", path: "/apply", body, heldMs: body.timeoutMs ?? LONGEST_APPLY_MS }, options);
  }

  cancelApply(applyId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/apply/${segment(applyId)}` }, options);
  }

  /** The job's id makes this safe to repeat. */
  dispatch(body: NewJob, query?: Query<"dispatch">, options?: CallOptions): Promise<Answer<"dispatch">> {
    return this.#json({ method: "POST", path: "/jobs", body, ...polling(query) }, options);
  }

  listJobs(query?: Query<"listJobs">, options?: CallOptions): Promise<Answer<"listJobs">> {
    return this.#json({ method: "GET", path: "/jobs", query }, options);
  }

  getJob(jobId: string, query?: Query<"getJob">, options?: CallOptions): Promise<Answer<"getJob">> {
    return this.#json({ method: "GET", path: `/jobs/${segment(jobId)}`, ...polling(query) }, options);
  }

  stopJob(jobId: string, query?: Query<"stopJob">, options?: CallOptions): Promise<Answer<"stopJob">> {
    return this.#json({ method: "DELETE", path: `/jobs/${segment(jobId)}`, query }, options);
  }

  /** With `offset`, this is safe to repeat. */
  writeStdin(
    jobId: string,
    bytes: Bytes,
    query: Query<"writeStdin"> = {},
    options?: CallOptions,
  ): Promise<Answer<"writeStdin">> {
    const [path, repeatable] = [`/jobs/${segment(jobId)}/stdin`, query.offset !== undefined];
    return this.#json({ method: "POST", path, query, bytes, repeatable, heldMs: POD_WAIT_MS }, options);
  }

  /** Signals a job's processes. The signal is a name, such as `SIGINT`, or a number. */
  async signalJob(jobId: string, signal: string | number, options?: CallOptions): Promise<void> {
    const path = `/jobs/${segment(jobId)}/signal`;
    await this.#json({ method: "POST", path, body: { signal }, heldMs: POD_WAIT_MS }, options);
  }

  putRun(
    runId: string,
    body: Body<"openRun">,
    query?: Query<"openRun">,
    options?: CallOptions,
  ): Promise<Answer<"openRun">> {
    return this.#json({ method: "PUT", path: `/runs/${segment(runId)}`, body, ...polling(query) }, options);
  }

  listRuns(query?: Query<"listRuns">, options?: CallOptions): Promise<Answer<"listRuns">> {
    return this.#json({ method: "GET", path: "/runs", query }, options);
  }

  getRun(runId: string, query?: Query<"getRun">, options?: CallOptions): Promise<Answer<"getRun">> {
    return this.#json({ method: "GET", path: `/runs/${segment(runId)}`, ...polling(query) }, options);
  }

  keepAlive(runId: string, options?: CallOptions): Promise<Answer<"keepAlive">> {
    return this.#json({ method: "POST", path: `/runs/${segment(runId)}/keepalive`, repeatable: true }, options);
  }

  /** Deletes a persistent run's pod, and keeps its files. */
  pauseRun(runId: string, query?: Query<"pauseRun">, options?: CallOptions): Promise<Answer<"pauseRun">> {
    return this.#json({ method: "POST", path: `/runs/${segment(runId)}/pause`, ...polling(query) }, options);
  }

  /** Queues a paused run for a new pod. Unlike a handle's `resume`, it does not throw if that pod cannot start. */
  resumeRun(runId: string, query?: Query<"resumeRun">, options?: CallOptions): Promise<Answer<"resumeRun">> {
    return this.#json({ method: "POST", path: `/runs/${segment(runId)}/resume`, ...polling(query) }, options);
  }

  releaseRun(runId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/runs/${segment(runId)}` }, options);
  }

  /** Streams the log with a single request. Unlike `followLogs`, it does not reconnect. */
  getLogs(runId: string, query?: Query<"getLogs">, options?: CallOptions): AsyncGenerator<string> {
    const path = this.#path(`/runs/${segment(runId)}/logs`);
    return this.#transport.text({ method: "GET", path, query }, query?.follow === true, options);
  }

  listResources(options?: CallOptions): Promise<Answer<"listResources">> {
    return this.#json({ method: "GET", path: "/admission/resources" }, options);
  }

  putResource(resourceId: string, body: Body<"putResource">, options?: CallOptions): Promise<Answer<"putResource">> {
    return this.#json({ method: "PUT", path: `/admission/resources/${segment(resourceId)}`, body }, options);
  }

  getResource(resourceId: string, options?: CallOptions): Promise<Answer<"getResource">> {
    return this.#json({ method: "GET", path: `/admission/resources/${segment(resourceId)}` }, options);
  }

  deleteResource(resourceId: string, options?: CallOptions): Promise<void> {
    return this.#json({ method: "DELETE", path: `/admission/resources/${segment(resourceId)}` }, options);
  }

  listSlotRequests(
    resourceId: string,
    query?: Query<"listSlotRequests">,
    options?: CallOptions,
  ): Promise<Answer<"listSlotRequests">> {
    return this.#json({ method: "GET", path: `/admission/resources/${segment(resourceId)}/requests`, query }, options);
  }

  #json<T>(call: Call, options?: CallOptions): Promise<T> {
    return this.#transport.json({ ...call, path: this.#path(call.path) }, options);
  }

  #write<T>(call: Call, options: ConnectionWriteOptions = {}): Promise<T> {
    const { ifMatch, ifNoneMatch } = options;
    if (ifMatch === undefined && ifNoneMatch === undefined) return this.#json(call, options);
    const headers = {
      ...(ifMatch !== undefined && { "if-match": ifMatch }),
      ...(ifNoneMatch !== undefined && { "if-none-match": ifNoneMatch }),
    };
    return this.#json({ ...call, headers, repeatable: false }, options);
  }

  #path(below: string): string {
    return `/workspaces/${segment(this.id)}${below}`;
  }
}

function testing({ test }: ConnectionWriteOptions = {}): Pick<Call, "query" | "heldMs"> {
  return test ? { query: { test }, heldMs: CLUSTER_TIME_MS } : {};
}

/** A read with `drain` is not retried: the entries in the lost response are gone, and a retry would hide that. */
function polling(query: { wait?: number; drain?: boolean } = {}): Pick<Call, "query" | "heldMs" | "repeatable"> {
  return { query, heldMs: (query.wait ?? 0) * 1000, repeatable: !query.drain };
}
