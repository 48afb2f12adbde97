//! Jobs, runs and statistics.

use serde_json::{Value, json};

use super::operation::{Operation, operation};
use crate::api::jobs::{JobList, JobView, MAX_VERSION, MAX_WAIT_SECONDS, StopResult};
use crate::api::run_view::RunView;
use crate::api::runs::RunList;
use crate::service::OutcomeFilter;
use crate::service::new_job::NewJob;
use crate::service::new_run::NewRun;
use crate::service::stats::PoolStats;

pub fn number(minimum: u64, maximum: u64) -> Value {
    json!({ "type": "integer", "minimum": minimum, "maximum": maximum })
}

pub fn flag() -> Value {
    json!({ "type": "boolean" })
}

pub fn text() -> Value {
    json!({ "type": "string" })
}

impl Operation {
    pub fn waits(self, until: &str) -> Self {
        let description = format!("Waits up to this many seconds until {until}, then answers with the current state.");
        self.query("wait", &number(0, MAX_WAIT_SECONDS), &description)
    }

    fn filtered(self) -> Self {
        let labels = json!({ "type": "array", "items": text(), "maxItems": 10 });
        self.query("label", &labels, "Only those with this label, written `KEY=VALUE`. It may be repeated.")
            .query("createdBy", &text(), "Only those of the token with this id or name.")
            .query("q", &text(), "Only those where the run's or a job's id holds this text, in any case.")
            .query("runId", &text(), "Only this run, or its jobs.")
            .paged()
    }

    fn shows_entries(self) -> Self {
        self.query(
            "after",
            &number(0, MAX_VERSION),
            "Includes the `spans`, `followUps` and `callMetrics` that arrived after this `version`.",
        )
        .query(
            "drain",
            &flag(),
            "Includes the `spans`, `followUps` and `callMetrics` that no earlier `drain` returned. Needs `dispatch`.",
        )
        .query(
            "maxBytes",
            &number(1, MAX_VERSION),
            "Limits the answer's size: list items are left for the next read, and long strings are shortened.",
        )
        .query(
            "trimAtEnd",
            &flag(),
            "For a caller that stops at the job's end: `maxBytes` then shortens strings before it leaves out items.",
        )
    }
}

pub fn jobs() -> Vec<Operation> {
    vec![
        operation("POST /jobs", "dispatch", "Dispatch a job")
            .about("The job is stored first, and runs even if the caller disconnects. `jobId` is an idempotency key.")
            .waits("the job has left `queued` and `starting`")
            .shows_entries()
            .query(
                "output",
                &flag(),
                "Answers with the job's output as frames, from its start to its end, instead of its JSON.",
            )
            .takes::<NewJob>()
            .example(
                json!({ "runId": "pr-7", "jobId": "test", "kind": "exec", "spec": { "command": ["make", "test"] } }),
            )
            .answers::<JobView>(202, "The job is new.")
            .answers::<JobView>(200, "A job with this id already exists, so nothing was started.")
            .also_as(&[200, 202], protocol::frames::MEDIA_TYPE)
            .fails(409, "The workspace has no pool, the run's pod is lost, or a job of another run has this id.")
            .fails(429, "The queue, the run or the workspace is full. `Retry-After` says when to try again."),
        operation("GET /jobs", "listJobs", "List the jobs, newest first")
            .query("state", &json!({ "$ref": "#/components/schemas/JobState" }), "Only the jobs in this state.")
            .filtered()
            .answers::<JobList>(200, "One page."),
        operation("GET /jobs/{jobId}", "getJob", "Read a job")
            .waits("the job has ended, or its version is above `after`")
            .shows_entries()
            .answers::<JobView>(200, "The job."),
        operation("DELETE /jobs/{jobId}", "stopJob", "Stop a job")
            .about("The job stays `running` until its harness confirms the stop. If it does not, the pod is deleted.")
            .query(
                "release",
                &flag(),
                "Also releases the job's run. If no job has this id, the run with this id is released.",
            )
            .answers::<StopResult>(200, "Whether the job has stopped yet."),
    ]
}

pub fn runs() -> Vec<Operation> {
    let phase = json!({ "$ref": "#/components/schemas/Phase" });
    vec![
        operation("GET /runs", "listRuns", "List the runs, newest first")
            .query(
                "phase",
                &json!({ "anyOf": [phase, { "type": "array", "items": phase }] }),
                "Only the runs in one of these phases. Repeat the parameter, or put commas between them.",
            )
            .query(
                "outcome",
                &json!({ "type": "string", "enum": OutcomeFilter::ALL.map(OutcomeFilter::as_str) }),
                "`failed` lists those with a failed or lost job, and `done` the others that have a job that is done.",
            )
            .query(
                "reason",
                &text(),
                "Only those with a job whose `failure.reason` is one of these, such as `OOMKilled,Evicted`.",
            )
            .filtered()
            .answers::<RunList>(200, "One page."),
        operation("PUT /runs/{runId}", "openRun", "Open a run without a job")
            .about("Starts the run's pod, so that files can be uploaded first. A repeat resets the idle timeout.")
            .waits("its pod is ready, or is lost")
            .takes::<NewRun>()
            .example(json!({ "env": { "CI": "true" } }))
            .answers::<RunView>(202, "A pod was requested for the run. `phase` says whether it is ready.")
            .answers::<RunView>(200, "The run already had a pod, or was already waiting for one.")
            .fails(409, "The workspace has no pool, or the run's pod is lost.")
            .fails(429, "The queue is full. `Retry-After` says when to try again."),
        operation("GET /runs/{runId}", "getRun", "Read a run")
            .waits("the run has ended, or its version is above `after`")
            .query("after", &number(0, MAX_VERSION), "The version that the caller has.")
            .answers::<RunView>(200, "The run."),
        operation("POST /runs/{runId}/keepalive", "keepAlive", "Reset a run's idle timeout")
            .answers::<RunView>(200, "The run."),
        operation("POST /runs/{runId}/pause", "pauseRun", "Pause a persistent run")
            .about("Its pod is deleted with its processes, its slot is freed, and its files are kept.")
            .query("force", &flag(), "Cancels its unfinished jobs, in place of answering 409.")
            .waits("its pod is gone")
            .answers::<RunView>(200, "The run is paused.")
            .fails(409, "The run is not persistent or has unfinished jobs, or too many runs are paused."),
        operation("POST /runs/{runId}/resume", "resumeRun", "Resume a paused run")
            .about("The run queues for a new pod with the same files. A job or a file request resumes it too.")
            .waits("its pod is ready, or has failed")
            .answers::<RunView>(202, "A pod was requested for the run. `phase` says whether it is ready.")
            .answers::<RunView>(200, "The run was not paused.")
            .fails(409, "The run is not persistent, or has ended.")
            .fails(429, "The queue is full. `Retry-After` says when to try again."),
        operation("GET /runs/{runId}/logs", "getLogs", "Read a pod's log")
            .query("image", &text(), "The image variant whose pod to read. Defaults to `default`.")
            .query("container", &text(), "Defaults to the harness's.")
            .query("tailLines", &number(0, 1_000_000), "Starts this many lines from the end.")
            .query("sinceTime", &text(), "Starts at this time: epoch milliseconds or RFC 3339.")
            .query("follow", &flag(), "Streams until the container ends, or for 15 minutes.")
            .query("timestamps", &flag(), "Puts its time before each line. A saved tail has no times.")
            .answers_text("The log, or its saved tail once the pod is gone.")
            .answers_nothing("The container has not started.")
            .fails(502, "The cluster could not be asked."),
        operation("DELETE /runs/{runId}", "releaseRun", "Release a run").answers_nothing(
            "Its pods will be deleted and its unfinished jobs are cancelled. An unknown id gets the same answer.",
        ),
        operation("GET /stats", "getStats", "Read the pool's statistics").answers::<PoolStats>(200, "The statistics."),
    ]
}
