//! One Kubernetes pod, from its create to its deletion. It knows nothing of jobs.

mod events;
mod plan;
mod results;

use std::rc::Rc;
use std::time::Duration;

use self::events::StartEvents;
use super::{CallFailure, Calls, ClaimNeed, Effect, PodFailure, PodStatus, StageName, StartBlocker, Step, WaitOn};
use crate::time::Timestamp;

/// How long after a create got no answer the pod may still appear.
pub const LATE_CREATE_TIME: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its name is stored. It may or may not exist yet.
    Creating,
    /// It exists, and its harness has not answered yet.
    Starting,
    Ready,
    Deleting(Deletion),
    /// A create of this name got no answer. If the pod appears before `until`, it is deleted.
    CreateUnconfirmed {
        until: Timestamp,
    },
    Gone,
}

impl Stage {
    pub fn name(&self) -> StageName {
        match self {
            Self::Creating => StageName::Creating,
            Self::Starting => StageName::Starting,
            Self::Ready => StageName::Ready,
            Self::Deleting(_) => StageName::Deleting,
            Self::CreateUnconfirmed { .. } => StageName::CreateUnconfirmed,
            Self::Gone => StageName::Gone,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "these become true in any order")]
pub struct Deletion {
    pub since: Timestamp,
    /// The log's tail has been fetched, or is not needed. The delete is sent only after that.
    pub is_log_saved: bool,
    /// The apiserver has accepted a delete of the pod.
    pub is_accepted: bool,
    /// The apiserver has shown that the pod is ending. Until then, a job that was sent may still be running.
    pub is_confirmed: bool,
    /// The pod is still there after 60 s. Its slot is free again.
    pub is_overdue: bool,
}

/// What is known of the pod in the cluster. It is not stored, and the defaults are the safe reading after a restart.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are independent")]
pub struct Tracking {
    /// No create of this name has succeeded or can still succeed, so it is safe to send one.
    pub is_surely_absent: bool,
    /// The namespace's quota is full. The scheduler says when to try the create again.
    pub waits_for_quota: bool,
    pub has_address: bool,
    /// A list or the watch suggested that the pod is gone, so GET it before doing anything else.
    pub needs_recheck: bool,
    /// Its harness has no channel, or refused to open it.
    pub lacks_channel: bool,
    /// Its channel is open. The engine sets this before each change.
    pub has_channel: bool,
    pub seen_version: Option<u64>,
    pub seen_at: Timestamp,
    /// A connection test is using the pod until this time.
    pub in_use_until: Timestamp,
    pub events: StartEvents,
    /// Its run sets this before each choice of effects.
    pub claim_need: ClaimNeed,
    /// Why its claim has no volume, and since when that is known.
    pub unbound_claim: Option<Box<(String, Timestamp)>>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    /// Each name is created at most once. After a create that got no answer, the pod takes a new name.
    pub name: String,
    pub uid: Option<String>,
    pub stage: Stage,
    pub status: Rc<PodStatus>,
    /// With the time when it was first seen.
    pub blocker: Option<Box<(StartBlocker, Timestamp)>>,
    pub failure: Option<Box<PodFailure>>,
    pub was_warm: bool,
    /// When it got a slot. `None` for a pod that is only known in order to delete it.
    pub granted_at: Option<Timestamp>,
    /// When it was first seen on a node.
    pub placed_at: Option<Timestamp>,
    pub ready_at: Option<Timestamp>,
    pub gone_at: Option<Timestamp>,
    pub calls: Calls,
    pub tracking: Tracking,
}

impl Pod {
    /// A pod that has just got a slot, and is yet to be created.
    pub fn create(name: String, step: &mut Step) -> Self {
        let mut pod = Self::new(name, Stage::Creating, step);
        (pod.granted_at, pod.tracking.is_surely_absent) = (Some(step.now), true);
        pod
    }

    /// A name to watch until `until`. A pod that appears under it is deleted.
    pub fn unconfirmed(name: String, until: Timestamp, step: &mut Step) -> Self {
        let mut pod = Self::new(name, Stage::CreateUnconfirmed { until }, step);
        pod.tracking.seen_at = step.now;
        pod
    }

    /// A warm pod as its new run gets it. Its health is checked again, so that no job is sent to a dead one.
    pub(super) fn claim(warm: &Self, step: &mut Step) -> Self {
        let seen_version = warm.tracking.seen_version;
        Self {
            uid: warm.uid.clone(),
            status: warm.status.clone(),
            was_warm: true,
            granted_at: Some(step.now),
            placed_at: Some(step.now),
            tracking: Tracking { has_address: true, seen_version, seen_at: step.now, ..Tracking::default() },
            ..Self::new(warm.name.clone(), Stage::Starting, step)
        }
    }

    fn new(name: String, stage: Stage, step: &mut Step) -> Self {
        step.note_stage(&name, stage.name(), None);
        Self {
            name,
            uid: None,
            stage,
            status: Rc::default(),
            blocker: None,
            failure: None,
            was_warm: false,
            granted_at: None,
            placed_at: None,
            ready_at: None,
            gone_at: None,
            calls: Calls::default(),
            tracking: Tracking::default(),
        }
    }

    pub fn is_active(&self) -> bool {
        self.stage.name().is_active()
    }

    /// A claimed warm pod keeps its channel while it starts again.
    pub fn wants_channel(&self) -> bool {
        let is_claimed = self.stage == Stage::Starting && self.was_warm && self.tracking.has_channel;
        (self.stage == Stage::Ready || is_claimed) && !self.tracking.lacks_channel
    }

    pub fn holds_slot(&self) -> bool {
        match &self.stage {
            Stage::Creating | Stage::Starting | Stage::Ready => true,
            Stage::Deleting(deletion) => !deletion.is_overdue && self.granted_at.is_some(),
            Stage::CreateUnconfirmed { .. } | Stage::Gone => false,
        }
    }

    pub fn wait_for_quota(&mut self, message: &str) {
        self.tracking.waits_for_quota = true;
        self.calls.retry.last_failure = Some(CallFailure::new(WaitOn::Quota, message));
    }

    /// Makes a GET of the pod its next effect. A call to its harness is cancelled, as it would only hang.
    pub fn request_recheck(&mut self) {
        self.tracking.needs_recheck = true;
        self.calls.in_flight.take_if(|effect| effect.calls_harness());
    }

    pub fn begin_deletion(&mut self, step: &mut Step) {
        if !self.is_active() {
            return;
        }
        if self.uid.is_none() && self.tracking.is_surely_absent {
            return self.mark_gone(step);
        }
        self.enter_deleting(step);
    }

    pub fn mark_gone(&mut self, step: &mut Step) {
        self.set_stage(Stage::Gone, step);
        (self.gone_at, self.calls, self.tracking) = (Some(step.now), Calls::default(), Tracking::default());
    }

    /// Only the first failure is kept, as later ones follow from it.
    pub(super) fn fail(&mut self, failure: PodFailure, step: &mut Step) {
        if self.is_active() {
            self.failure = Some(Box::new(failure));
            self.begin_deletion(step);
        }
    }

    pub(super) fn deletion_mut(&mut self) -> Option<&mut Deletion> {
        if let Stage::Deleting(deletion) = &mut self.stage { Some(deletion) } else { None }
    }

    /// Why the pod is not ready, for callers to see.
    pub(super) fn progress(&self) -> (WaitOn, &'static str) {
        if self.placed_at.is_none() {
            let for_claim = self.tracking.claim_need.progress();
            for_claim.unwrap_or((WaitOn::Node, "the pod is being created and placed on a node"))
        } else if self.stage == Stage::Starting && !self.tracking.has_address {
            (
                WaitOn::Image,
                "the pod's containers are starting, once their images are pulled and any Secret or ConfigMap that they mount exists",
            )
        } else {
            (WaitOn::Harness, "the harness has not answered yet")
        }
    }

    pub(super) fn blocker_reason(&self) -> Option<(WaitOn, &str)> {
        let in_status = self.blocker.as_deref().map(|(blocker, _)| (blocker.on, blocker.message.as_str()));
        let of_claim = self.unbound_claim().map(|(message, _)| (WaitOn::Volume, message.as_str()));
        of_claim.or(in_status).or_else(|| Some((WaitOn::Image, self.problem_in_events()?)))
    }

    /// A pod gets a node only once its claim is bound.
    fn unbound_claim(&self) -> Option<&(String, Timestamp)> {
        self.tracking.unbound_claim.as_deref().filter(|_| self.placed_at.is_none())
    }

    fn enter_deleting(&mut self, step: &mut Step) {
        // Only a run's pod that reached a node has a log that anyone can ask for.
        let is_log_saved = self.placed_at.is_none() || step.run.is_none();
        let deletion =
            Deletion { since: step.now, is_log_saved, is_accepted: false, is_confirmed: false, is_overdue: false };
        self.set_stage(Stage::Deleting(deletion), step);
        // A create stays in flight, because its answer has the UID to delete.
        let in_flight = self.calls.in_flight.take().filter(|effect| *effect == Effect::CreatePod && self.uid.is_none());
        self.calls = Calls { in_flight, ..Calls::default() };
        self.tracking = Tracking { seen_version: self.tracking.seen_version, ..Tracking::default() };
    }

    fn set_stage(&mut self, stage: Stage, step: &mut Step) {
        if stage.name() != self.stage.name() {
            step.note_stage(&self.name, stage.name(), self.failure.as_deref());
        }
        self.stage = stage;
    }
}
