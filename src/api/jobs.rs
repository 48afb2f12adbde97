//! Dispatching, listing, polling and stopping jobs.

use std::time::Duration;

use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::lifecycle::{self as live, Job};
use domain::time::Timestamp;
use serde::Serialize;

use super::call::{Call, Reply};
use super::fit::{JobParts, fit};
use super::page::{DEFAULT_PAGE, Page};
use super::views::{Failure, JobState, Waiting};
use super::{ApiError, Response, filter};
use crate::service::job_extras::JobExtras;
use crate::service::jobs::{EntriesWanted, Jobs, StopOutcome};
use crate::service::{Caller, Permission, ServiceError};

pub(super) const MAX_WAIT_SECONDS: u64 = 55;
/// The largest whole number that JSON carries exactly.
pub(super) const MAX_VERSION: u64 = (1 << 53) - 1;

/// A job. It also has every field that its harness reports, such as `result` and `progress`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Job", extend("additionalProperties" = true)))]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    job_id: JobId,
    run_id: RunId,
    state: JobState,
    /// Increases with every change. Pass it as `after` to wait for the next change.
    pub version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
    /// Why it failed, was lost or was cancelled, in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// What the harness said that it supports. Absent means unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    capabilities: Option<Vec<String>>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Timestamp>,
    /// How many `spans`, `followUps` and `callMetrics` were discarded because they passed the job's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped_entries: Option<usize>,
    /// Set if `maxBytes` left something out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edgepool: Option<JobExtras>,
}

impl From<Job> for JobView {
    fn from(job: Job) -> Self {
        let (failure, error) = job.outcome.map(|outcome| (outcome.failure, outcome.error)).unwrap_or_default();
        Self {
            job_id: job.id,
            run_id: job.run,
            state: job.state.into(),
            version: job.version,
            waiting: job.waiting.map(Into::into),
            failure: failure.map(Into::into),
            error,
            capabilities: job.capabilities,
            created_at: job.created_at,
            accepted_at: job.accepted_at,
            ended_at: job.ended_at,
            dropped_entries: Some(job.entries.dropped).filter(|dropped| *dropped > 0),
            truncated: None,
            edgepool: None,
        }
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StopResult {
    outcome: StopOutcome,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct JobList {
    /// Without the fields that harnesses report, such as `result`, which can be large.
    jobs: Vec<JobView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// How a caller wants a job shown.
struct ViewOptions {
    entries: EntriesWanted,
    after: Option<u64>,
    drains: bool,
    max_bytes: Option<usize>,
    /// The caller stops reading at the job's end, so nothing can be deferred past it.
    trims_at_end: bool,
}

impl ViewOptions {
    fn of(call: &Call) -> Result<Self, ApiError> {
        let (after, drains) = (call.query.number("after", 0..=MAX_VERSION)?, call.query.flag("drain")?);
        if drains {
            call.caller.require(Permission::Dispatch)?;
        }
        let entries =
            if drains { EntriesWanted::Undrained } else { after.map_or(EntriesWanted::None, EntriesWanted::After) };
        let max_bytes =
            call.query.number("maxBytes", 1..=MAX_VERSION)?.map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        Ok(Self { entries, after, drains, max_bytes, trims_at_end: call.query.flag("trimAtEnd")? })
    }

    fn show(&self, jobs: &Jobs, caller: &Caller, status: u16, job: &Job) -> Reply {
        let (harness, entries) = jobs.reported(caller, job, self.entries)?;
        let is_last_read = self.trims_at_end && job.outcome.is_some();
        let mut parts = JobParts { own: own_view(jobs, caller, job)?, harness, entries };
        let available = parts.entries.len();
        if let Some(max_bytes) = self.max_bytes {
            fit(&mut parts, max_bytes, is_last_read);
        }
        let last = parts.entries.last().map(|entry| entry.version);
        if let Some(version) = last.filter(|_| self.drains) {
            jobs.mark_drained(caller, job, version)?;
        }
        // The caller's next `after` must not skip what was deferred.
        if let Some(after) = self.after.filter(|_| !self.drains && parts.entries.len() < available) {
            parts.own.version = last.unwrap_or(after);
        }
        Ok(Response::json_text(status, parts.to_json()))
    }
}

/// Without the harness's fields.
pub(super) fn own_view(jobs: &Jobs, caller: &Caller, job: &Job) -> Result<JobView, ServiceError> {
    Ok(JobView { edgepool: Some(jobs.extras(caller, job)?), ..job.clone().into() })
}

/// With the harness's fields, and without entries.
pub(super) fn parts(jobs: &Jobs, caller: &Caller, job: &Job) -> Result<JobParts, ServiceError> {
    let (harness, entries) = jobs.reported(caller, job, EntriesWanted::None)?;
    Ok(JobParts { own: own_view(jobs, caller, job)?, harness, entries })
}

pub(super) fn wait_time(call: &Call) -> Result<Duration, Invalid> {
    Ok(Duration::from_secs(call.query.number("wait", 0..=MAX_WAIT_SECONDS)?.unwrap_or(0)))
}

pub async fn dispatch(jobs: &Jobs, mut call: Call) -> Reply {
    // The gateway acts on this flag, and forwards a request with a wrong value for its error.
    call.query.flag("output")?;
    let (wait, options, new_job) = (wait_time(&call)?, ViewOptions::of(&call)?, call.take_json()?);
    let (job, is_new) = jobs.dispatch(&call.caller, new_job, wait, &call.request_id).await?;
    options.show(jobs, &call.caller, if is_new { 202 } else { 200 }, &job)
}

pub fn list(jobs: &Jobs, call: &Call) -> Reply {
    let state = call.query.one_of("state", &live::JobState::ALL, live::JobState::as_str)?;
    let (filter, page) = (filter::read(&call.query)?, Page::of(&call.query, DEFAULT_PAGE)?);
    let mut found = jobs.list(&call.caller, filter, state, page.below_cursor(&call.query)?)?;
    let next_cursor = page.cut(&mut found).map(|(number, _)| number.to_string());
    let views = found.iter().map(|(_, job)| own_view(jobs, &call.caller, job));
    Ok(Response::json(200, &JobList { jobs: views.collect::<Result<_, _>>()?, next_cursor }))
}

pub async fn poll(jobs: &Jobs, call: Call) -> Reply {
    let (wait, options) = (wait_time(&call)?, ViewOptions::of(&call)?);
    let job = jobs.poll(&call.caller, &call.parameter("jobId")?, wait, options.after).await?;
    options.show(jobs, &call.caller, 200, &job)
}

pub async fn stop(jobs: &Jobs, call: Call) -> Reply {
    let (id, releases) = (call.parameter("jobId")?, call.query.flag("release")?);
    let outcome = if releases { jobs.release_run_of(&call.caller, id)? } else { jobs.stop(&call.caller, &id).await? };
    Ok(Response::json(200, &StopResult { outcome }))
}
