//! Deleting a claim that no run has any more. The cluster keeps it for as long as a pod uses it.

use std::time::Duration;

use super::cleanup::{DELETE_TIME, GIVE_UP_MARGIN};
use super::effect::Retry;
use super::{Calls, Claim, ClaimRequest, Effect, EffectRequest, EffectResult, LATE_CREATE_TIME, Leftover, Step};
use crate::event::EventKind;
use crate::ids::RunId;
use crate::time::Timestamp;

/// Claims are not watched, so one is read at growing intervals between these two until it is gone.
const SHORTEST_GET_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_GET_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct ClaimRemoval {
    pub number: u64,
    pub claim: Claim,
    /// `None` for a stray.
    pub run: Option<RunId>,
    pub since: Timestamp,
    pub gives_up_at: Timestamp,
    /// The apiserver has accepted a delete of the claim.
    pub is_accepted: bool,
    /// The claim is still there after 60 s.
    pub is_overdue: bool,
    /// These three are not stored.
    pub is_over: bool,
    pub seen_at: Timestamp,
    pub calls: Calls,
}

impl ClaimRemoval {
    /// It gets its number when it is stored.
    pub fn new(claim: Claim, run: Option<RunId>, max_lifetime: Duration, now: Timestamp) -> Self {
        Self {
            number: 0,
            claim,
            run,
            since: now,
            gives_up_at: now + max_lifetime + GIVE_UP_MARGIN,
            is_accepted: false,
            is_overdue: false,
            is_over: false,
            seen_at: Timestamp::default(),
            calls: Calls::default(),
        }
    }

    pub fn leftover(&self) -> Leftover<'_> {
        let delay = self.is_overdue.then_some(if self.is_accepted {
            "the delete was accepted, but the claim is still there: check the pods that use it, and its finalizers"
        } else {
            "the delete has not been accepted yet"
        });
        let problem = self.calls.retry.reason().map(|(_, message)| message).or(delay);
        let is_only_watched = self.claim.uid.is_none() && self.seen_at >= self.since;
        Leftover {
            name: &self.claim.name,
            since: self.since,
            problem,
            is_under_way: self.is_accepted || is_only_watched,
        }
    }

    pub(super) fn reconcile(&mut self, step: &mut Step) {
        self.is_overdue |= self.overdue_at().is_some_and(|at| at <= step.now);
        if self.give_up_at().is_some_and(|at| at <= step.now) {
            self.abandon(step);
        }
        if let Some((_, effect)) = self.next_effect().filter(|(at, _)| *at <= step.now) {
            self.calls.in_flight = Some(effect.clone());
            let (name, uid) = (self.claim.name.clone(), self.claim.uid.clone());
            let claim = Some(ClaimRequest { name, uid, is_new: false, unseen_pod: None });
            step.effects.push((1, EffectRequest { claim, ..EffectRequest::new(effect, self.claim.connection) }));
        }
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        [self.next_effect().map(|(at, _)| at), self.overdue_at(), self.give_up_at()].into_iter().flatten().min()
    }

    pub(super) fn finish_effect(&mut self, results: Vec<EffectResult>, step: &mut Step) {
        self.calls.in_flight = None;
        for result in results {
            match result {
                EffectResult::Failed(failure) | EffectResult::NotSent(failure) => {
                    return self.calls.retry.record_failure(failure, step);
                }
                EffectResult::ClaimSeen { uid, is_deleting } => {
                    (self.claim.uid, self.is_accepted) = (Some(uid), is_deleting);
                }
                EffectResult::ClaimNotFound => {
                    if self.claim.uid.take().is_some() {
                        step.events.push(EventKind::ClaimDeleted { claim: self.claim.name.clone() });
                    }
                    (self.is_accepted, self.is_overdue) = (false, false);
                    self.is_over = self.claim.unanswered_creates == 0 || step.now >= self.since + LATE_CREATE_TIME;
                }
                _ => self.is_accepted = true,
            }
        }
        (self.calls.retry, self.seen_at) = (Retry::default(), step.now);
    }

    /// Stops trying. The claim may still exist.
    pub(super) fn abandon(&mut self, step: &mut Step) {
        let message = self.leftover().problem.unwrap_or("the delete got no answer").to_owned();
        let (claim, connection) = (self.claim.name.clone(), self.claim.connection);
        step.events.push(EventKind::ClaimAbandoned { claim, connection, message });
        (self.is_over, self.calls) = (true, Calls::default());
    }

    fn next_effect(&self) -> Option<(Timestamp, Effect)> {
        let interval = self.seen_at.since(self.since).clamp(SHORTEST_GET_INTERVAL, LONGEST_GET_INTERVAL);
        let (at, effect) = match self.claim.uid {
            Some(_) if !self.is_accepted => (self.since, Effect::DeleteClaim),
            _ => (self.seen_at + interval, Effect::GetClaim),
        };
        (!self.is_over && self.calls.in_flight.is_none()).then(|| (at.max(self.calls.retry.at), effect))
    }

    fn overdue_at(&self) -> Option<Timestamp> {
        (!self.is_overdue && self.claim.uid.is_some()).then(|| self.since + DELETE_TIME)
    }

    /// `None` until the delete has been tried. After a long sleep, the object must not give up without trying.
    fn give_up_at(&self) -> Option<Timestamp> {
        let is_stuck = self.calls.retry.failures > 0 || (self.is_accepted && self.seen_at >= self.gives_up_at);
        (is_stuck && !self.is_over).then_some(self.gives_up_at)
    }
}
