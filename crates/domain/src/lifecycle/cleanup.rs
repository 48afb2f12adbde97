//! Removing what is no longer used, and giving up on what cannot be removed.

use std::time::Duration;

use super::{Placement, Pod, PoolSlot, RunnerSpec, SlotStage, Stage, Step, Timeouts};
use crate::event::EventKind;
use crate::time::Timestamp;

/// A deletion that takes longer is overdue.
pub(super) const DELETE_TIME: Duration = Duration::from_mins(1);
/// A deletion is given up `maxLifetimeSeconds` plus this long after it began. The kubelet has stopped the pod by then.
pub(super) const GIVE_UP_MARGIN: Duration = Duration::from_hours(1);

/// A pod or pool slot that belongs to no run, and is kept only until it is removed: a stray pod, a connection test's
/// pod, a name whose create got no answer, a retired warm pod, or what a deleted workspace left.
#[derive(Clone, Debug)]
pub struct Cleanup {
    pub number: u64,
    pub spec: RunnerSpec,
    pub placement: Placement,
    pub created_at: Timestamp,
}

impl Cleanup {
    pub fn new(number: u64, spec: RunnerSpec, mut placement: Placement, now: Timestamp) -> Self {
        // Without a run, nobody can ask for the log.
        if let Some(deletion) = placement.pod_mut().and_then(Pod::deletion_mut) {
            deletion.is_log_saved = true;
        }
        Self { number, spec, placement, created_at: now }
    }

    pub(super) fn reconcile(&mut self, step: &mut Step) {
        self.placement.apply_deadlines(&self.spec, step);
        if let Some((_, effect)) = self.placement.next_effect().filter(|(at, _)| *at <= step.now) {
            let request = self.placement.start_effect(effect, &self.spec, step);
            step.effects.extend(request.map(|request| (1, request)));
        }
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        let effect_at = self.placement.next_effect().map(|(at, _)| at);
        effect_at.into_iter().chain(self.placement.deadline(&self.spec)).min()
    }
}

/// A pod, a pool slot or a claim that is being removed: since when, and what is wrong.
pub struct Leftover<'a> {
    pub name: &'a str,
    pub since: Timestamp,
    /// Why it is failing or overdue.
    pub problem: Option<&'a str>,
    /// The apiserver has accepted the delete, or the name is only being watched.
    pub(super) is_under_way: bool,
}

impl Leftover<'_> {
    /// Whether its removal is failing, overdue or not yet accepted.
    pub fn is_stuck(&self) -> bool {
        self.problem.is_some() || !self.is_under_way
    }
}

impl Placement {
    /// `None` unless it is being removed.
    pub fn leftover(&self) -> Option<Leftover<'_>> {
        let (since, is_overdue, is_under_way) = match self {
            Self::Pod(Pod { stage: Stage::Deleting(deletion), .. }) => {
                (deletion.since, deletion.is_overdue, deletion.is_accepted)
            }
            Self::Pod(Pod { stage: Stage::CreateUnconfirmed { until }, .. }) => {
                (*until - super::LATE_CREATE_TIME, false, true)
            }
            Self::ManifestPool(PoolSlot { stage: SlotStage::Releasing { since, is_overdue }, .. }) => {
                (*since, *is_overdue, false)
            }
            _ => return None,
        };
        let delay = is_overdue.then_some(if is_under_way {
            "the delete was accepted, but the pod is still there: check its node and its finalizers"
        } else {
            "the delete has not been accepted yet"
        });
        let problem = self.calls()?.retry.reason().map(|(_, message)| message).or(delay);
        Some(Leftover { name: self.name(), since, problem, is_under_way })
    }

    /// `None` until the delete has been tried. After a long sleep, the object must not give up without trying.
    pub(super) fn give_up_at(&self, timeouts: &Timeouts) -> Option<Timestamp> {
        let leftover = self.leftover().filter(|leftover| leftover.problem.is_some())?;
        let was_tried = leftover.is_under_way || self.calls()?.retry.failures > 0;
        was_tried.then(|| leftover.since + timeouts.max_lifetime + GIVE_UP_MARGIN)
    }

    /// Stops trying to remove it. This is the only place where edgepool forgets a pod that may still exist.
    pub fn abandon(&mut self, connection: u64, step: &mut Step) {
        let Some(leftover) = self.leftover() else { return };
        let problem = leftover.problem.unwrap_or("the delete got no answer");
        let message = match &*self {
            Self::ManifestPool(slot) if !slot.unreleased.is_empty() => {
                format!("{} of its jobs could not be released: {problem}", slot.unreleased.len())
            }
            _ => problem.to_owned(),
        };
        step.events.push(EventKind::PodAbandoned { pod: self.name().to_owned(), connection, message });
        match self {
            Self::Queue(_) => {}
            Self::Pod(pod) => pod.mark_gone(step),
            Self::ManifestPool(slot) => slot.mark_gone(step),
        }
    }
}
