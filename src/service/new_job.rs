//! The body of a dispatch, and its checks.

use std::time::Duration;

use domain::admission::{Dependency, Priority};
use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::job_spec::{JobSpec, RawObject};
use domain::labels::{self, Labels};
use domain::time::Timestamp;
use serde::Deserialize;

use super::Caller;
use super::new_source::NewSource;
use crate::engine::{JobRequest, RunRequest};

const MAX_OPTION_CHARS: usize = 200;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewJob {
    /// Sending the same id again starts nothing: the first spec wins.
    job_id: JobId,
    /// Jobs of a run share a pod. By default `spec.executionId`, else the job's id.
    run_id: Option<RunId>,
    /// `agent` by default. The reference harness serves `exec`.
    kind: Option<String>,
    /// What to run. It is passed to the harness, with `jobId` and `kind` added. For `exec`, see docs/harness.md.
    spec: RawObject,
    options: Option<JobOptions>,
    source: Option<NewSource>,
    priority: Option<Priority>,
    dependency: Option<Dependency>,
    /// Up to 32, to find the job by. A job that starts a run gives them to the run too.
    labels: Option<Labels>,
}

/// An empty string counts as absent.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobOptions {
    /// An image variant: `default`, `ui`, `deploy` or a key of `imageVariants`. A run has one pod for each.
    image: Option<String>,
    /// A key of `resourcesBySize`. An unknown one gets the default, and a notice. A pod keeps the size of its first job.
    instance_size: Option<String>,
    /// A key of `resourcesBySize`, used if `instanceSize` matches none. A manifest pool gets it as
    /// `{{input.instanceType}}`.
    instance_type_id: Option<String>,
    /// Passed on to a manifest pool.
    provider: Option<String>,
    /// Start a fresh pod if the run's is lost, in place of answering 409.
    replace_lost_pod: Option<bool>,
    /// Refuses the job unless the run still has its files: 404 for an unknown run, and 409 for one that is not paused
    /// and has no pod of this image.
    require_live_run: Option<bool>,
    /// Release the run when this job has ended, and its other jobs have too.
    release_when_done: Option<bool>,
    /// Stop the job this long after its harness accepted it.
    timeout_seconds: Option<u32>,
    /// Overrides the pool's `queueTimeoutSeconds`.
    queue_timeout_seconds: Option<u32>,
    /// Keep the working directory in a claim, so that the run can be paused. The pool must have `storage`.
    persistent: Option<bool>,
}

impl NewJob {
    pub(super) fn check(self, caller: &Caller, now: Timestamp) -> Result<(JobRequest, JobSpec), Invalid> {
        let run = self.run_id()?;
        self.labels.iter().try_for_each(labels::check)?;
        let options = self.options.unwrap_or_default();
        let timeout = seconds("options.timeoutSeconds", options.timeout_seconds)?;
        let queue_timeout = seconds("options.queueTimeoutSeconds", options.queue_timeout_seconds)?;
        let image = word("options.image", options.image)?;
        let instance_size = word("options.instanceSize", options.instance_size)?;
        let instance_type_id = word("options.instanceTypeId", options.instance_type_id)?;
        let provider = word("options.provider", options.provider)?;
        let kind = word("kind", self.kind)?.unwrap_or_else(|| "agent".to_owned());
        let request = JobRequest {
            job: self.job_id.clone(),
            run: RunRequest {
                image: image.clone(),
                sizes: [instance_size, instance_type_id.clone()],
                labels: self.labels,
                source: self.source.map(NewSource::check).transpose()?,
                replaces_lost_pod: options.replace_lost_pod.unwrap_or(false),
                requires_runner: options.require_live_run.unwrap_or(false),
                queue_timeout,
                is_persistent: options.persistent.unwrap_or(false),
                ..RunRequest::new(run, caller.ticket(self.priority, self.dependency, now), caller.share())
            },
            releases_run: options.release_when_done.unwrap_or(false),
            timeout,
        };
        Ok((request, JobSpec { job: self.job_id, kind, spec: self.spec, image, instance_type_id, provider }))
    }

    fn run_id(&self) -> Result<RunId, Invalid> {
        let execution = self.spec.get("executionId").and_then(|id| serde_json::from_str::<String>(id.get()).ok());
        match (&self.run_id, execution.filter(|id| !id.is_empty())) {
            (Some(run), _) => Ok(run.clone()),
            (None, Some(id)) => RunId::try_from(id).map_err(|fault| Invalid::at("spec.executionId", fault)),
            (None, None) => Ok(self.job_id.clone().into()),
        }
    }
}

pub(super) fn seconds(path: &str, seconds: Option<u32>) -> Result<Option<Duration>, Invalid> {
    match seconds {
        Some(0) => Err(Invalid::at(path, "must be at least 1; leave it out for the default")),
        seconds => Ok(seconds.map(|seconds| Duration::from_secs(seconds.into()))),
    }
}

pub(super) fn word(path: &str, text: Option<String>) -> Result<Option<String>, Invalid> {
    let Some(text) = text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()) else { return Ok(None) };
    if text.chars().count() > MAX_OPTION_CHARS {
        return Err(Invalid::at(path, format!("must be at most {MAX_OPTION_CHARS} characters long")));
    }
    Ok(Some(text))
}
