//! How a runner's jobs change with the results of its effects.

use std::time::Duration;

use super::Runner;
use crate::ids::JobId;
use crate::lifecycle::effect::Retry;
use crate::lifecycle::{
    Attachment, CallFailure, Delivery, Effect, EffectResult, Failure, JobOutcome, Placement, Report, StageName, Step,
};

const POD_BAD_ANSWERS: u32 = 3;
/// A manifest pool may give 7 bad answers, not 3: there is no apiserver to check them against.
const POOL_BAD_ANSWERS: u32 = 7;
/// A manifest pool may not list a job until a moment after it has accepted it.
const POOL_LISTING_TIME: Duration = Duration::from_secs(5);
/// How long after a post got no answer a manifest pool may still start the job.
const POOL_LATE_POST_TIME: Duration = Duration::from_mins(1);

impl Runner {
    /// Takes in the results of the effect in flight. The pod or pool slot gets them first, then the effect's job.
    pub(in crate::lifecycle) fn finish_effect(&mut self, results: Vec<EffectResult>, step: &mut Step) {
        let Some(effect) = self.placement.in_flight().cloned() else { return };
        let was_ready = self.placement.stage() == StageName::Ready;
        // Reports are large and concern only the job, so they are moved rather than copied.
        let (reports, results): (Vec<_>, Vec<_>) =
            results.into_iter().partition(|result| matches!(result, EffectResult::JobReported(_)));
        self.placement.finish_effect(results.clone(), &self.spec, step);
        if let Some(pod) = self.placement.pod().filter(|pod| !was_ready && pod.ready_at == Some(step.now)) {
            let took = step.now.since(pod.granted_at.unwrap_or(step.now));
            step.attachments.push(Attachment::StartTime { took, was_warm: pod.was_warm });
        }
        if let Some(id) = effect.job() {
            self.note_call(id, &effect, results.iter().find_map(EffectResult::call_failure), step);
        }
        for result in results.into_iter().chain(reports) {
            self.on_result(&effect, result, step);
        }
    }

    /// Takes in the harness's view of a job, from a poll or from the channel.
    pub fn take_report(&mut self, id: &JobId, mut report: Report, step: &mut Step) {
        let Some(job) = self.job_mut(id) else { return };
        let outcome = report.outcome.take();
        job.accept(step.now);
        job.take_report(report, step);
        if let Some(outcome) = outcome {
            self.end_job(id, outcome, step);
        }
    }

    fn note_call(&mut self, id: &JobId, effect: &Effect, failure: Option<&CallFailure>, step: &Step) {
        let Some(job) = self.job_mut(id) else { return };
        let polling = &mut job.polling;
        (polling.last_call_at, polling.wanted_at, polling.calls) = (step.now, None, polling.calls + 1);
        if failure.is_none() {
            (polling.retry, polling.bad_answers) = (Retry::default(), 0);
        }
        if let Some(stop) = &mut job.stop {
            stop.progress.was_tried |= matches!(effect, Effect::StopJob(_));
            if stop.progress.was_tried || stop.is_delivered {
                stop.note_unconfirmed(failure, step.now);
            }
        }
    }

    fn on_result(&mut self, effect: &Effect, result: EffectResult, step: &mut Step) {
        let job = effect.job().and_then(|id| self.job_mut(id));
        match (result, job) {
            (EffectResult::LogFetched(Some(text)), _) => {
                step.attachments.push(Attachment::LogTail { runner: self.number, text });
            }
            (EffectResult::CannotStart(failure), _) => self.fail_unsent_jobs(&failure, step),
            (EffectResult::Done, Some(job)) => {
                if let Some(stop) = job.stop.as_mut().filter(|_| matches!(effect, Effect::StopJob(_))) {
                    stop.is_delivered = true;
                }
            }
            (EffectResult::JobAccepted { capabilities }, Some(job)) => {
                job.accept(step.now);
                job.capabilities = capabilities;
            }
            (EffectResult::JobReported(report), Some(job)) => {
                let id = job.id.clone();
                self.take_report(&id, report, step);
            }
            (EffectResult::JobEnded(outcome), Some(job)) => {
                let id = job.id.clone();
                self.end_job(&id, outcome, step);
            }
            (EffectResult::JobNotFound(failure), Some(_)) => self.on_job_not_found(effect, failure, step),
            (EffectResult::NotSent(failure), job) => {
                if let Some(job) = job.filter(|_| matches!(effect, Effect::SendJob { is_first: true, .. })) {
                    job.delivery = Delivery::Unsent;
                }
                self.record_failure(effect, failure, step);
            }
            (EffectResult::Failed(failure), _) => self.record_failure(effect, failure, step),
            // The rest concerns only the pod, or a job that has ended meanwhile.
            _ => {}
        }
    }

    /// A pod that is not ready fails as a whole. A ready one is kept, so its unsent jobs fail here.
    fn fail_unsent_jobs(&mut self, failure: &Failure, step: &mut Step) {
        if self.placement.stage() == StageName::Ready {
            let outcome = JobOutcome::failed(failure.clone());
            self.end_jobs(step, |_, job| (job.delivery == Delivery::Unsent).then(|| outcome.clone()));
        }
    }

    fn record_failure(&mut self, effect: &Effect, failure: CallFailure, step: &mut Step) {
        if let Some(unreachable) = &failure.unreachable {
            self.fail_unsent_jobs(unreachable, step);
        }
        let (is_active, is_pod) = (self.placement.is_active(), self.placement.pod().is_some());
        let Some(job) = effect.job().filter(|_| is_active).and_then(|id| self.job_mut(id)) else { return };
        let (id, bad_answer) = (job.id.clone(), failure.bad_answer.clone());
        job.polling.retry.record_failure(failure, step);
        job.polling.bad_answers = if bad_answer.is_some() { job.polling.bad_answers + 1 } else { 0 };
        let is_too_many = if is_pod {
            job.polling.bad_answers >= POD_BAD_ANSWERS && job.delivery == Delivery::Accepted
        } else {
            job.polling.bad_answers >= POOL_BAD_ANSWERS
        };
        if let Some(failure) = bad_answer.filter(|_| is_too_many) {
            self.end_job(&id, JobOutcome::failed(*failure), step);
        }
    }

    fn on_job_not_found(&mut self, effect: &Effect, failure: CallFailure, step: &mut Step) {
        let is_pod = matches!(self.placement, Placement::Pod(_));
        let Some(job) = effect.job().and_then(|id| self.job_mut(id)) else { return };
        let id = job.id.clone();
        let outcome = match job.accepted_at {
            // The harness has had the stop and never got the job, so the pod and its other jobs can stay.
            None if is_pod => JobOutcome::stopped(),
            Some(_) if is_pod => return self.record_failure(effect, failure, step),
            Some(at) if job.view_digest.is_none() && step.now.since(at) < POOL_LISTING_TIME => {
                return self.record_failure(effect, failure, step);
            }
            Some(_) => {
                JobOutcome::lost("JobForgotten", &format!("the pool no longer knows the job: {}", failure.message))
            }
            None => {
                // Callers are shown why the post failed, which says more than this 404.
                let post_failure = job.polling.retry.last_failure.as_ref().unwrap_or(&failure).message.clone();
                let (since, message) = job.missing_since.get_or_insert((step.now, post_failure)).clone();
                if step.now.since(since) < POOL_LATE_POST_TIME {
                    return self.record_failure(effect, CallFailure { message, ..failure }, step);
                }
                JobOutcome::unknown(&format!("the job may have been sent, but the pool does not know it: {message}"))
            }
        };
        self.end_job(&id, outcome, step);
    }
}
