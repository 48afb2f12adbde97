//! A runner: the place where a run's jobs of one image execute, together with its unfinished jobs.

mod deadlines;
mod plan;
mod results;

use std::rc::Rc;

use super::effect::Retry;
use super::source::is_about_repos;
use super::{
    Delivery, Effect, Job, JobOutcome, JobState, Placement, Pod, PodFailure, PoolSlot, QueuePlace, QueueReason,
    RunnerSpec, Stage, StageName, Step, Target, WaitOn, Waiting, WarmPod,
};
use crate::admission::Ticket;
use crate::event::EventKind;
use crate::ids::JobId;
use crate::token::Share;

/// A call that still waits for its turn, and so can give way to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueuedCall {
    /// A poll that no request was waiting for when it was queued.
    IdlePoll,
    Other,
}

#[derive(Clone, Debug)]
pub struct Runner {
    /// Its place in its run, from 1.
    pub number: u32,
    pub generation: u32,
    pub spec: RunnerSpec,
    pub ticket: Ticket,
    /// That of the caller who first needed it. Runners from before storage format 7 have none.
    pub share: Option<Rc<Share>>,
    pub placement: Placement,
    /// It was released or replaced. It takes no more jobs, and no longer decides its run's phase.
    pub is_retired: bool,
    /// A caller opened the run without a job, so the runner starts even while it has none.
    pub is_opened: bool,
    /// Some of its jobs' output is not saved yet. The engine sets this before each change, and it is not stored.
    pub has_unsaved_output: bool,
    /// Its call, if that has not left yet. The engine sets this before each change, and it is not stored.
    pub queued_call: Option<QueuedCall>,
    pub jobs: Vec<Job>,
}

impl Runner {
    pub fn queued(spec: RunnerSpec, target: Target, ticket: Ticket, step: &mut Step) -> Self {
        let (name, reason) = (step.new_pod_name(), QueueReason::default());
        let place = QueuePlace { name, target, left_at: None, failure: None, reason };
        step.note_stage(&place.name, StageName::Queued, None);
        let placement = Placement::Queue(place);
        Self {
            number: 0,
            generation: 0,
            spec,
            ticket,
            share: None,
            placement,
            is_retired: false,
            is_opened: false,
            has_unsaved_output: false,
            queued_call: None,
            jobs: Vec::new(),
        }
    }

    /// Moves a queued runner to a new pod, or into its manifest pool.
    pub fn assign_slot(&mut self, step: &mut Step) {
        let Placement::Queue(QueuePlace { name, target, .. }) = self.placement.clone() else { return };
        self.placement = match target {
            Target::Pod => Placement::Pod(Pod::create(name, step)),
            Target::ManifestPool { can_release, has_folder } => {
                Placement::ManifestPool(PoolSlot::new(name, can_release, has_folder, step))
            }
        };
    }

    /// Moves a queued runner to a warm pod, which already has a slot.
    pub fn claim(&mut self, warm: &WarmPod, step: &mut Step) {
        self.placement = Placement::Pod(Pod::claim(&warm.pod, step));
    }

    pub fn add_job(&mut self, job: Job, step: &mut Step) {
        let job = Job { runner: self.number, state: self.state_of(&job), ..job };
        step.events.push(EventKind::JobDispatched { job: job.id.clone(), state: job.state });
        // A plain push would allocate room for four jobs, in each of thousands of runners.
        self.jobs.reserve_exact(1);
        self.jobs.push(job);
    }

    pub fn job_mut(&mut self, id: &JobId) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.id == *id)
    }

    /// Whether a job that was sent can be stopped. A manifest pool without a `release` request has no way.
    pub fn can_stop_jobs(&self) -> bool {
        !matches!(self.placement.target(), Target::ManifestPool { can_release: false, .. })
    }

    /// Whether its harness has answered, and may still be running.
    pub fn may_have_harness(&self) -> bool {
        match &self.placement {
            Placement::Pod(Pod { stage: Stage::Deleting(deletion), ready_at, .. }) => {
                ready_at.is_some() && !deletion.is_confirmed
            }
            other => matches!(other.stage(), StageName::Ready | StageName::Deleting),
        }
    }

    /// Whether it is queued, or its pod has not answered yet.
    pub fn is_starting(&self) -> bool {
        self.placement.is_active() && self.placement.stage() != StageName::Ready
    }

    /// Why it is not ready yet.
    pub fn waiting(&self) -> Option<Waiting> {
        let call = self.placement.calls().and_then(|calls| calls.retry.reason());
        let blocker = self.placement.pod().and_then(Pod::blocker_reason);
        let (on, message) = call.or(blocker).unwrap_or(self.placement.progress());
        let since = self.placement.pod().and_then(|pod| pod.granted_at).unwrap_or(self.ticket.enqueued_at);
        self.is_starting().then(|| Waiting { on, message: message.to_owned(), since, position: None })
    }

    fn is_needed(&self) -> bool {
        !self.jobs.is_empty() || (self.is_opened && !self.is_retired)
    }

    /// Marks the job of the post in flight as maybe sent. The engine commits this just before the post leaves.
    pub fn begin_send(&mut self) {
        let Some(Effect::SendJob { job: id, is_first: true }) = self.placement.in_flight().cloned() else { return };
        if let Some(job) = self.job_mut(&id) {
            job.delivery = Delivery::MaybeSent;
        }
        if let Placement::ManifestPool(slot) = &mut self.placement {
            slot.note_sent(&id);
        }
    }

    pub(super) fn cancel(&mut self, why: &str, step: &mut Step) {
        self.end_jobs(step, |_, _| Some(JobOutcome::cancelled(why)));
        self.retire(step);
    }

    pub(super) fn retire(&mut self, step: &mut Step) {
        self.is_retired = true;
        self.placement.end(None, step);
    }

    pub(super) fn retries_mut(&mut self) -> impl Iterator<Item = &mut Retry> {
        let own = self.placement.calls_mut().map(|calls| &mut calls.retry);
        self.jobs.iter_mut().map(|job| &mut job.polling.retry).chain(own)
    }

    /// If a claimed warm pod died before it answered, it was sent nothing. Its jobs move to the returned runner.
    pub(super) fn replace_dead_warm_pod(&mut self, step: &mut Step) -> Option<Self> {
        let has_died = |failure: &PodFailure| !failure.outcome.failure.as_ref().is_some_and(is_about_repos);
        let is_dead =
            |pod: &Pod| pod.was_warm && pod.ready_at.is_none() && pod.failure.as_deref().is_some_and(has_died);
        if !self.is_needed() || !self.placement.pod().is_some_and(is_dead) {
            return None;
        }
        self.is_retired = true;
        let jobs = std::mem::take(&mut self.jobs);
        Some(Self {
            jobs,
            is_opened: self.is_opened,
            share: self.share.clone(),
            ..Self::queued(self.spec.clone(), Target::Pod, self.ticket, step)
        })
    }

    /// Ends each job for which `decide` returns an outcome.
    pub(super) fn end_jobs(&mut self, step: &mut Step, decide: impl Fn(&Self, &Job) -> Option<JobOutcome>) {
        let ended: Vec<_> = self.jobs.iter().filter_map(|job| Some((job.id.clone(), decide(self, job)?))).collect();
        for (id, outcome) in ended {
            self.end_job(&id, outcome, step);
        }
    }

    fn end_job(&mut self, id: &JobId, outcome: JobOutcome, step: &mut Step) {
        let Some(job) = self.jobs.extract_if(.., |job| job.id == *id).next() else { return };
        if let Some(calls) = self.placement.calls_mut().filter(|_| job.delivery == Delivery::Unsent) {
            // Its post may be waiting for its turn among the outbound calls. Cancel it, so that it is never sent.
            calls.in_flight.take_if(|effect| effect.job() == Some(id));
        }
        job.end(outcome, step);
    }

    /// Ends the jobs that cannot go on. Retires the runner if it is still starting and nothing needs it.
    pub(super) fn reconcile_jobs(&mut self, step: &mut Step) {
        self.end_jobs(step, |runner, job| {
            if job.stop.is_some() && job.delivery == Delivery::Unsent {
                return Some(JobOutcome::stopped());
            }
            let failure = runner.placement.failure().filter(|_| runner.is_failure_final_for(job))?;
            Some(failure.outcome.clone())
        });
        if self.is_starting() && !self.is_needed() {
            self.retire(step);
        }
    }

    /// A job waits for its failed pod's log tail. If it was sent, it also waits until the pod has certainly stopped.
    fn is_failure_final_for(&self, job: &Job) -> bool {
        let is_unsent = job.delivery == Delivery::Unsent;
        match &self.placement {
            Placement::Pod(Pod { stage: Stage::Deleting(deletion), .. }) => {
                deletion.is_log_saved && (deletion.is_confirmed || is_unsent)
            }
            other => is_unsent || other.stage() == StageName::Gone,
        }
    }

    /// Sets each job's `state` and `waiting`, which callers see.
    pub(super) fn update_job_states(&mut self, step: &mut Step) {
        let mut jobs = std::mem::take(&mut self.jobs);
        for job in &mut jobs {
            let state = self.state_of(job);
            if std::mem::replace(&mut job.state, state) != state {
                step.events.push(EventKind::JobStateChanged { job: job.id.clone(), state });
            }
            job.waiting = self.reason_to_wait(job).map(|(on, message)| {
                let earlier = job.waiting.as_ref().filter(|earlier| earlier.on == on);
                let since = earlier.map_or(step.now, |earlier| earlier.since);
                Waiting { on, message: message.to_owned(), since, position: None }
            });
        }
        self.jobs = jobs;
    }

    fn state_of(&self, job: &Job) -> JobState {
        match (job.delivery, self.placement.stage()) {
            (Delivery::Accepted, _) => JobState::Running,
            (_, StageName::Queued) => JobState::Queued,
            _ => JobState::Starting,
        }
    }

    fn reason_to_wait<'a>(&'a self, job: &'a Job) -> Option<(WaitOn, &'a str)> {
        // Once a job is sent, failed calls about other jobs say nothing about it.
        let depends_on_pod = job.delivery == Delivery::Unsent || !self.placement.is_active();
        let pod_call = self.placement.calls().filter(|_| depends_on_pod).and_then(|calls| calls.retry.reason());
        let blocker = self.placement.pod().and_then(Pod::blocker_reason);
        let progress = (job.delivery != Delivery::Accepted).then(|| self.placement.progress());
        pod_call.or(job.polling.retry.reason()).or(blocker).or(progress)
    }
}
