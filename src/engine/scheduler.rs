//! Decides which queued runner gets the next slot, and which pod may try a full quota next. It changes no run itself.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use domain::backoff::backoff;
use domain::lifecycle::{Owner, QueueReason, RunnerId, RunnerSpec};
use domain::time::Timestamp;
use domain::token::Share;

use super::live_runs::{Change, LiveRuns};
use crate::config::PoolLimits;
use crate::store::StoreError;
use crate::store::drain::Drain;

/// What a queued runner is given.
pub enum Slot {
    WarmPod(Rc<Owner>),
    /// `quota_message` is set while the namespace's quota is full. The new pod then waits its turn to be created.
    Free {
        quota_message: Option<String>,
    },
}

impl Slot {
    pub fn assign(self, change: &mut Change, runner: u32) {
        let Owner::Run(run) = &mut change.after else { return };
        let Some(runner) = run.runner_mut(runner) else { return };
        match self {
            Self::WarmPod(owner) => {
                if let Owner::WarmPod(warm) = &*owner {
                    runner.claim(warm, &mut change.step);
                }
                change.claimed = Some(owner);
            }
            Self::Free { quota_message } => {
                runner.assign_slot(&mut change.step);
                if let Some((pod, message)) = runner.placement.pod_mut().zip(quota_message) {
                    pod.wait_for_quota(&message);
                }
            }
        }
    }
}

/// The whole workspace shares one backoff for a full quota, so that pods try one at a time.
#[derive(Default)]
pub struct Scheduler {
    /// While this is set, nobody gets a slot.
    pub drain: Option<Drain>,
    quota_message: String,
    quota_tries: u32,
    next_quota_try: Timestamp,
    /// These have had their try in this round. A pod that can never fit thus does not block the others.
    tried: BTreeSet<RunnerId>,
}

impl Scheduler {
    pub fn new(drain: Option<Drain>) -> Self {
        Self { drain, ..Self::default() }
    }

    /// Why a queued runner of this share has no slot.
    pub fn reason(&self, share: Option<&Rc<Share>>, live: &LiveRuns) -> QueueReason {
        match self.drain {
            Some(_) => QueueReason::Drain,
            None if live.index().queue().is_full(share) => QueueReason::ShareFull,
            None => QueueReason::PoolFull,
        }
    }

    /// The slot for a new runner, if it may have one, nobody is ahead of it and one is free.
    pub fn slot_at_once(
        &self,
        spec: &RunnerSpec,
        share: &Rc<Share>,
        live: &LiveRuns,
        max_runs: usize,
    ) -> Result<Option<Slot>, StoreError> {
        let is_next =
            self.reason(Some(share), live) == QueueReason::PoolFull && live.index().queue().eligible_len() == 0;
        if is_next { self.slot_for(spec, live, max_runs) } else { Ok(None) }
    }

    /// The limit is `maxQueuedRuns`, plus one for each slot that a warm pod holds, as queued runs will get those slots.
    ///
    /// The excess of other shares does not count, or one caller could fill the queue for all. Twice the limit bounds that.
    pub fn is_queue_full(share: &Rc<Share>, live: &LiveRuns, limits: &PoolLimits) -> bool {
        let (index, queue) = (live.index(), live.index().queue());
        let limit = limits.max_queued_runs + index.warm_pods().len() + index.slots_being_freed();
        queue.len_for(Some(share)) >= limit || queue.len() >= limit + limits.max_queued_runs
    }

    /// The change that gives the first runner in the queue a slot, if there is one for it.
    pub fn next_assignment(
        &self,
        live: &LiveRuns,
        max_runs: usize,
        now: Timestamp,
    ) -> Result<Option<Change>, StoreError> {
        let index = live.index();
        let may_have_slot = self.drain.is_none() && (index.slots_used() < max_runs || !index.warm_pods().is_empty());
        let Some(first) = may_have_slot.then(|| index.queue().best(now)).flatten() else { return Ok(None) };
        let Some(owner) = live.get(first.owner)? else { return Ok(None) };
        let Some(runner) = owner.run().and_then(|run| run.runner(first.runner)) else { return Ok(None) };
        let Some(slot) = self.slot_for(&runner.spec, live, max_runs)? else { return Ok(None) };
        let mut change = live.edit(owner);
        slot.assign(&mut change, first.runner);
        Ok(Some(change))
    }

    fn slot_for(&self, spec: &RunnerSpec, live: &LiveRuns, max_runs: usize) -> Result<Option<Slot>, StoreError> {
        if let Some(warm) = live.warm_pods().find(|warm| warm.can_serve(spec)) {
            return Ok(live.get(warm.number)?.map(Slot::WarmPod));
        }
        let quota_message = self.wake_at(live).map(|_| self.quota_message.clone());
        Ok((live.index().slots_used() < max_runs).then_some(Slot::Free { quota_message }))
    }

    /// When the next pod may try the quota. `None` if none is waiting for it.
    pub fn wake_at(&self, live: &LiveRuns) -> Option<Timestamp> {
        (!live.index().waiting_for_quota().is_empty()).then_some(self.next_quota_try)
    }

    /// The pod whose create may be sent again now. They take turns in the queue's order.
    pub fn next_quota_try(&mut self, live: &LiveRuns, now: Timestamp, jitter: u8) -> Option<RunnerId> {
        self.wake_at(live).filter(|at| *at <= now)?;
        let waiting = live.index().waiting_for_quota();
        if waiting.is_subset(&self.tried) {
            self.tried.clear();
        }
        let rank = |id: &RunnerId| {
            let owner = live.get(id.owner).ok()??;
            let ticket = owner.run()?.runner(id.runner)?.ticket;
            Some((Reverse(ticket.effective(now)), ticket.enqueued_at))
        };
        let next = waiting.difference(&self.tried).copied().min_by_key(rank)?;
        self.tried.insert(next);
        self.quota_tries += 1;
        self.back_off(now, jitter);
        Some(next)
    }

    pub fn note_quota_refusal(&mut self, message: String, now: Timestamp, jitter: u8) {
        self.quota_message = message;
        self.back_off(now, jitter);
    }

    /// One of our pods has gone or has just been created, so the quota may have room for the next.
    pub fn reset_quota_backoff(&mut self) {
        (self.quota_tries, self.next_quota_try) = (0, Timestamp::default());
        self.tried.clear();
    }

    fn back_off(&mut self, now: Timestamp, jitter: u8) {
        self.next_quota_try = now + backoff(self.quota_tries + 1, jitter, None);
    }
}
