//! A row of `jobs`, and its sealed spec.

use std::collections::BTreeMap;
use std::time::Duration;

use domain::ids::{JobId, RunId};
use domain::time::Timestamp;
use domain::{lifecycle as live, same_fields, same_variants};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Job {
    id: JobId,
    run: RunId,
    /// The runner's number.
    pod: u32,
    version: u64,
    state: JobState,
    delivery: Delivery,
    waiting: Option<Waiting>,
    stop: Option<Stop>,
    ending: Option<Ending>,
    capabilities: Option<Vec<String>>,
    created_at: Timestamp,
    accepted_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    queue_timeout: Duration,
    timeout: Option<Duration>,
    retention: Duration,
    releases_run: bool,
    view_digest: Option<String>,
    entries: Entries,
    #[serde(skip_serializing_if = "Option::is_none")]
    doubt: Option<(Timestamp, String)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum JobState {
    Queued,
    Starting,
    Running,
    Done,
    Failed,
    Lost,
    Cancelled,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Delivery {
    Unsent,
    MaybeSent,
    Accepted,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Waiting {
    on: WaitOn,
    message: String,
    since: Timestamp,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum WaitOn {
    Slot,
    Quota,
    /// These two are written only since storage format 8.
    Volume,
    Repository,
    Node,
    Image,
    Harness,
    Cluster,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stop {
    cause: StopCause,
    is_delivered: bool,
    unheeded_since: Option<Timestamp>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum StopCause {
    Caller,
    Timeout,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Ending {
    state: JobState,
    failure: Option<Failure>,
    error: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    reason: String,
    message: String,
    retryable: bool,
    exit_code: Option<i32>,
    log_tail: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Entries {
    count: usize,
    bytes: usize,
    dropped: usize,
}

#[derive(Serialize, Deserialize)]
pub struct JobSpec {
    job: JobId,
    kind: String,
    spec: BTreeMap<String, Box<RawValue>>,
    image: Option<String>,
    instance_type_id: Option<String>,
    provider: Option<String>,
}

same_variants!(JobState, live::JobState: Queued, Starting, Running, Done, Failed, Lost, Cancelled);
same_variants!(Delivery, live::Delivery: Unsent, MaybeSent, Accepted);
same_variants!(@from WaitOn, live::WaitOn: Slot, Quota, Volume, Repository, Node, Image, Harness, Cluster);
same_variants!(StopCause, live::StopCause: Caller, Timeout);
same_fields!(Failure, live::Failure: reason, message, retryable, exit_code, log_tail);
same_fields!(Entries, live::EntryTotals: count, bytes, dropped);
same_fields!(JobSpec, domain::job_spec::JobSpec: job, kind, spec, image, instance_type_id, provider);

impl From<live::WaitOn> for WaitOn {
    fn from(on: live::WaitOn) -> Self {
        match on {
            // Which of the three applies is looked up when a job is read.
            live::WaitOn::Slot | live::WaitOn::Share | live::WaitOn::Drain => Self::Slot,
            live::WaitOn::Quota => Self::Quota,
            live::WaitOn::Volume => Self::Volume,
            live::WaitOn::Repository => Self::Repository,
            live::WaitOn::Node => Self::Node,
            live::WaitOn::Image => Self::Image,
            live::WaitOn::Harness => Self::Harness,
            live::WaitOn::Cluster => Self::Cluster,
        }
    }
}

impl From<&live::Job> for Job {
    fn from(job: &live::Job) -> Self {
        let job = job.clone();
        Self {
            id: job.id,
            run: job.run,
            pod: job.runner,
            version: job.version,
            state: job.state.into(),
            delivery: job.delivery.into(),
            waiting: job.waiting.map(|it| Waiting { on: it.on.into(), message: it.message, since: it.since }),
            stop: job.stop.map(|stop| Stop {
                cause: stop.cause.into(),
                is_delivered: stop.is_delivered,
                unheeded_since: stop.unconfirmed_since,
            }),
            ending: job.outcome.map(Into::into),
            capabilities: job.capabilities,
            created_at: job.created_at,
            accepted_at: job.accepted_at,
            ended_at: job.ended_at,
            queue_timeout: job.queue_timeout,
            timeout: job.timeout,
            retention: job.retention,
            releases_run: job.releases_run,
            view_digest: job.view_digest,
            entries: job.entries.into(),
            doubt: job.missing_since,
        }
    }
}

impl From<Job> for live::Job {
    fn from(job: Job) -> Self {
        Self {
            id: job.id,
            run: job.run,
            runner: job.pod,
            version: job.version,
            state: job.state.into(),
            delivery: job.delivery.into(),
            waiting: job.waiting.map(|Waiting { on, message, since }| live::Waiting {
                on: on.into(),
                message,
                since,
                position: None,
            }),
            stop: job.stop.map(|stop| live::Stop {
                cause: stop.cause.into(),
                is_delivered: stop.is_delivered,
                unconfirmed_since: stop.unheeded_since,
                progress: live::StopProgress::default(),
            }),
            outcome: job.ending.map(Into::into),
            capabilities: job.capabilities,
            created_at: job.created_at,
            accepted_at: job.accepted_at,
            ended_at: job.ended_at,
            queue_timeout: job.queue_timeout,
            timeout: job.timeout,
            retention: job.retention,
            releases_run: job.releases_run,
            view_digest: job.view_digest,
            entries: job.entries.into(),
            missing_since: job.doubt,
            polling: live::Polling::default(),
        }
    }
}

impl From<live::JobOutcome> for Ending {
    fn from(outcome: live::JobOutcome) -> Self {
        Self { state: outcome.state.into(), failure: outcome.failure.map(Into::into), error: outcome.error }
    }
}

impl From<Ending> for live::JobOutcome {
    fn from(ending: Ending) -> Self {
        Self { state: ending.state.into(), failure: ending.failure.map(Into::into), error: ending.error }
    }
}
