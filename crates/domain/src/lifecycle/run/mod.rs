//! A run: a sequence of jobs that share files, with one runner for each image that they use.

mod persistence;

use std::rc::Rc;

use super::source::{Repos, Source};
use super::{Job, Placement, Runner, Sandbox, StageName, Step, StopCause, Volume};
use crate::event::EventKind;
use crate::ids::{JobId, RunId};
use crate::time::Timestamp;

/// Retired runners stay listed up to this many, which bounds the size of the run's row.
const RETIRED_RUNNERS_KEPT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Queued,
    Pending,
    Ready,
    Paused,
    Lost,
    Terminating,
    Released,
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Queued, Self::Pending, Self::Ready, Self::Paused, Self::Lost, Self::Terminating, Self::Released];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "Queued",
            Self::Pending => "Pending",
            Self::Ready => "Ready",
            Self::Paused => "Paused",
            Self::Lost => "Lost",
            Self::Terminating => "Terminating",
            Self::Released => "Released",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub number: u64,
    pub id: RunId,
    pub version: u64,
    /// Rises each time the run starts again without its earlier files.
    pub generation: u32,
    pub created_at: Timestamp,
    /// The last keepalive, use of its pod, or end of a job.
    pub active_at: Timestamp,
    /// Set while every runner is gone, and it has no volume. A new job clears it.
    pub ended_at: Option<Timestamp>,
    pub is_released: bool,
    /// A job with `releaseWhenDone` has ended, so the run is released when its other jobs have too.
    pub releases_when_idle: bool,
    pub runners: Vec<Runner>,
    /// That of a persistent run, until it is released.
    pub volume: Option<Box<Volume>>,
    /// Set for a run that was made through E2B's API, until it is released.
    pub sandbox: Option<Box<Sandbox>>,
    /// Set for a run with a source, or with a stale mirror.
    pub repos: Option<Box<Repos>>,
}

impl Run {
    pub fn new(number: u64, id: RunId, now: Timestamp) -> Self {
        Self {
            number,
            id,
            version: 0,
            generation: 1,
            created_at: now,
            active_at: now,
            ended_at: None,
            is_released: false,
            releases_when_idle: false,
            runners: Vec::new(),
            volume: None,
            sandbox: None,
            repos: None,
        }
    }

    pub fn phase(&self) -> Phase {
        let any = |test: fn(&Placement) -> bool| self.current_runners().any(|runner| test(&runner.placement));
        if self.is_released {
            if self.ended_at.is_some() { Phase::Released } else { Phase::Terminating }
        } else if self.is_paused() {
            Phase::Paused
        } else if any(|placement| placement.failure().is_some()) {
            Phase::Lost
        } else if any(|placement| placement.stage() == StageName::Ready) {
            Phase::Ready
        } else if any(|placement| placement.stage() != StageName::Queued) {
            Phase::Pending
        } else {
            Phase::Queued
        }
    }

    /// Those that are not retired. A new job goes to one of them, or is refused because that one has failed.
    pub fn current_runners(&self) -> impl Iterator<Item = &Runner> {
        self.runners.iter().filter(|runner| !runner.is_retired)
    }

    /// Whether a release would change anything but the run's phase.
    pub fn is_in_use(&self) -> bool {
        self.volume.is_some()
            || self.runners.iter().any(|runner| runner.placement.is_active() || !runner.jobs.is_empty())
    }

    pub fn source(&self) -> Option<&Rc<Source>> {
        self.repos.as_ref()?.source.as_ref()
    }

    pub fn runner(&self, number: u32) -> Option<&Runner> {
        self.runners.iter().find(|runner| runner.number == number)
    }

    pub fn runner_mut(&mut self, number: u32) -> Option<&mut Runner> {
        self.runners.iter_mut().find(|runner| runner.number == number)
    }

    /// The unfinished jobs.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.runners.iter().flat_map(|runner| &runner.jobs)
    }

    pub fn job(&self, id: &JobId) -> Option<&Job> {
        self.jobs().find(|job| job.id == *id)
    }

    pub fn job_mut(&mut self, id: &JobId) -> Option<&mut Job> {
        self.runners.iter_mut().find_map(|runner| runner.job_mut(id))
    }

    /// Adds a runner in place of any that has the same image, and returns its number.
    pub fn add_runner(&mut self, mut runner: Runner) -> u32 {
        let image = &runner.spec.variant.image;
        let replaced = self.runners.iter_mut().find(|old| !old.is_retired && old.spec.variant.image == *image);
        if self.is_released || replaced.as_ref().is_some_and(|old| old.placement.failure().is_some()) {
            self.generation += 1;
        }
        if let Some(old) = replaced {
            old.is_retired = true;
        }
        self.is_released = false;
        let number = self.runners.last().map_or(1, |last| last.number + 1);
        (runner.number, runner.generation) = (number, self.generation);
        runner.jobs.iter_mut().for_each(|job| job.runner = number);
        // A plain push would allocate room for four runners, in each of thousands of runs.
        self.runners.reserve_exact(1);
        self.runners.push(runner);
        number
    }

    /// Has the job stopped for a caller.
    pub fn request_stop(&mut self, id: &JobId, step: &mut Step) {
        if let Some(job) = self.job_mut(id).filter(|job| job.stop.is_none()) {
            job.request_stop(StopCause::Caller);
            step.events.push(EventKind::JobStopRequested { job: id.clone() });
        }
    }

    /// Cancels the unfinished jobs, and has the pods deleted.
    pub fn release(&mut self, why: &str, step: &mut Step) {
        self.mark_released(step);
        self.runners.iter_mut().for_each(|runner| runner.cancel(why, step));
    }

    pub fn idle_deadline(&self) -> Option<Timestamp> {
        let active =
            self.runners.iter().find(|runner| runner.placement.is_active()).filter(|_| self.sandbox.is_none())?;
        // A run that was opened without a job is idle only from when its pods are ready.
        let is_idle = self.jobs().next().is_none() && !self.runners.iter().any(Runner::is_starting);
        let since = self.runners.iter().filter_map(|it| it.placement.ready_at()).fold(self.active_at, Timestamp::max);
        is_idle.then(|| since + active.spec.timeouts.idle)
    }

    pub(super) fn reconcile(&mut self, step: &mut Step) {
        for runner in &mut self.runners {
            runner.apply_deadlines(step);
        }
        if let Some(replacement) = self.runners.iter_mut().find_map(|runner| runner.replace_dead_warm_pod(step)) {
            self.add_runner(replacement);
        }
        for runner in &mut self.runners {
            runner.reconcile_jobs(step);
        }
        if !step.ended_jobs.is_empty() {
            self.active_at = step.now;
            self.releases_when_idle |= !self.is_released && step.ended_jobs.iter().any(|job| job.releases_run);
        }
        self.reconcile_volume(step);
        self.reconcile_sandbox(step);
        self.release_if_unused(step);
        if let Some(repos) = &mut self.repos {
            repos.pass_notices_on(&self.runners, step);
        }
        self.start_effects(step);
        self.runners.iter_mut().for_each(|runner| runner.update_job_states(step));
        let has_ended = self.volume.is_none() && !self.has_runners_left();
        self.ended_at = has_ended.then(|| self.ended_at.unwrap_or(step.now));
        self.forget_old_runners();
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        let own = [self.idle_deadline(), self.expires_at()];
        self.runners.iter().map(Runner::wake_at).chain(own).flatten().min()
    }

    /// When a sandbox's timeout is over, or a paused run's files are deleted.
    pub fn expires_at(&self) -> Option<Timestamp> {
        let of_sandbox = self.sandbox.as_ref().and_then(|sandbox| sandbox.ends_at);
        self.volume.as_ref().and_then(|volume| volume.expires_at()).or(of_sandbox)
    }

    /// Why its latest pod failed, if it did.
    pub fn last_error(&self) -> Option<String> {
        self.runners.last()?.placement.failure()?.outcome.error.clone()
    }

    /// Whether any is queued, or any of its pods is not yet gone.
    pub fn has_runners_left(&self) -> bool {
        self.runners.iter().any(|runner| runner.placement.stage() != StageName::Gone)
    }

    fn reconcile_sandbox(&mut self, step: &mut Step) {
        let is_ready = self.runners.iter().any(|runner| runner.placement.stage() == StageName::Ready);
        let Some(sandbox) = &mut self.sandbox else { return };
        sandbox.ends_at = is_ready.then(|| sandbox.ends_at.unwrap_or(step.now + sandbox.timeout));
        match sandbox.ends_at {
            Some(at) if at <= step.now && sandbox.pauses_at_end && self.volume.is_some() => self.pause(step),
            Some(at) if at <= step.now => self.release("its sandbox's timeout was over", step),
            _ => {}
        }
    }

    fn mark_released(&mut self, step: &mut Step) {
        if !self.is_released {
            step.events.push(EventKind::RunReleased);
        }
        (self.is_released, self.releases_when_idle, self.sandbox) = (true, false, None);
        self.remove_volume(step);
    }

    fn release_if_unused(&mut self, step: &mut Step) {
        let is_done = self.releases_when_idle && self.jobs().next().is_none();
        let has_idled = self.idle_deadline().is_some_and(|deadline| deadline <= step.now);
        let has_expired = self.expires_at().is_some_and(|at| at <= step.now);
        if !is_done && has_idled && self.volume.is_some() {
            self.pause(step);
        } else if is_done || has_expired || (has_idled && self.phase() != Phase::Lost) {
            self.release("its run was released", step);
        } else if self.current_runners().next().is_none() && !self.is_paused() {
            // Jobs are not cancelled here. Any that is left is on a failed pod, and will end with that pod's failure.
            self.mark_released(step);
        } else if has_idled {
            // The run stays `Lost`, so that the next dispatch is told that files are missing.
            for runner in self.runners.iter_mut().filter(|runner| runner.placement.is_active()) {
                runner.retire(step);
            }
        }
    }

    fn forget_old_runners(&mut self) {
        let is_old = |runner: &Runner| runner.is_retired && runner.placement.stage() == StageName::Gone;
        let surplus = self.runners.iter().filter(|runner| is_old(runner)).count().saturating_sub(RETIRED_RUNNERS_KEPT);
        self.runners.extract_if(.., |runner| is_old(runner)).take(surplus).for_each(drop);
    }
}
