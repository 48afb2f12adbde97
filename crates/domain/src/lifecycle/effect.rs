//! The I/O that a lifecycle asks of its backend, and the results that come back.

use std::rc::Rc;
use std::time::Duration;

use protocol::frames::Sizes;

use super::source::{ReposReady, Source};
use super::{Failure, JobOutcome, PodEvents, PodObservation, PodVariant, Report, RunnerSpec, Step, WaitOn};
use crate::backoff::backoff;
use crate::ids::{JobId, RunId};
use crate::time::Timestamp;

/// One piece of I/O for one pod or pool slot. Each has at most one in flight, and it may be cancelled halfway.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    CreatePod,
    GetPod,
    /// Lists the Events of a pod that is slow to start.
    ReadEvents,
    /// Calls the harness's `/health`. No job is sent before that answers, so a start can time out with nothing sent.
    CheckHealth,
    /// `is_first` is true if no earlier post of the job can have arrived.
    SendJob {
        job: JobId,
        is_first: bool,
    },
    PollJob(JobId),
    StopJob(JobId),
    /// Fetches the end of a container's log before the pod is deleted. `None` is the harness's container.
    SaveLog {
        container: Option<String>,
        /// Its Events are listed at the same time, as they may have the real cause of its failure.
        reads_events: bool,
    },
    DeletePod,
    /// Tells a manifest pool to drop the job.
    ReleaseJob(JobId),
    /// Tells the harness that a manifest pool's runs share to remove this run's folder.
    RemoveFolder,
    CreateClaim,
    GetClaim,
    DeleteClaim,
}

impl Effect {
    /// The unfinished job that it is about.
    pub fn job(&self) -> Option<&JobId> {
        match self {
            Self::SendJob { job, .. } | Self::PollJob(job) | Self::StopJob(job) => Some(job),
            Self::CreatePod
            | Self::GetPod
            | Self::ReadEvents
            | Self::CheckHealth
            | Self::SaveLog { .. }
            | Self::DeletePod
            | Self::ReleaseJob(_)
            | Self::RemoveFolder
            | Self::CreateClaim
            | Self::GetClaim
            | Self::DeleteClaim => None,
        }
    }

    /// Whether it needs a running harness, or a pool that still takes jobs.
    pub fn calls_harness(&self) -> bool {
        *self == Self::CheckHealth || self.job().is_some()
    }
}

/// An effect, with all that a backend needs to know to carry it out.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "these are independent")]
pub struct EffectRequest {
    pub effect: Effect,
    pub connection: u64,
    pub run: Option<RunId>,
    pub pod_name: String,
    pub uid: Option<String>,
    pub variant: PodVariant,
    /// A new pod's `activeDeadlineSeconds`.
    pub lifetime: Duration,
    /// The previous call for this pod failed, so this one is likely to hang.
    pub is_retry: bool,
    /// An earlier poll of the effect's job has succeeded.
    pub has_view: bool,
    /// A request is waiting for news of one of the runner's jobs.
    pub is_watched: bool,
    /// Unfinished jobs are waiting for this effect.
    pub has_jobs: bool,
    /// The pod's channel is open, so a call to its harness needs no connection.
    pub has_channel: bool,
    /// The claim that the pod mounts, or that the effect is about.
    pub claim: Option<ClaimRequest>,
    /// The pod has not been ready for this owner yet.
    pub is_starting: bool,
    pub was_warm: bool,
    pub source: Option<Rc<Source>>,
    /// For a create: the nodes that have the pool's mirrors. The engine sets this.
    pub preferred_nodes: Vec<String>,
}

#[derive(Debug)]
pub struct ClaimRequest {
    pub name: String,
    pub uid: Option<String>,
    /// No pod has been ready on it yet.
    pub is_new: bool,
    /// An earlier pod on it, which must be seen gone before the claim is used again.
    pub unseen_pod: Option<String>,
}

impl EffectRequest {
    pub(super) fn new(effect: Effect, connection: u64) -> Self {
        Self {
            effect,
            connection,
            run: None,
            pod_name: String::new(),
            uid: None,
            variant: PodVariant::default(),
            lifetime: Duration::ZERO,
            is_retry: false,
            has_view: false,
            is_watched: false,
            has_jobs: false,
            has_channel: false,
            claim: None,
            is_starting: false,
            was_warm: false,
            source: None,
            preferred_nodes: Vec::new(),
        }
    }
}

/// Something that an effect found out. A result about a job concerns the effect's job.
#[derive(Clone, Debug)]
pub enum EffectResult {
    /// The effect succeeded and has nothing more to say.
    Done,
    /// The harness's health lists no channel.
    NoChannel,
    ReposReady(ReposReady),
    PodSeen(Box<PodObservation>),
    /// The apiserver says that there is no such pod.
    PodNotFound,
    EventsRead(PodEvents),
    /// The claim has the request's UID or the workspace's label.
    ClaimSeen {
        uid: String,
        is_deleting: bool,
    },
    ClaimNotFound,
    /// Why the claim of a pod that has no node yet has no volume, if that is what the pod waits for.
    ClaimUnbound(Option<String>),
    QuotaExceeded(String),
    /// The pod, its claim or its checkout has failed for good, so the jobs that were not sent yet cannot start.
    CannotStart(Failure),
    JobAccepted {
        capabilities: Option<Vec<String>>,
    },
    JobReported(Report),
    /// The harness keeps the job's output, and has this much of it.
    OutputSize(Sizes),
    /// The job is over without a final report, as when the harness refuses it.
    JobEnded(JobOutcome),
    /// The harness or the pool says that it has no such job.
    JobNotFound(CallFailure),
    /// A manifest pool refused the `release` request for good, as with a 409. A `ReleaseJob` is then not sent again.
    ReleaseRefused {
        job: JobId,
        message: String,
    },
    LogFetched(Option<String>),
    /// The effect failed, and certainly changed nothing.
    NotSent(CallFailure),
    /// The effect failed, but may have taken place.
    Failed(CallFailure),
}

impl EffectResult {
    pub fn call_failure(&self) -> Option<&CallFailure> {
        match self {
            Self::Failed(failure) | Self::NotSent(failure) | Self::JobNotFound(failure) => Some(failure),
            _ => None,
        }
    }
}

/// A failed call that is worth retrying.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallFailure {
    /// Who is at fault. Callers see it as the job's `waiting.on`.
    pub on: WaitOn,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The answer was HTTP 429.
    pub is_throttled: bool,
    /// Set for an answer that makes no sense. The job fails with this after several such answers in a row.
    pub bad_answer: Option<Box<Failure>>,
    /// Set where a Worker can never reach the address. Unsent jobs fail with this at once.
    pub unreachable: Option<Box<Failure>>,
}

impl CallFailure {
    pub fn new(on: WaitOn, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { on, message, retry_after: None, is_throttled: false, bad_answer: None, unreachable: None }
    }
}

/// The backoff after failed calls. It is not stored, so after a restart everything is tried at once.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub last_failure: Option<CallFailure>,
    /// How many calls in a row have failed.
    pub failures: u32,
    pub at: Timestamp,
}

impl Retry {
    pub fn record_failure(&mut self, failure: CallFailure, step: &Step) {
        self.failures = self.failures.saturating_add(1);
        self.at = step.now + backoff(self.failures, step.random[0], failure.retry_after);
        self.last_failure = Some(failure);
    }

    pub fn reason(&self) -> Option<(WaitOn, &str)> {
        self.last_failure.as_ref().map(|failure| (failure.on, failure.message.as_str()))
    }
}

/// The state of the calls for one pod or pool slot. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    /// Clearing this cancels the effect, and its results are dropped.
    pub in_flight: Option<Effect>,
    pub retry: Retry,
}

impl Calls {
    /// Marks the effect as in flight, and returns the request for it.
    pub(super) fn start(&mut self, effect: Effect, name: &str, spec: &RunnerSpec, step: &Step) -> EffectRequest {
        self.in_flight = Some(effect.clone());
        EffectRequest {
            run: step.run.clone(),
            pod_name: name.to_owned(),
            variant: spec.variant.clone(),
            source: spec.source.clone(),
            lifetime: spec.timeouts.max_lifetime,
            is_retry: self.retry.last_failure.is_some(),
            ..EffectRequest::new(effect, spec.connection)
        }
    }
}
