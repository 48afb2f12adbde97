//! Dispatching, following and stopping jobs.

use std::rc::Rc;
use std::time::Duration;

use domain::exec_spec::NOT_SUPPORTED;
use domain::ids::JobId;
use domain::lifecycle::{Delivery, Job, JobState, Runner, StageName};
use domain::time::Timestamp;
use host::{Host, Log};
use serde::Serialize;
use serde_json::json;

use super::job_extras::{JobExtras, SavedOutput};
use super::new_job::NewJob;
use super::runs::Runs;
use super::{Caller, Entry, Filter, Permission, ServiceError};
use crate::engine::Engine;
use crate::store::{Store, jobs};

/// A read without `wait` waits this long for the harness. After that it is answered from storage.
const FRESH_VIEW_TIME: Duration = Duration::from_secs(2);
/// A harness takes up to 6 s to stop a job.
const STOP_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum StopOutcome {
    /// The job has ended, now or earlier.
    Stopped,
    /// It stays `running` until its harness confirms, or its pod is deleted.
    Requested,
    /// The pool's manifest has no `release` template.
    Unsupported,
    NotFound,
}

/// Which of a job's spans, follow-ups and call metrics a read wants.
#[derive(Clone, Copy)]
pub enum EntriesWanted {
    None,
    After(u64),
    Undrained,
}

pub struct Jobs {
    host: Rc<dyn Host>,
    store: Store,
    log: Log,
    engine: Rc<Engine>,
    runs: Rc<Runs>,
}

impl Jobs {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, log: Log, engine: Rc<Engine>, runs: Rc<Runs>) -> Self {
        Self { host, store, log, engine, runs }
    }

    /// Stores the job and sets the alarm, then waits up to `wait` for the job to run. Also returns whether it is new.
    pub async fn dispatch(
        &self,
        caller: &Caller,
        new_job: NewJob,
        wait: Duration,
        request_id: &str,
    ) -> Result<(Job, bool), ServiceError> {
        let (request, spec) = new_job.check(caller, self.host.now())?;
        caller.require_for(Permission::Dispatch, &request.run.id)?;
        caller.require_job_id(&request.job)?;
        // A repeat goes through the engine too, because the first attempt may have failed to set the alarm.
        let is_new = self.engine.update(|state| match self.store.job(&request.job)? {
            Some(known) if known.run == request.run.id => Ok(false),
            Some(_) => Err(ServiceError::JobOfOtherRun),
            None => Ok(state.dispatch(&caller.actor(), &request, spec).map(|()| true)?),
        })?;
        let fields = json!({"requestId": request_id, "runId": request.run.id, "jobId": request.job, "isNew": is_new});
        self.log.write("dispatch", fields);
        let job = self.wait_for(&request.job, self.host.now() + wait, |job| Ok(job.state == JobState::Running)).await?;
        Ok((job, is_new))
    }

    /// Waits up to `wait` for the job to end, or to have a version above `after`. Without a wait, asks its harness.
    pub async fn poll(
        &self,
        caller: &Caller,
        id: &JobId,
        wait: Duration,
        after: Option<u64>,
    ) -> Result<Job, ServiceError> {
        let job = self.current(id)?;
        caller.require_for(Permission::ReadRuns, &job.run)?;
        if wait.is_zero() || job.outcome.is_some() {
            return self.refresh(caller, job).await;
        }
        let deadline = self.host.now() + wait;
        let is_enough = |job: &Job| {
            // A queued job is not in memory, so it can be marked as watched only once it has left the queue.
            if job.state != JobState::Queued && job.polling.watched_until < deadline {
                self.edit(caller, job, |job| job.watch_until(deadline))?;
            }
            Ok(after.is_some_and(|after| job.version > after))
        };
        self.wait_for(id, deadline, is_enough).await
    }

    pub async fn stop(&self, caller: &Caller, id: &JobId) -> Result<StopOutcome, ServiceError> {
        caller.require(Permission::Dispatch)?;
        let Some(job) = self.store.job(id)? else { return Ok(StopOutcome::NotFound) };
        caller.require_for(Permission::Dispatch, &job.run)?;
        if job.outcome.is_some() {
            return Ok(StopOutcome::Stopped);
        }
        if job.delivery != Delivery::Unsent && self.is_runner(&job, |runner| !runner.can_stop_jobs())? {
            return Ok(StopOutcome::Unsupported);
        }
        let (deadline, is_pod) =
            (self.host.now() + STOP_TIME, self.is_runner(&job, |it| it.placement.pod().is_some())?);
        self.engine.update(|state| {
            let changed = state.change_run(&caller.actor(), &job.run, |run, step| {
                run.request_stop(id, step);
                run.job_mut(id).into_iter().for_each(|job| job.watch_until(deadline));
            });
            changed.map_err(ServiceError::from)
        })?;
        // A manifest pool does not say when it will act on a stop, so there is no point in waiting for the job's end.
        let is_enough = |job: &Job| Ok(!is_pod && job.stop.as_ref().is_some_and(|stop| stop.is_delivered));
        let job = self.wait_for(id, deadline, is_enough).await?;
        Ok(if job.outcome.is_some() { StopOutcome::Stopped } else { StopOutcome::Requested })
    }

    /// Releases the job's run, which ends its jobs at once. An id that names no job is tried as a run's.
    pub fn release_run_of(&self, caller: &Caller, id: JobId) -> Result<StopOutcome, ServiceError> {
        let run = self.store.job(&id)?.map_or_else(|| id.into(), |job| job.run);
        Ok(if self.runs.release(caller, &run)? { StopOutcome::Stopped } else { StopOutcome::NotFound })
    }

    /// The harness's latest view as a JSON object or as nothing, and the wanted entries.
    pub fn reported(
        &self,
        caller: &Caller,
        job: &Job,
        wanted: EntriesWanted,
    ) -> Result<(String, Vec<Entry>), ServiceError> {
        caller.require_for(Permission::ReadRuns, &job.run)?;
        let view = if job.view_digest.is_some() { self.store.view(&job.id)? } else { String::new() };
        let after = match wanted {
            EntriesWanted::After(version) if job.entries.count > 0 => version,
            EntriesWanted::Undrained if job.entries.count > 0 => self.store.drained_version(&job.id)?,
            _ => return Ok((view, Vec::new())),
        };
        Ok((view, self.store.entries(&job.id, after)?))
    }

    /// What edgepool itself has to say about the job.
    pub fn extras(&self, caller: &Caller, job: &Job) -> Result<JobExtras, ServiceError> {
        caller.require_for(Permission::ReadRuns, &job.run)?;
        let (output, (details, command)) = (self.saved_output(job)?, self.store.job_details(&job.id)?);
        let lacks_features = job.accepted_at.is_some() && output.is_none();
        let notices = self.store.notices(&job.id)?.into_iter().filter(|it| it.code != NOT_SUPPORTED || lacks_features);
        let command = match command.filter(|_| caller.require(Permission::Dispatch).is_ok()) {
            Some(sealed) => self.engine.read(|state| Ok(state.vault().open_command(&job.id, &sealed).ok()))?,
            None => None,
        };
        let (created_by, created_by_name) = details.creator.map(|actor| (actor.id, actor.name)).unzip();
        Ok(JobExtras {
            labels: details.labels,
            created_by,
            created_by_name,
            command_truncated: command.as_ref().and_then(|command| command.is_truncated.then_some(true)),
            command: command.map(|command| command.words),
            stop_requested: job.is_stopping().then_some(true),
            notices: notices.map(Into::into).collect(),
            output,
        })
    }

    pub(super) fn saved_output(&self, job: &Job) -> Result<Option<SavedOutput>, ServiceError> {
        Ok(if job.accepted_at.is_some() { self.store.output(&job.id)?.map(Into::into) } else { None })
    }

    /// Newest first, from below the job number `before`, each with its number. A pinned token sees only its own run's.
    pub fn list(
        &self,
        caller: &Caller,
        filter: Filter,
        state: Option<JobState>,
        (before, limit): (u64, usize),
    ) -> Result<Vec<(u64, Job)>, ServiceError> {
        let found = self.store.find_jobs(&caller.restrict(filter)?, state, before, limit)?;
        found.into_iter().map(|(number, stored)| Ok((number, self.with_live_state(stored)?))).collect()
    }

    pub fn mark_drained(&self, caller: &Caller, job: &Job, version: u64) -> Result<(), ServiceError> {
        caller.require_for(Permission::Dispatch, &job.run)?;
        Ok(self.store.commit(vec![jobs::mark_drained(&job.id, version)], &[])?)
    }

    /// The job as it is now, with its place in the queue.
    pub(super) fn current(&self, id: &JobId) -> Result<Job, ServiceError> {
        self.with_live_state(self.store.job(id)?.ok_or(ServiceError::UnknownJob)?)
    }

    fn with_live_state(&self, stored: Job) -> Result<Job, ServiceError> {
        if stored.outcome.is_some() {
            return Ok(stored);
        }
        Ok(self.engine.read(|state| {
            let run = state.runs().find_run(&stored.run)?;
            let run = run.as_ref().and_then(|owner| owner.run());
            let Some((run, mut job)) = run.and_then(|run| Some((run, run.job(&stored.id)?.clone()))) else {
                // Loading the engine may have ended it just now.
                return Ok(self.store.job(&stored.id)?.unwrap_or(stored));
            };
            job.waiting = state.explain_wait(run, job.runner, job.waiting.take());
            Ok(job)
        })?)
    }

    /// Returns when the job has ended, when `is_enough` says so, or at the deadline.
    pub(super) async fn wait_for(
        &self,
        id: &JobId,
        deadline: Timestamp,
        is_enough: impl Fn(&Job) -> Result<bool, ServiceError>,
    ) -> Result<Job, ServiceError> {
        loop {
            let (job, time_left) = (self.current(id)?, deadline.since(self.host.now()));
            // `is_enough` may itself change the job, so the wait begins before it.
            let changed = self.engine.waiters.wait(&job.run);
            if job.outcome.is_some() || time_left.is_zero() || is_enough(&job)? {
                return Ok(job);
            }
            self.host.within(time_left, changed).await;
        }
    }

    /// Polls the harness, or joins the poll in flight. After a failed call, the backoff is kept and nothing is asked.
    async fn refresh(&self, caller: &Caller, job: Job) -> Result<Job, ServiceError> {
        let now = self.host.now();
        let can_ask = job.state == JobState::Running && job.polling.retry.at <= now;
        if !can_ask || !self.is_runner(&job, |runner| runner.placement.stage() == StageName::Ready)? {
            return Ok(job);
        }
        self.edit(caller, &job, |job| job.polling.wanted_at = job.polling.wanted_at.or(Some(now)))?;
        self.wait_for(&job.id, now + FRESH_VIEW_TIME, |fresh| Ok(fresh.polling.calls != job.polling.calls)).await
    }

    /// False if the job's run only waits in the queue, or has ended.
    fn is_runner(&self, job: &Job, test: impl Fn(&Runner) -> bool) -> Result<bool, ServiceError> {
        let runs_test = |run: &domain::lifecycle::Run| run.runner(job.runner).is_some_and(&test);
        Ok(self.engine.read(|state| Ok(state.runs().run_in_memory(&job.run).is_some_and(runs_test)))?)
    }

    fn edit(&self, caller: &Caller, job: &Job, edit: impl FnOnce(&mut Job)) -> Result<(), ServiceError> {
        self.engine.update(|state| {
            state.change_run(&caller.actor(), &job.run, |run, _| run.job_mut(&job.id).map_or((), edit))?;
            Ok(())
        })
    }
}
