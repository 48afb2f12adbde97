//! Where a runner is: in the queue, on a pod, or in a manifest pool. Most methods pass on to `Pod` or `PoolSlot`.

use super::{Calls, Effect, EffectRequest, EffectResult, Pod, PodFailure, PoolSlot, RunnerSpec, Step, WaitOn};
use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub enum Placement {
    Queue(QueuePlace),
    Pod(Pod),
    ManifestPool(PoolSlot),
}

/// A runner that waits for a slot, or that left the queue without one.
#[derive(Clone, Debug)]
pub struct QueuePlace {
    /// The name that its pod will have.
    pub name: String,
    pub target: Target,
    pub left_at: Option<Timestamp>,
    pub failure: Option<Box<PodFailure>>,
    /// It depends on other runs, so the engine sets it before each change. It is not stored.
    pub reason: QueueReason,
}

/// Why a queued runner has no slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueReason {
    #[default]
    PoolFull,
    ShareFull,
    Drain,
}

impl QueueReason {
    pub const ALL: [Self; 3] = [Self::PoolFull, Self::ShareFull, Self::Drain];

    pub fn wait_on(self) -> WaitOn {
        match self {
            Self::PoolFull => WaitOn::Slot,
            Self::ShareFull => WaitOn::Share,
            Self::Drain => WaitOn::Drain,
        }
    }

    pub fn message(self) -> &'static str {
        match self {
            Self::PoolFull => "every slot of the pool (maxRuns) is in use",
            Self::ShareFull => "every slot of the caller's share (the maxRuns of its token or trust) is in use",
            Self::Drain => "the pool is being drained, and starts no new pod until that ends",
        }
    }
}

/// What a runner is placed on when it gets a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Pod,
    /// `has_folder` is true where the pool is a reference harness, which keeps a folder for each run.
    ManifestPool {
        can_release: bool,
        has_folder: bool,
    },
}

/// The stage of any placement, as callers and events name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageName {
    Queued,
    Creating,
    Starting,
    Ready,
    Deleting,
    CreateUnconfirmed,
    Gone,
}

impl StageName {
    /// Whether it runs jobs, or is on its way to that.
    pub fn is_active(self) -> bool {
        match self {
            Self::Queued | Self::Creating | Self::Starting | Self::Ready => true,
            Self::Deleting | Self::CreateUnconfirmed | Self::Gone => false,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "Queued",
            Self::Creating => "Creating",
            Self::Starting => "Starting",
            Self::Ready => "Ready",
            Self::Deleting => "Deleting",
            Self::CreateUnconfirmed => "CreateUnconfirmed",
            Self::Gone => "Gone",
        }
    }
}

impl Placement {
    pub fn name(&self) -> &str {
        match self {
            Self::Queue(place) => &place.name,
            Self::Pod(pod) => &pod.name,
            Self::ManifestPool(slot) => &slot.name,
        }
    }

    pub fn stage(&self) -> StageName {
        match self {
            Self::Queue(place) => place.left_at.map_or(StageName::Queued, |_| StageName::Gone),
            Self::Pod(pod) => pod.stage.name(),
            Self::ManifestPool(slot) => slot.stage_name(),
        }
    }

    pub fn is_active(&self) -> bool {
        self.stage().is_active()
    }

    pub fn target(&self) -> Target {
        match self {
            Self::Queue(place) => place.target,
            Self::Pod(_) => Target::Pod,
            Self::ManifestPool(slot) => {
                Target::ManifestPool { can_release: slot.can_release, has_folder: slot.has_folder }
            }
        }
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Self::Pod(pod) = self { Some(pod) } else { None }
    }

    pub fn pod_mut(&mut self) -> Option<&mut Pod> {
        if let Self::Pod(pod) = self { Some(pod) } else { None }
    }

    pub fn failure(&self) -> Option<&PodFailure> {
        let (Self::Queue(QueuePlace { failure, .. })
        | Self::Pod(Pod { failure, .. })
        | Self::ManifestPool(PoolSlot { failure, .. })) = self;
        failure.as_deref()
    }

    /// Whether it counts against `maxRuns`.
    pub fn holds_slot(&self) -> bool {
        match self {
            Self::Queue(_) => false,
            Self::Pod(pod) => pod.holds_slot(),
            Self::ManifestPool(slot) => slot.holds_slot(),
        }
    }

    /// When it got the slot that it holds.
    pub fn holds_slot_since(&self) -> Option<Timestamp> {
        self.pod().map_or_else(|| self.placed_at(), |pod| pod.granted_at).filter(|_| self.holds_slot())
    }

    /// When its lifetime began.
    pub fn placed_at(&self) -> Option<Timestamp> {
        match self {
            Self::Queue(_) => None,
            Self::Pod(pod) => pod.placed_at,
            Self::ManifestPool(slot) => Some(slot.granted_at),
        }
    }

    pub fn ready_at(&self) -> Option<Timestamp> {
        self.pod().map_or_else(|| self.placed_at(), |pod| pod.ready_at)
    }

    pub fn calls(&self) -> Option<&Calls> {
        match self {
            Self::Queue(_) => None,
            Self::Pod(Pod { calls, .. }) | Self::ManifestPool(PoolSlot { calls, .. }) => Some(calls),
        }
    }

    pub(super) fn calls_mut(&mut self) -> Option<&mut Calls> {
        match self {
            Self::Queue(_) => None,
            Self::Pod(Pod { calls, .. }) | Self::ManifestPool(PoolSlot { calls, .. }) => Some(calls),
        }
    }

    pub fn in_flight(&self) -> Option<&Effect> {
        self.calls()?.in_flight.as_ref()
    }

    /// Why a job that has not been accepted is waiting, when nothing has gone wrong.
    pub(super) fn progress(&self) -> (WaitOn, &'static str) {
        match self {
            // One `on` for all reasons keeps a job's `waiting.since` while the reason changes.
            Self::Queue(place) => (WaitOn::Slot, place.reason.message()),
            Self::Pod(pod) => pod.progress(),
            Self::ManifestPool(_) => (WaitOn::Harness, "the pool has not confirmed the job yet"),
        }
    }

    /// Leaves the queue, deletes the pod, or releases the pool's jobs.
    pub(super) fn end(&mut self, failure: Option<PodFailure>, step: &mut Step) {
        if !self.is_active() {
            return;
        }
        let failure = failure.map(Box::new);
        match self {
            Self::Queue(place) => {
                (place.failure, place.left_at) = (failure, Some(step.now));
                step.note_stage(&place.name, StageName::Gone, place.failure.as_deref());
            }
            Self::Pod(pod) => {
                pod.failure = failure;
                pod.begin_deletion(step);
            }
            Self::ManifestPool(slot) => {
                slot.failure = failure;
                slot.begin_release(step);
            }
        }
    }

    pub(super) fn next_effect(&self) -> Option<(Timestamp, Effect)> {
        match self {
            Self::Queue(_) => None,
            Self::Pod(pod) => pod.next_effect(),
            Self::ManifestPool(slot) => slot.next_effect(),
        }
    }

    pub(super) fn start_effect(&mut self, effect: Effect, spec: &RunnerSpec, step: &Step) -> Option<EffectRequest> {
        match self {
            Self::Queue(_) => None,
            Self::Pod(pod) => Some(pod.start_effect(effect, spec, step)),
            Self::ManifestPool(slot) => Some(slot.calls.start(effect, &slot.name, spec, step)),
        }
    }

    pub(super) fn finish_effect(&mut self, results: Vec<EffectResult>, spec: &RunnerSpec, step: &mut Step) {
        match self {
            Self::Queue(_) => {}
            Self::Pod(pod) => pod.finish_effect(results, spec, step),
            Self::ManifestPool(slot) => slot.finish_effect(&results, step),
        }
    }

    /// The earliest of its own deadlines. Those of its jobs are the runner's.
    pub(super) fn deadline(&self, spec: &RunnerSpec) -> Option<Timestamp> {
        let own = match self {
            Self::Queue(_) => None,
            Self::Pod(pod) => pod.deadline(spec),
            Self::ManifestPool(slot) => slot.deadline(),
        };
        own.into_iter().chain(self.give_up_at(&spec.timeouts)).min()
    }

    pub(super) fn apply_deadlines(&mut self, spec: &RunnerSpec, step: &mut Step) {
        match self {
            Self::Queue(_) => {}
            Self::Pod(pod) => pod.apply_deadline(spec, step),
            Self::ManifestPool(slot) => slot.apply_deadline(step.now),
        }
        if self.give_up_at(&spec.timeouts).is_some_and(|at| at <= step.now) {
            self.abandon(spec.connection, step);
        }
    }
}
