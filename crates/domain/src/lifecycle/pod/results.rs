//! How a pod changes with the results of its effects, and with what the watch shows.

use std::time::Duration;

use super::{LATE_CREATE_TIME, Pod, Stage};
use crate::lifecycle::effect::Retry;
use crate::lifecycle::{
    CallFailure, Effect, EffectResult, Failure, JobOutcome, PodObservation, RunnerSpec, Step, WaitOn,
};

const LOG_TAIL_BYTES: usize = 4096;
/// The bounds of the pause between health checks of a harness that is not listening yet.
const SHORTEST_BOOT_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_BOOT_PAUSE: Duration = Duration::from_secs(2);

impl Pod {
    /// Takes in the results of the effect in flight.
    pub(in crate::lifecycle) fn finish_effect(
        &mut self,
        results: Vec<EffectResult>,
        spec: &RunnerSpec,
        step: &mut Step,
    ) {
        let Some(effect) = self.calls.in_flight.take() else { return };
        if effect == Effect::ReadEvents {
            (self.tracking.seen_at, self.tracking.events.is_due) = (step.now, false);
        }
        if results.iter().all(|result| result.call_failure().is_none()) {
            // A GET between two failed creates is no progress, so it does not reset their backoff.
            // Nor does a GET end the wait for a checkout.
            let waits_for_repos = matches!(self.calls.retry.reason(), Some((WaitOn::Repository, _)));
            if effect != Effect::GetPod || !(self.stage == Stage::Creating || waits_for_repos) {
                self.calls.retry = Retry::default();
            }
            if effect == Effect::GetPod {
                (self.tracking.seen_at, self.tracking.needs_recheck) = (step.now, false);
            }
        }
        for result in results {
            self.on_result(&effect, result, spec, step);
        }
    }

    fn on_result(&mut self, effect: &Effect, result: EffectResult, spec: &RunnerSpec, step: &mut Step) {
        match result {
            EffectResult::Done => self.on_done(effect, step),
            EffectResult::NoChannel => self.tracking.lacks_channel = true,
            EffectResult::PodSeen(seen) => self.observe(*seen, step),
            EffectResult::PodNotFound => self.on_not_found(spec, step),
            EffectResult::EventsRead(events) => self.on_events(events, step),
            EffectResult::ClaimUnbound(reason) => {
                let since = self.tracking.unbound_claim.as_ref().map_or(step.now, |earlier| earlier.1);
                self.tracking.unbound_claim = reason.map(|reason| Box::new((reason, since)));
            }
            EffectResult::QuotaExceeded(message) => {
                self.wait_for_quota(&message);
                self.on_nothing_changed(effect, step);
            }
            EffectResult::CannotStart(failure) => {
                self.on_nothing_changed(effect, step);
                self.fail_unless_ready(failure, step);
            }
            EffectResult::LogFetched(text) => self.on_log(text.as_deref().unwrap_or_default()),
            EffectResult::NotSent(failure) => {
                self.on_nothing_changed(effect, step);
                self.record_failure(effect, failure, step);
            }
            EffectResult::Failed(failure) | EffectResult::JobNotFound(failure) => {
                self.record_failure(effect, failure, step);
            }
            // These concern only the job, the claim or the checkout, and the runner or the run takes them in.
            EffectResult::ClaimSeen { .. }
            | EffectResult::ClaimNotFound
            | EffectResult::ReposReady(_)
            | EffectResult::JobAccepted { .. }
            | EffectResult::JobReported(_)
            | EffectResult::OutputSize(_)
            | EffectResult::JobEnded(_)
            | EffectResult::ReleaseRefused { .. } => {}
        }
    }

    /// Takes in a pod that the apiserver shows under this name.
    pub fn observe(&mut self, seen: PodObservation, step: &mut Step) {
        let now = step.now;
        if now < self.tracking.in_use_until {
            return;
        }
        if self.uid.is_none() {
            // A GET that was sent before the pod existed would report it as deleted.
            self.calls.in_flight.take_if(|effect| *effect == Effect::GetPod);
        }
        if self.stage == Stage::Gone || *self.uid.get_or_insert_with(|| seen.uid.clone()) != seen.uid {
            self.tracking.needs_recheck = true;
            return;
        }
        let tracking = &mut self.tracking;
        if seen.version.zip(tracking.seen_version).is_some_and(|(new, known)| new < known) {
            return;
        }
        (tracking.seen_version, tracking.seen_at, tracking.has_address) = (seen.version, now, seen.has_address);
        tracking.events.is_due = seen.status.node.is_some() && !seen.has_address && seen.blocker.is_none();
        // Once the pod runs, a late answer to its create or a read of its Events would only hold up the health check.
        self.calls
            .in_flight
            .take_if(|effect| seen.has_address && matches!(effect, Effect::CreatePod | Effect::ReadEvents));
        match self.stage {
            Stage::Creating => {
                self.set_stage(Stage::Starting, step);
                self.calls.retry = Retry::default();
            }
            Stage::CreateUnconfirmed { .. } => self.enter_deleting(step),
            Stage::Starting | Stage::Ready | Stage::Deleting(_) | Stage::Gone => {}
        }
        if self.is_active() {
            if seen.status.node.is_some() {
                self.placed_at.get_or_insert(now);
            }
            self.status = seen.status.into();
            self.blocker = seen.blocker.map(|blocker| match self.blocker.take() {
                // ErrImagePull alternates with ImagePullBackOff, which may lack the cause. Keep the first, and its time.
                Some(earlier)
                    if earlier.0.grace.is_some() && earlier.0.on == blocker.on && blocker.failure.is_some() =>
                {
                    earlier
                }
                _ => Box::new((blocker, now)),
            });
        }
        let Some(failure) = seen.failure else { return };
        self.fail(failure, step);
        if let Some(deletion) = self.deletion_mut() {
            deletion.is_confirmed = true;
            deletion.is_accepted |= seen.is_deleting;
        }
    }

    /// Takes in a `DELETED` event of the watch. One also comes when a live pod loses its owner label.
    pub fn observe_removal(&mut self, last: PodObservation, spec: &RunnerSpec, step: &mut Step) {
        let was_deleted = last.is_deleting && self.uid.as_ref().is_none_or(|uid| *uid == last.uid);
        self.observe(last, step);
        if was_deleted { self.on_not_found(spec, step) } else { self.request_recheck() }
    }

    fn on_not_found(&mut self, spec: &RunnerSpec, step: &mut Step) {
        match self.stage {
            Stage::Gone => {}
            Stage::CreateUnconfirmed { until } if step.now < until => {}
            Stage::CreateUnconfirmed { .. } => self.mark_gone(step),
            _ if self.uid.is_some() => {
                if self.is_active() {
                    let outcome = JobOutcome::lost("PodDeleted", "the pod was deleted, and not by edgepool");
                    self.failure = Some(Box::new(outcome.into()));
                }
                self.mark_gone(step);
            }
            // The pod was never seen, but its create may still succeed. A clean-up watches the name from here on.
            _ => {
                let name = self.name.clone();
                if self.stage == Stage::Creating {
                    (self.name, self.tracking.is_surely_absent) = (step.new_pod_name(), true);
                } else {
                    self.mark_gone(step);
                }
                let unconfirmed = Self::unconfirmed(name, step.now + LATE_CREATE_TIME, step);
                step.unconfirmed_creates.push((spec.clone(), unconfirmed));
            }
        }
    }

    fn on_done(&mut self, effect: &Effect, step: &mut Step) {
        match (effect, &mut self.stage) {
            (Effect::CheckHealth, Stage::Starting) => {
                self.set_stage(Stage::Ready, step);
                self.ready_at = Some(step.now);
            }
            (Effect::DeletePod, Stage::Deleting(deletion)) => {
                (deletion.is_accepted, deletion.is_confirmed) = (true, true);
                self.tracking.seen_at = step.now;
            }
            _ => {}
        }
    }

    /// A create that certainly failed leaves nothing to delete, and may be sent again under the same name.
    fn on_nothing_changed(&mut self, effect: &Effect, step: &mut Step) {
        if *effect == Effect::CreatePod && self.uid.is_none() {
            self.tracking.is_surely_absent = true;
            if matches!(self.stage, Stage::Deleting(_)) {
                self.mark_gone(step);
            }
        }
    }

    /// A ready pod is kept, as it may be running jobs.
    fn fail_unless_ready(&mut self, failure: Failure, step: &mut Step) {
        if self.stage != Stage::Ready {
            self.fail(JobOutcome::failed(failure).into(), step);
        }
    }

    fn on_log(&mut self, text: &str) {
        if let Some(deletion) = self.deletion_mut() {
            deletion.is_log_saved = true;
        }
        if let Some(failure) = self.failure.as_mut().and_then(|failure| failure.outcome.failure.as_mut()) {
            let start = text.ceil_char_boundary(text.len().saturating_sub(LOG_TAIL_BYTES));
            failure.log_tail = text.get(start..).filter(|tail| !tail.is_empty()).map(str::to_owned);
        }
    }

    fn record_failure(&mut self, effect: &Effect, failure: CallFailure, step: &mut Step) {
        // The harness call failed because the pod has died. Its deletion should not wait out a backoff for that.
        if self.stage == Stage::Gone || (effect.calls_harness() && !self.is_active()) {
            return;
        }
        if let Some(unreachable) = failure.unreachable.clone() {
            self.fail_unless_ready(*unreachable, step);
        }
        let is_booting = self.stage == Stage::Starting
            && matches!(failure.on, WaitOn::Harness | WaitOn::Repository)
            && failure.retry_after.is_none();
        self.calls.retry.record_failure(failure, step);
        if is_booting {
            // The usual backoff would delay most cold starts. This adds at most 2.5% to the time waited so far.
            let waited = step.now.since(self.placed_at.unwrap_or(step.now));
            self.calls.retry.at = step.now + (waited / 40).clamp(SHORTEST_BOOT_PAUSE, LONGEST_BOOT_PAUSE);
        }
    }
}
