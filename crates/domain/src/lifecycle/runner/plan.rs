//! Which call a runner makes next for its jobs, and when.

use std::time::Duration;

use super::{QueuedCall, Runner};
use crate::lifecycle::{Calls, Delivery, Effect, EffectRequest, Job, Placement, StageName, Step};
use crate::time::Timestamp;

/// The intervals between polls of a job that no request is waiting for. Harnesses are promised a poll every 30 s, and
/// 15 s leaves room for a restart.
const UNWATCHED_POLLS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15));
const WATCHED_POD_POLLS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
/// A manifest pool is a shared service, which may limit its clients' rate.
const WATCHED_POOL_POLLS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(1));
/// Each job is polled this long before its pod's lifetime ends, so that a finished job is not reported as cut short.
const LAST_POLL_MARGIN: Duration = Duration::from_secs(2);
/// How long a deletion waits for its jobs' output to be saved. A failed pod gets less, as its jobs wait to end.
const TIME_TO_SAVE: Duration = Duration::from_secs(30);
const TIME_TO_SAVE_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Runner {
    pub(in crate::lifecycle) fn wake_at(&self) -> Option<Timestamp> {
        self.next_effect(Timestamp::default()).map(|(at, _)| at).into_iter().chain(self.next_deadline()).min()
    }

    pub(in crate::lifecycle) fn start_effect(&mut self, step: &mut Step) {
        self.displace_poll(step.now);
        let has_channel = self.placement.pod().is_some_and(|pod| pod.tracking.has_channel);
        self.jobs.iter_mut().for_each(|job| job.polling.is_followed &= has_channel);
        let Some((_, effect)) = self.next_effect(step.now).filter(|(at, _)| *at <= step.now) else { return };
        if let Some(job) = effect.job().and_then(|id| self.job_mut(id)) {
            job.polling.is_followed = has_channel;
        }
        let has_view = self.jobs.iter().any(|job| Some(&job.id) == effect.job() && job.view_digest.is_some());
        if let Some(request) = self.placement.start_effect(effect, &self.spec, step) {
            let (is_watched, has_jobs) = (self.is_watched(step.now), !self.jobs.is_empty());
            step.effects.push((self.number, EffectRequest { has_view, is_watched, has_jobs, ..request }));
        }
    }

    fn is_watched(&self, now: Timestamp) -> bool {
        self.jobs.iter().any(|job| job.polling.watched_until > now || job.polling.wanted_at.is_some())
    }

    /// Cancels a poll that has not left if a send or a stop is due, or a request now waits for what was an idle poll.
    fn displace_poll(&mut self, now: Timestamp) {
        let calls = self.placement.calls().filter(|calls| calls.in_flight.as_ref().is_some_and(is_poll));
        let Some((queued, calls)) = self.queued_call.zip(calls) else { return };
        let is_due = self.next_job_effect(calls, now).is_some_and(|(at, it)| at <= now && !is_poll(&it));
        let is_displaced = is_due || (queued == QueuedCall::IdlePoll && self.is_watched(now));
        if let Some(calls) = self.placement.calls_mut().filter(|_| is_displaced) {
            calls.in_flight = None;
        }
    }

    /// Of those that are due by `now`, a poll comes last.
    fn next_job_effect(&self, calls: &Calls, now: Timestamp) -> Option<(Timestamp, Effect)> {
        let effects = self.jobs.iter().map(|job| self.next_effect_for(job, calls));
        effects.min_by_key(|(at, effect)| (now.max(*at), is_poll(effect), *at))
    }

    fn next_effect(&self, now: Timestamp) -> Option<(Timestamp, Effect)> {
        let own = self.placement.next_effect().map(|(at, effect)| (at.max(self.saves_output_until()), effect));
        own.or_else(|| {
            let is_ready = self.placement.stage() == StageName::Ready;
            let calls = self.placement.calls().filter(|calls| is_ready && calls.in_flight.is_none())?;
            self.next_job_effect(calls, now)
        })
    }

    fn saves_output_until(&self) -> Timestamp {
        let time = if self.placement.failure().is_some() { TIME_TO_SAVE_AFTER_FAILURE } else { TIME_TO_SAVE };
        let deletion = self.placement.leftover().filter(|_| self.has_unsaved_output && self.may_have_harness());
        deletion.map(|deletion| deletion.since + time).unwrap_or_default()
    }

    fn next_effect_for(&self, job: &Job, calls: &Calls) -> (Timestamp, Effect) {
        let (id, retry) = (job.id.clone(), &job.polling.retry);
        let stop = job.stop.as_ref().filter(|stop| !stop.is_delivered && self.can_stop_jobs());
        let (at, effect) = match (job.delivery, stop) {
            // After a failed call, check health first. A failed post would make the job unsafe to retry.
            (Delivery::Unsent, _) if calls.retry.last_failure.is_some() => (calls.retry.at, Effect::CheckHealth),
            (Delivery::Unsent, _) => (job.created_at, Effect::SendJob { job: id, is_first: true }),
            // The first attempt to stop does not wait for the backoff of earlier calls.
            (_, Some(stop)) if !stop.progress.was_tried => return (Timestamp::default(), Effect::StopJob(id)),
            (_, Some(_)) => (retry.at, Effect::StopJob(id)),
            // A harness starts each job id once, so a second post is safe. A manifest pool may not, so it is polled.
            (Delivery::MaybeSent, _) if self.placement.pod().is_some() => {
                (retry.at, Effect::SendJob { job: id, is_first: false })
            }
            _ if retry.last_failure.is_some() => (retry.at, Effect::PollJob(id)),
            _ => (self.next_poll(job), Effect::PollJob(id)),
        };
        (at.max(retry.at), effect)
    }

    /// The interval grows with the job's age, so that a short job's end is noticed quickly and a long job costs little.
    fn next_poll(&self, job: &Job) -> Timestamp {
        let polling = &job.polling;
        let age = polling.last_call_at.since(job.accepted_at.unwrap_or(job.created_at));
        let is_watched = polling.watched_until > polling.last_call_at && !polling.is_followed;
        let (interval, (shortest, longest)) = match self.placement {
            Placement::Pod(_) if is_watched || job.stop.is_some() => (age / 8, WATCHED_POD_POLLS),
            Placement::ManifestPool(_) if is_watched => (age / 8, WATCHED_POOL_POLLS),
            _ => (age, UNWATCHED_POLLS),
        };
        let last_poll = self.expires_at().map(|end| end - LAST_POLL_MARGIN).filter(|at| *at > polling.last_call_at);
        let usual = polling.last_call_at + interval.clamp(shortest, longest);
        last_poll.into_iter().chain(polling.wanted_at).fold(usual, Timestamp::min)
    }
}

fn is_poll(effect: &Effect) -> bool {
    matches!(effect, Effect::PollJob(_))
}
