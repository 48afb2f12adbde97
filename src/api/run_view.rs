//! A run as callers see it, with its pods and jobs.

use domain::convert::each;
use domain::exec_spec::Notice;
use domain::ids::{JobId, RunId};
use domain::labels::Labels;
use domain::lifecycle::source::{Repos, STALE_NOTICE};
use domain::lifecycle::{self as live, Job, Placement, PodStatus, Run, Runner, Stage, Target, WaitOn};
use domain::time::Timestamp;
use serde::Serialize;

use super::views::{Condition, ContainerStatus, Failure, JobState, Phase, Waiting, WaitingContainer};
use crate::service::Details;
use crate::service::job_extras::JobNotice;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Run"))]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    run_id: RunId,
    phase: Phase,
    /// Absent unless one of its jobs failed or was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Outcome>,
    /// A change here does not raise `version`.
    labels: Labels,
    /// `admin`, or the id of the token that started it. Absent for a run from before that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    created_by: Option<String>,
    /// That token's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    created_by_name: Option<String>,
    version: u64,
    /// For a run that was opened without a job: why its pod is not ready yet. A change here does not raise `version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    /// Oldest first, including pods that have ended. A manifest pool has none.
    pods: Vec<PodView>,
    /// The latest 1000, or 20 in a list; oldest first.
    jobs: Vec<JobSummary>,
    /// Set where the run has earlier jobs than those shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    has_earlier_jobs: Option<bool>,
    created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    /// A `repo_stale` for each mirror whose fetch failed as its latest pod started. The answer that opens the run may
    /// also have an `unknown_size`. Absent if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notices: Option<Vec<JobNotice>>,
    /// Present while its files are in a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    persistent: Option<Persistent>,
    /// For an E2B sandbox: when it times out. Activity does not extend this.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    /// When it will be released, or paused if it is persistent, unless a job or a keepalive comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    idle_expires_at: Option<Timestamp>,
    /// When its last pod was gone, and it no longer had a volume claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Source {
    repo: String,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    git_ref: Option<String>,
    /// What was checked out. Absent until a pod is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Persistent {
    /// The name of its PersistentVolumeClaim.
    claim: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_at: Option<Timestamp>,
    /// When it will be released and its files deleted, unless it is resumed first.
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "RunOutcome"))]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Failed,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct JobSummary {
    job_id: JobId,
    state: JobState,
    /// Set from when a caller or its `timeoutSeconds` asked for a stop, until the job ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_requested: Option<bool>,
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
    /// Increases each time that the run starts again without its files.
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

impl RunView {
    /// `jobs` are the run's latest, newest first. If there are more than `jobs_shown`, the rest are left out.
    pub fn new(
        run: Run,
        (details, has_failed): (Details, bool),
        waiting: Option<live::Waiting>,
        jobs: Vec<Job>,
        jobs_shown: usize,
    ) -> Self {
        let has_earlier_jobs = (jobs.len() > jobs_shown).then_some(true);
        let jobs = jobs.into_iter().take(jobs_shown).rev().map(|job| JobSummary {
            stop_requested: job.is_stopping().then_some(true),
            job_id: job.id,
            state: job.state.into(),
            waiting: job.waiting.map(Into::into),
            error: job.outcome.and_then(|outcome| outcome.error),
            created_at: job.created_at,
            accepted_at: job.accepted_at,
            ended_at: job.ended_at,
        });
        let jobs: Vec<_> = jobs.collect();
        let Repos { source, commit, notices, .. } = run.repos.as_deref().cloned().unwrap_or_default();
        let source = source.map(|it| Source { repo: it.repo.clone(), git_ref: it.git_ref.clone(), commit });
        let stale = |message| JobNotice::from(Notice { code: STALE_NOTICE.to_owned(), message });
        let notices = (!notices.is_empty()).then(|| notices.into_iter().map(stale).collect());
        let idle_expires_at = run.idle_deadline();
        let (phase, waiting) = (run.phase().into(), waiting.map(Into::into));
        let Run { id: run_id, version, created_at, ended_at, runners, volume, sandbox, .. } = run;
        let persistent = volume.map(|it| Persistent {
            paused_at: it.paused_at,
            paused_until: it.expires_at(),
            claim: it.claim.name,
        });
        let pods = runners.into_iter().filter(|it| it.placement.target() == Target::Pod).map(PodView::new).collect();
        let (created_by, created_by_name) = details.creator.map(|actor| (actor.id, actor.name)).unzip();
        Self {
            run_id,
            phase,
            outcome: has_failed.then_some(Outcome::Failed),
            labels: details.labels,
            created_by,
            created_by_name,
            version,
            waiting,
            pods,
            jobs,
            has_earlier_jobs,
            source,
            notices,
            created_at,
            persistent,
            expires_at: sandbox.and_then(|sandbox| sandbox.ends_at),
            idle_expires_at,
            ended_at,
        }
    }
}

impl PodView {
    /// A runner that is still queued is shown as the pod that it will get.
    fn new(runner: Runner) -> Self {
        let (placement, pod) = (&runner.placement, runner.placement.pod());
        let failure = placement.failure().and_then(|failure| failure.outcome.failure.clone());
        let PodStatus { node, mut conditions, waiting, containers } =
            pod.map(|pod| PodStatus::clone(&pod.status)).unwrap_or_default();
        let mut set = |kind: &str, status: &str, reason: &str, message: &str| {
            let (reason, message) = (Some(reason.into()), Some(message.into()));
            conditions.retain(|known| known.kind != kind);
            conditions.push(live::Condition { kind: kind.into(), status: status.into(), reason, message });
        };
        let creating = pod.filter(|pod| pod.stage == Stage::Creating);
        if let Some((WaitOn::Quota, message)) = creating.and_then(|pod| pod.calls.retry.reason()) {
            set("Scheduled", "False", "QuotaExceeded", message);
        }
        if let Some(failure) = &failure {
            set("Ready", "False", &failure.reason, &failure.message);
            set("Lost", "True", &failure.reason, &failure.message);
        }
        let left_queue_at = if let Placement::Queue(place) = placement { place.left_at } else { None };
        Self {
            name: placement.name().to_owned(),
            pod_uid: pod.and_then(|pod| pod.uid.clone()),
            image: runner.spec.variant.image,
            size: runner.spec.variant.size,
            generation: runner.generation,
            stage: placement.stage().as_str(),
            warm: pod.is_some_and(|pod| pod.was_warm),
            node,
            conditions: each(conditions),
            waiting: each(waiting),
            containers: each(containers),
            failure: failure.map(Into::into),
            queued_at: runner.ticket.enqueued_at,
            admitted_at: pod.and_then(|pod| pod.granted_at),
            placed_at: placement.placed_at(),
            ready_at: placement.ready_at(),
            gone_at: pod.and_then(|pod| pod.gone_at).or(left_queue_at),
        }
    }
}
