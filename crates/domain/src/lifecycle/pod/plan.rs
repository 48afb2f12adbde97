//! What a pod needs next: its next effect, and its deadlines.

use std::time::Duration;

use super::{Pod, Stage};
use crate::lifecycle::cleanup::DELETE_TIME;
use crate::lifecycle::{Effect, EffectRequest, Failure, JobOutcome, PodFailure, RunnerSpec, Step, WaitOn};
use crate::time::Timestamp;

/// The watch can miss a change, so a starting or deleting pod is also read, at growing intervals between these two.
const SHORTEST_GET_INTERVAL: Duration = Duration::from_secs(3);
const LONGEST_GET_INTERVAL: Duration = Duration::from_secs(30);
/// A claimed warm pod has answered before, so it gets 10 s to answer again, unless it has a checkout to make.
const WARM_START_TIMEOUT: Duration = Duration::from_secs(10);

impl Pod {
    /// `None` while an effect is in flight, and for a healthy ready pod: its runner decides which job comes next.
    pub(in crate::lifecycle) fn next_effect(&self) -> Option<(Timestamp, Effect)> {
        let (tracking, retry_at) = (&self.tracking, self.calls.retry.at);
        if self.calls.in_flight.is_some() {
            return None;
        }
        let (at, effect) = match &self.stage {
            Stage::Creating if tracking.waits_for_quota => return None,
            Stage::Creating if tracking.is_surely_absent => tracking.claim_need.next_effect()?,
            // An earlier create may have succeeded. Only a GET shows that: a full quota refuses a repeat either way.
            Stage::Creating => (retry_at, Effect::GetPod),
            Stage::Starting => match self.next_get(self.granted_at?) {
                at if tracking.has_address && at > retry_at => (retry_at, Effect::CheckHealth),
                at if self.should_read_events() => (at, Effect::ReadEvents),
                at => (at, Effect::GetPod),
            },
            Stage::Ready if tracking.needs_recheck => (retry_at, Effect::GetPod),
            Stage::Ready | Stage::Gone => return None,
            Stage::Deleting(_) if self.uid.is_none() => (retry_at, Effect::GetPod),
            Stage::Deleting(deletion) if !deletion.is_log_saved => {
                let container = self.failure.as_ref().and_then(|failure| failure.container.clone());
                (retry_at, Effect::SaveLog { container, reads_events: self.may_have_been_evicted() })
            }
            Stage::Deleting(deletion) if !deletion.is_accepted => (retry_at, Effect::DeletePod),
            Stage::Deleting(deletion) => (self.next_get(deletion.since), Effect::GetPod),
            Stage::CreateUnconfirmed { until } => {
                ((tracking.seen_at + LONGEST_GET_INTERVAL).min(*until), Effect::GetPod)
            }
        };
        Some((at.max(retry_at).max(tracking.in_use_until), effect))
    }

    fn next_get(&self, stage_began: Timestamp) -> Timestamp {
        let seen_at = self.tracking.seen_at;
        let interval = seen_at.since(stage_began).clamp(SHORTEST_GET_INTERVAL, LONGEST_GET_INTERVAL);
        if self.tracking.needs_recheck { Timestamp::default() } else { seen_at + interval }
    }

    pub(in crate::lifecycle) fn start_effect(
        &mut self,
        effect: Effect,
        spec: &RunnerSpec,
        step: &Step,
    ) -> EffectRequest {
        if effect == Effect::CreatePod {
            self.tracking.is_surely_absent = false;
        }
        let (uid, has_channel) = (self.uid.clone(), self.tracking.has_channel);
        let (is_starting, was_warm) = (self.stage == Stage::Starting, self.was_warm);
        EffectRequest { uid, has_channel, is_starting, was_warm, ..self.calls.start(effect, &self.name, spec, step) }
    }

    /// When an active pod fails for not starting, or a deletion becomes overdue.
    pub(in crate::lifecycle) fn deadline(&self, spec: &RunnerSpec) -> Option<Timestamp> {
        if let Stage::Deleting(deletion) = &self.stage {
            return (!deletion.is_overdue).then_some(deletion.since + DELETE_TIME);
        }
        let blocked = self.blocker.as_deref().and_then(|(blocker, since)| Some(*since + blocker.grace?));
        // A health check may be waiting in our own queue, which is not the pod's fault. So its result comes first.
        let is_being_checked = self.calls.in_flight == Some(Effect::CheckHealth);
        let starting_since = self.placed_at.filter(|_| self.stage == Stage::Starting && !is_being_checked);
        let not_started = starting_since.map(|since| since + self.start_timeout(spec));
        let not_bound = self.unbound_claim().map(|(_, since)| *since + spec.timeouts.start);
        blocked.into_iter().chain(not_started).chain(not_bound).min().filter(|_| self.is_active())
    }

    pub(in crate::lifecycle) fn apply_deadline(&mut self, spec: &RunnerSpec, step: &mut Step) {
        if self.deadline(spec).is_none_or(|deadline| deadline > step.now) {
            return;
        }
        if let Some(deletion) = self.deletion_mut() {
            deletion.is_overdue = true;
            return;
        }
        let shown_by_apiserver = self.blocker.as_deref().and_then(|(blocker, _)| blocker.failure.clone());
        let is_confirmed = shown_by_apiserver.is_some();
        self.fail(shown_by_apiserver.unwrap_or_else(|| self.start_timed_out(spec)), step);
        if let Some(deletion) = self.deletion_mut() {
            deletion.is_confirmed = is_confirmed;
        }
    }

    fn start_timeout(&self, spec: &RunnerSpec) -> Duration {
        if self.was_warm && spec.source.is_none() { WARM_START_TIMEOUT } else { spec.timeouts.start }
    }

    fn start_timed_out(&self, spec: &RunnerSpec) -> PodFailure {
        let seconds = self.start_timeout(spec).as_secs();
        if let Some((reason, _)) = self.unbound_claim() {
            let message = format!("the run's claim got no volume within {seconds} s: {reason}");
            return JobOutcome::failed(Failure::retryable("ClaimUnbound", &message)).into();
        }
        let (on, reason) = self.calls.retry.reason().or(self.blocker_reason()).unwrap_or(self.progress());
        let what =
            if on == WaitOn::Repository { "the repositories were not ready" } else { "the harness did not answer" };
        let message = format!("{what} within {seconds} s of the pod's placement: {reason}");
        JobOutcome::lost("StartTimeout", &message).into()
    }
}
