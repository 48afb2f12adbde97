//! Listing, following and releasing runs, and their logs.

use serde::Serialize;

use super::call::{Call, Reply};
use super::error::ApiError;
use super::jobs::{MAX_VERSION, wait_time};
use super::page::Page;
use super::{Body, Response};
use crate::backend::kubernetes::LogQuery;
use crate::ids::{JobId, RunId};
use crate::input::Invalid;
use crate::kube::names::is_dns_label;
use crate::run::{
    Condition, ContainerStatus, Failure, Hosting, JobState, Phase, Pod, Run, Stage, WaitOn, Waiting, WaitingContainer,
};
use crate::time::Timestamp;
use crate::workspace::WorkspaceError;

const DEFAULT_PAGE: u16 = 50;
const JOBS_SHOWN: usize = 1000;
const JOBS_SHOWN_IN_LIST: usize = 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Run"))]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    run_id: RunId,
    phase: Phase,
    version: u64,
    /// Oldest first, earlier generations included. A manifest pool has none.
    pods: Vec<PodView>,
    /// The latest 1000, or 20 in a list; oldest first.
    jobs: Vec<JobSummary>,
    /// Set where the run has earlier jobs than those shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    has_earlier_jobs: Option<bool>,
    created_at: Timestamp,
    /// When it will be released, unless a job or a keepalive comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_expires_at: Option<Timestamp>,
    /// When its last pod was gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct JobSummary {
    job_id: JobId,
    state: JobState,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Pod"))]
#[serde(rename_all = "camelCase")]
struct PodView {
    name: String,
    #[serde(rename = "podUID", skip_serializing_if = "Option::is_none")]
    pod_uid: Option<String>,
    /// The image variant, as in a job's `options.image`.
    image: String,
    /// The key of `resourcesBySize` that applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<String>,
    generation: u32,
    /// `Queued`, `Creating`, `Starting`, `Ready`, `Deleting` or `Gone`.
    stage: &'static str,
    /// It came from the warm pool.
    warm: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    conditions: Vec<Condition>,
    waiting: Vec<WaitingContainer>,
    containers: Vec<ContainerStatus>,
    /// Why it was lost, or never started.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
    queued_at: Timestamp,
    /// When it got its slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    admitted_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    placed_at: Option<Timestamp>,
    /// When its harness first answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    ready_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gone_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunList {
    runs: Vec<RunView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

fn show(call: &Call, run: Run, jobs_shown: usize) -> Result<RunView, ApiError> {
    let run_id = run.id.clone().ok_or(WorkspaceError::UnknownRun)?;
    let jobs = call.workspace.jobs_of(&run_id, jobs_shown + 1)?;
    let has_earlier_jobs = (jobs.len() > jobs_shown).then_some(true);
    let jobs = jobs.into_iter().take(jobs_shown).rev().map(|job| JobSummary {
        job_id: job.id,
        state: job.state,
        waiting: job.waiting,
        error: job.ending.and_then(|ending| ending.error),
        created_at: job.created_at,
        accepted_at: job.accepted_at,
        ended_at: job.ended_at,
    });
    let jobs: Vec<_> = jobs.collect();
    // A stored run comes without its jobs, and so always looks idle.
    let idle_expires_at = run.idle_deadline().filter(|_| jobs.iter().all(|job| job.ended_at.is_some()));
    let Run { version, created_at, ended_at, .. } = run;
    let phase = run.phase();
    let pods = run.pods.into_iter().filter(|pod| pod.hosting == Hosting::Pod).map(show_pod).collect();
    Ok(RunView { run_id, phase, version, pods, jobs, has_earlier_jobs, created_at, idle_expires_at, ended_at })
}

fn show_pod(pod: Pod) -> PodView {
    let failure = pod.loss.and_then(|loss| loss.ending.failure);
    let mut conditions = pod.status.conditions;
    let mut set = |kind: &str, status: &str, reason: &str, message: &str| {
        conditions.retain(|known| known.kind != kind);
        conditions.push(Condition {
            kind: kind.into(),
            status: status.into(),
            reason: Some(reason.into()),
            message: Some(message.into()),
        });
    };
    let quota = pod.activity.retry.trouble.as_ref().filter(|trouble| trouble.on == WaitOn::Quota);
    if let Some(trouble) = quota.filter(|_| pod.stage == Stage::Creating) {
        set("Scheduled", "False", "QuotaExceeded", &trouble.message);
    }
    if let Some(failure) = &failure {
        set("Ready", "False", &failure.reason, &failure.message);
        set("Lost", "True", &failure.reason, &failure.message);
    }
    PodView {
        name: pod.name,
        pod_uid: pod.uid,
        image: pod.shape.variant,
        size: pod.shape.size,
        generation: pod.generation,
        stage: pod.stage.name(),
        warm: pod.was_warm,
        node: pod.status.node,
        conditions,
        waiting: pod.status.waiting,
        containers: pod.status.containers,
        failure,
        queued_at: pod.ticket.enqueued_at,
        admitted_at: pod.granted_at,
        placed_at: pod.placed_at,
        ready_at: pod.ready_at,
        gone_at: pod.gone_at,
    }
}

pub fn list(call: &Call) -> Reply {
    let phase = call.query.text("phase").map(|text| {
        let phase = Phase::ALL.into_iter().find(|phase| phase.as_str().eq_ignore_ascii_case(text.trim()));
        phase
            .ok_or_else(|| Invalid::at("phase", format!("must be one of {}", Phase::ALL.map(Phase::as_str).join(", "))))
    });
    let cursor = call.query.number("cursor", 1..=MAX_VERSION);
    let before = cursor.map_err(|_| Invalid::at("cursor", "must be the nextCursor of an earlier page"))?;
    let page = Page::of(&call.query, DEFAULT_PAGE)?;
    let mut runs =
        call.workspace.runs(&call.caller, phase.transpose()?, before.unwrap_or(MAX_VERSION), page.rows_to_read())?;
    let next_cursor = page.cut(&mut runs).map(|last| last.number.to_string());
    let runs = runs.into_iter().map(|run| show(call, run, JOBS_SHOWN_IN_LIST)).collect::<Result<_, _>>()?;
    Ok(Response::json(200, &RunList { runs, next_cursor }))
}

pub async fn read(call: Call) -> Reply {
    let (wait, after) = (wait_time(&call)?, call.query.number("after", 0..=MAX_VERSION)?);
    let is_enough = |run: &Run| after.map_or(run.ended_at.is_some(), |after| run.version > after);
    let run = call.workspace.await_run(&call.caller, &call.id()?, wait, is_enough).await?;
    Ok(Response::json(200, &show(&call, run, JOBS_SHOWN)?))
}

pub fn keep_alive(call: &Call) -> Reply {
    let run = call.workspace.keep_alive(&call.caller, &call.id()?)?;
    Ok(Response::json(200, &show(call, run, JOBS_SHOWN)?))
}

pub fn release(call: &Call) -> Reply {
    call.workspace.release(&call.caller, &call.id()?)?;
    Ok(Response::empty(204))
}

pub async fn logs(call: Call) -> Reply {
    let text = |name| call.query.text(name).map(|text| text.trim().to_owned());
    let query = LogQuery {
        container: text("container"),
        tail_lines: call.query.number("tailLines", 0..=1_000_000)?,
        since_time: text("sinceTime").map(|time| since_time(&time)).transpose()?,
        follow: call.query.flag("follow")?,
        timestamps: call.query.flag("timestamps")?,
    };
    if query.container.as_deref().is_some_and(|name| !is_dns_label(name)) {
        return Err(Invalid::at("container", "is not a container's name").into());
    }
    let run = call.workspace.run(&call.caller, &call.id()?)?;
    Ok(match call.workspace.logs(&run, text("image").as_deref(), &query).await? {
        Some(body) => Response { body: Body::Stream(body), ..Response::empty(200) }
            .header("content-type", "text/plain; charset=utf-8")
            // Compression would hold lines back until its buffer is full.
            .header("content-encoding", "identity"),
        None => Response::empty(204),
    })
}

/// Takes epoch milliseconds, like every other time here, or RFC 3339, like Kubernetes.
fn since_time(text: &str) -> Result<String, Invalid> {
    // An offset's `+` arrives as a space unless it was percent-encoded.
    let time = text.parse().ok().map(Timestamp).or_else(|| crate::kube::pod::parse_time(&text.replace(' ', "+")));
    let time = time.filter(|time| (0..253_402_300_800_000).contains(&time.0));
    time.map(Timestamp::rfc3339)
        .ok_or_else(|| Invalid::at("sinceTime", "must be epoch milliseconds or an RFC 3339 time"))
}

pub fn stats(call: &Call) -> Reply {
    Ok(Response::json(200, &call.workspace.stats()?))
}
