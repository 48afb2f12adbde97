//! Decides which warm pods to start, keep and retire. It changes no pod itself.

use std::time::Duration;

use domain::lifecycle::{Owner, RunnerSpec, Stage, WarmPod};
use domain::time::Timestamp;

use super::connections::{Connection, Connections};
use super::live_runs::LiveRuns;
use crate::backend::Backend;

/// A refill waits this long after a claim, so that its create does not delay the job that claimed the pod.
const REFILL_DELAY: Duration = Duration::from_millis(100);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// The backoff is only in memory, so the object wakes this often during one, which keeps it from hibernating.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub enum WarmCommand {
    Start(RunnerSpec),
    Retire(u64),
    /// The pod stays, and from now on belongs to this connection.
    Move {
        warm_pod: u64,
        connection: u64,
    },
    /// Nothing is left to do before this time.
    Wait(Option<Timestamp>),
}

#[derive(Default)]
pub struct WarmPool {
    last_error: Option<String>,
    failures: u32,
    refills_at: Timestamp,
}

impl WarmPool {
    /// Why the last warm pod failed. It is cleared when one becomes ready.
    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_deref()
    }

    /// Call this again after carrying out each command, until it says to wait.
    pub fn next_command(
        &self,
        live: &LiveRuns,
        connections: &Connections,
        is_draining: bool,
        now: Timestamp,
    ) -> WarmCommand {
        let (index, max_runs) = (live.index(), connections.limits().max_runs);
        let Some(current) = connections.current().filter(|_| !is_draining) else {
            return index.warm_pods().last().map_or(WarmCommand::Wait(None), |number| WarmCommand::Retire(*number));
        };
        let queued = index.queue().eligible_len();
        let runs_need_slots = index.slots_used() + queued > max_runs + index.slots_being_freed();
        let mut missing: Vec<_> = current.warm_variants.iter().collect();
        for warm in live.warm_pods().rev() {
            let is_usable = !runs_need_slots && now < warm.too_old_at() && suits(warm, current, connections);
            match missing.iter().position(|variant| **variant == warm.spec.variant).filter(|_| is_usable) {
                None => return WarmCommand::Retire(warm.number),
                Some(_) if warm.spec.connection != current.number => {
                    return WarmCommand::Move { warm_pod: warm.number, connection: current.number };
                }
                Some(place) => missing.swap_remove(place),
            };
        }
        let next_too_old = live.warm_pods().map(WarmPod::too_old_at).min();
        let has_room = index.slots_used() < max_runs && queued == 0 && index.waiting_for_quota().is_empty();
        match missing.first().filter(|_| current.backend().is_ok()) {
            Some(_) if now < self.refills_at => {
                WarmCommand::Wait(next_too_old.into_iter().chain([self.refills_at, now + LONGEST_SLEEP]).min())
            }
            Some(variant) if has_room => WarmCommand::Start(current.runner_spec((*variant).clone())),
            _ => WarmCommand::Wait(next_too_old),
        }
    }

    pub fn note_change(&mut self, before: &WarmPod, after: &Owner, now: Timestamp) {
        let Some(pod) = after.pod(1) else { return };
        if let Some(error) = pod.failure.as_ref().and_then(|failure| failure.outcome.error.clone()) {
            self.back_off(error, now);
        } else if pod.stage == Stage::Ready && before.pod.stage != Stage::Ready {
            (self.last_error, self.failures) = (None, 0);
        }
    }

    pub fn note_claim(&mut self, now: Timestamp) {
        // A steady stream of claims must not postpone the refill for ever.
        if self.refills_at <= now {
            self.refills_at = now + REFILL_DELAY;
        }
    }

    /// Pods that cannot start must not be created in a tight loop.
    pub fn back_off(&mut self, error: String, now: Timestamp) {
        self.refills_at = now + FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST_BACKOFF);
        self.failures = self.failures.saturating_add(1);
        self.last_error = Some(error);
    }
}

/// A new connection keeps the warm pods that it would have made in the same way.
fn suits(warm: &WarmPod, current: &Connection, connections: &Connections) -> bool {
    let template = |connection: &Connection| Backend::pod_template(&connection.config, &warm.spec.variant);
    let is_alike = |earlier: &Connection| earlier.site == current.site && template(earlier) == template(current);
    warm.spec.connection == current.number || connections.get(warm.spec.connection).is_some_and(|it| is_alike(it))
}
