//! Opening, listing, following, keeping, pausing and releasing runs.

use std::rc::Rc;
use std::time::Duration;

use domain::exec_spec::Notice;
use domain::ids::RunId;
use domain::lifecycle::{Job, Owner, Run, Runner, Waiting};
use host::Host;

use super::new_run::NewRun;
use super::{Caller, Details, Filter, Permission, RunFilter, ServiceError};
use crate::engine::{DispatchError, Engine, State};
use crate::store::Store;

pub struct Opened {
    pub run: Run,
    pub has_new_pod: bool,
    /// It is about the request, and is not stored.
    pub notice: Option<Notice>,
}

pub struct Runs {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
}

impl Runs {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, engine: Rc<Engine>) -> Self {
        Self { host, store, engine }
    }

    /// Starts a pod without a job, then waits up to `wait` for it to answer.
    pub async fn open(
        &self,
        caller: &Caller,
        id: RunId,
        new_run: NewRun,
        wait: Duration,
    ) -> Result<Opened, ServiceError> {
        caller.require_for(Permission::Dispatch, &id)?;
        let (request, variables) = new_run.check(caller, id, self.host.now())?;
        let (has_new_pod, notice) = self
            .engine
            .update(|state| Ok::<_, ServiceError>(state.open_run(&caller.actor(), &request, variables)?))?;
        let run = self.wait_for(&request.id, wait, |run| !run.runners.iter().any(Runner::is_starting)).await?;
        Ok(Opened { run, has_new_pod, notice })
    }

    /// Has the pod deleted and keeps the files, then waits up to `wait` for the pod to be gone.
    pub async fn pause(&self, caller: &Caller, id: &RunId, force: bool, wait: Duration) -> Result<Run, ServiceError> {
        let run = self.persistent(caller, id)?;
        if !force && !run.is_paused() && run.jobs().next().is_some() {
            return Err(ServiceError::JobsUnfinished);
        }
        self.engine.update(|state| Ok::<_, ServiceError>(state.pause_run(&caller.actor(), &run)?))?;
        self.wait_for(id, wait, |run| !run.is_paused() || !run.has_runners_left()).await
    }

    /// Queues for a new pod on the run's claim, then waits up to `wait` for it to answer.
    pub async fn resume(&self, caller: &Caller, id: RunId, wait: Duration) -> Result<Opened, ServiceError> {
        self.persistent(caller, &id)?;
        self.open(caller, id, NewRun::default(), wait).await
    }

    fn persistent(&self, caller: &Caller, id: &RunId) -> Result<Run, ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        let run = current(&self.engine, id)?;
        let failure = run.current_runners().find_map(|runner| runner.placement.failure()?.outcome.error.clone());
        match failure {
            _ if run.is_released => Err(ServiceError::RunEnded),
            Some(failure) => Err(DispatchError::RunLost(failure).into()),
            None if run.volume.is_none() => Err(DispatchError::NotPersistent.into()),
            None => Ok(run),
        }
    }

    /// Waits up to `wait` for the run to have a version above `after` or, without `after`, to end.
    pub async fn poll(
        &self,
        caller: &Caller,
        id: &RunId,
        wait: Duration,
        after: Option<u64>,
    ) -> Result<Run, ServiceError> {
        caller.require_for(Permission::ReadRuns, id)?;
        self.wait_for(id, wait, |run| after.map_or(run.ended_at.is_some(), |after| run.version > after)).await
    }

    pub(super) async fn wait_for(
        &self,
        id: &RunId,
        wait: Duration,
        is_enough: impl Fn(&Run) -> bool,
    ) -> Result<Run, ServiceError> {
        let deadline = self.host.now() + wait;
        loop {
            let (run, time_left) = (current(&self.engine, id)?, deadline.since(self.host.now()));
            if time_left.is_zero() || is_enough(&run) {
                return Ok(run);
            }
            self.host.within(time_left, self.engine.waiters.wait(id)).await;
        }
    }

    /// Newest first, from below the run number `before`. A pinned token sees only its own run.
    pub fn list(
        &self,
        caller: &Caller,
        filter: Filter,
        of_runs: &RunFilter,
        (before, limit): (u64, usize),
    ) -> Result<Vec<Run>, ServiceError> {
        let stored = self.store.find_runs(&caller.restrict(filter)?, of_runs, before, limit)?;
        // A stored run lacks its unfinished jobs, and so would look idle.
        let live = |state: &State, run: Run| state.runs().run_in_memory(&run.id).cloned().unwrap_or(run);
        Ok(self.engine.read(|state| Ok(stored.into_iter().map(|run| live(state, run)).collect()))?)
    }

    /// Also whether any of its jobs failed or was lost.
    pub fn details(&self, caller: &Caller, run: &Run) -> Result<(Details, bool), ServiceError> {
        caller.require_for(Permission::ReadRuns, &run.id)?;
        Ok(self.store.run_details(run.number)?)
    }

    /// The run's latest jobs, ended ones included, newest first.
    pub fn jobs_of(&self, caller: &Caller, run: &Run, limit: usize) -> Result<Vec<Job>, ServiceError> {
        caller.require_for(Permission::ReadRuns, &run.id)?;
        Ok(self.engine.read(|state| {
            let mut jobs = self.store.jobs_of(run, limit)?;
            for job in &mut jobs {
                job.waiting = state.explain_wait(run, job.runner, job.waiting.take());
            }
            Ok(jobs)
        })?)
    }

    /// Why an opened run's pod is not ready yet. A job says that for itself.
    pub fn waiting(&self, caller: &Caller, run: &Run) -> Result<Option<Waiting>, ServiceError> {
        caller.require_for(Permission::ReadRuns, &run.id)?;
        let Some(runner) = run.runners.iter().find(|runner| runner.is_opened && runner.is_starting()) else {
            return Ok(None);
        };
        Ok(self.engine.read(|state| Ok(state.explain_wait(run, runner.number, runner.waiting())))?)
    }

    /// Restarts the idle timeout. It does not bring back a run that has ended.
    pub fn keep_alive(&self, caller: &Caller, id: &RunId) -> Result<Run, ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        self.engine.update(|state| {
            let changed = state.change_run(&caller.actor(), id, |run, step| {
                if run.runners.iter().any(|runner| runner.placement.is_active()) {
                    run.active_at = step.now;
                }
            });
            changed.map_err(ServiceError::from)
        })?;
        current(&self.engine, id)
    }

    /// Returns whether the run is known.
    pub fn release(&self, caller: &Caller, id: &RunId) -> Result<bool, ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        self.engine.update(|state| {
            Ok(state.change_run(&caller.actor(), id, |run, step| run.release("its run was released", step))?)
        })
    }
}

pub(super) fn current(engine: &Engine, id: &RunId) -> Result<Run, ServiceError> {
    with_current(engine, id, Run::clone)
}

/// Reads the run without copying it and its jobs. `read` may use the engine.
pub(super) fn with_current<T>(engine: &Engine, id: &RunId, read: impl FnOnce(&Run) -> T) -> Result<T, ServiceError> {
    let owner = engine.read(|state| state.runs().find_run(id))?;
    owner.as_deref().and_then(Owner::run).map(read).ok_or(ServiceError::UnknownRun)
}
