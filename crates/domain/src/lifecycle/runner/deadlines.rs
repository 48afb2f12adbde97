//! The deadlines of a runner and its jobs, and what happens when they pass.

use std::time::Duration;

use super::Runner;
use crate::lifecycle::{Delivery, Effect, Job, JobOutcome, Placement, Pod, Stage, StageName, Step, Stop, StopCause};
use crate::time::Timestamp;

/// How long past its pod's lifetime a job waits for the apiserver to confirm that the pod has ended.
const CONFIRMATION_TIME: Duration = Duration::from_mins(1);

#[derive(Clone, Copy)]
enum JobDeadline {
    /// Its pod is not on a node yet.
    Queue,
    /// Its pod is ready but cannot be reached, so the job has not been sent.
    Send,
    /// The job's own `timeoutSeconds`.
    Timeout,
    /// Its harness ignores a stop.
    StopIgnored,
    /// Its pod is being deleted, but the apiserver has not confirmed that.
    Confirmation,
}

impl Runner {
    /// When `maxLifetimeSeconds` is over.
    pub fn expires_at(&self) -> Option<Timestamp> {
        Some(self.placement.placed_at()? + self.spec.timeouts.max_lifetime)
    }

    /// For an opened run that has no job. Where there are jobs, each has a queue timeout of its own.
    fn queue_deadline(&self) -> Option<Timestamp> {
        let is_waiting = self.jobs.is_empty() && self.placement.is_active() && self.placement.placed_at().is_none();
        is_waiting.then(|| self.ticket.enqueued_at + self.spec.timeouts.queue).filter(|_| self.is_opened)
    }

    pub(super) fn next_deadline(&self) -> Option<Timestamp> {
        let of_jobs = self.jobs.iter().filter_map(|job| self.deadline_of(job)).map(|(at, _)| at);
        let lifetime = self.expires_at().filter(|_| self.placement.is_active());
        of_jobs.chain(lifetime).chain(self.queue_deadline()).chain(self.placement.deadline(&self.spec)).min()
    }

    pub(in crate::lifecycle) fn apply_deadlines(&mut self, step: &mut Step) {
        let now = step.now;
        self.placement.apply_deadlines(&self.spec, step);
        if self.placement.is_active() && self.expires_at().is_some_and(|at| at <= now) {
            self.end_jobs(step, |runner, job| (!runner.is_status_known(job)).then(|| runner.outcome_unknown(job)));
            let seconds = self.spec.timeouts.max_lifetime.as_secs();
            let message = format!("the run reached its maxLifetimeSeconds of {seconds}");
            self.placement.end(Some(JobOutcome::lost("DeadlineExceeded", &message).into()), step);
        }
        if let Some(waiting) = self.queue_deadline().filter(|at| *at <= now).and_then(|_| self.waiting()) {
            let seconds = self.spec.timeouts.queue.as_secs();
            let message = format!("the pod was not placed within {seconds} s: {}", waiting.message);
            self.placement.end(Some(JobOutcome::lost("QueueTimeout", &message).into()), step);
        }
        let is_due = |(at, _): &(Timestamp, JobDeadline)| *at <= now;
        let due = self.jobs.iter().filter_map(|job| Some((job.clone(), self.deadline_of(job).filter(is_due)?.1)));
        for (job, deadline) in due.collect::<Vec<_>>() {
            self.on_deadline(&job, deadline, step);
        }
    }

    fn deadline_of(&self, job: &Job) -> Option<(Timestamp, JobDeadline)> {
        let is_unsent = job.delivery == Delivery::Unsent;
        if !self.placement.is_active() {
            let is_unconfirmed = match &self.placement {
                Placement::Pod(Pod { stage: Stage::Deleting(deletion), .. }) => !deletion.is_confirmed,
                other => other.stage() == StageName::Deleting,
            };
            let expiry = self.expires_at().filter(|_| is_unconfirmed && !is_unsent)?;
            return Some((expiry + CONFIRMATION_TIME, JobDeadline::Confirmation));
        }
        let queue = self.placement.placed_at().is_none().then(|| job.created_at + job.queue_timeout);
        // A post that only waits for its turn among the Worker's six outbound calls does not time out.
        let is_being_sent = self.placement.in_flight().and_then(Effect::job) == Some(&job.id);
        let unsent_since = self.placement.ready_at().filter(|_| is_unsent && !is_being_sent);
        let send = unsent_since.map(|ready| ready.max(job.created_at) + self.spec.timeouts.start);
        let timeout = job.accepted_at.zip(job.timeout).filter(|_| job.stop.is_none()).map(|(at, time)| at + time);
        let stop_ignored = self.placement.pod().and(job.stop.as_ref()).and_then(Stop::ignored_at);
        let deadlines = [
            (queue, JobDeadline::Queue),
            (send, JobDeadline::Send),
            (timeout, JobDeadline::Timeout),
            (stop_ignored, JobDeadline::StopIgnored),
        ];
        deadlines.into_iter().filter_map(|(at, deadline)| Some((at?, deadline))).min_by_key(|(at, _)| *at)
    }

    fn on_deadline(&mut self, job: &Job, deadline: JobDeadline, step: &mut Step) {
        let timed_out = |reason, what, limit: Duration| {
            JobOutcome::lost(reason, &self.with_reason(&format!("{what} within {} s", limit.as_secs()), job))
        };
        match deadline {
            JobDeadline::Queue => {
                let outcome = timed_out("QueueTimeout", "the pod was not placed", job.queue_timeout);
                self.end_job(&job.id, outcome.clone(), step);
                if !self.is_needed() {
                    self.placement.end(Some(outcome.into()), step);
                }
            }
            JobDeadline::Send => {
                let outcome = timed_out("StartTimeout", "the job could not be sent", self.spec.timeouts.start);
                self.end_job(&job.id, outcome, step);
            }
            JobDeadline::Timeout => {
                if let Some(job) = self.job_mut(&job.id) {
                    job.request_stop(StopCause::Timeout);
                }
            }
            JobDeadline::StopIgnored => {
                let message = format!("the pod was deleted because job {} did not stop when it was told to", job.id);
                self.placement.end(Some(JobOutcome::lost("PodDeleted", &message).into()), step);
            }
            JobDeadline::Confirmation => self.end_job(&job.id, self.outcome_unknown(job), step),
        }
    }

    /// False if the job may have finished unseen, or may go on in a manifest pool that cannot be told to stop it.
    fn is_status_known(&self, job: &Job) -> bool {
        match job.delivery {
            Delivery::Unsent => true,
            Delivery::MaybeSent => false,
            Delivery::Accepted => job.polling.retry.last_failure.is_none() && self.can_stop_jobs(),
        }
    }

    fn outcome_unknown(&self, job: &Job) -> JobOutcome {
        let message = "the job may have run, but its end could not be learnt within maxLifetimeSeconds";
        JobOutcome::unknown(&self.with_reason(message, job))
    }

    fn with_reason(&self, message: &str, job: &Job) -> String {
        self.reason_to_wait(job).map_or_else(|| message.to_owned(), |(_, reason)| format!("{message}: {reason}"))
    }
}
