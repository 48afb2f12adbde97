//! E2B's sandboxes. Each is a run with a deadline, and one that is released or lost counts as unknown.

use std::rc::Rc;
use std::time::Duration;

use domain::ids::RunId;
use domain::labels::Labels;
use domain::lifecycle::{DEFAULT_IMAGE, Owner, Phase, Run, Runner, Sandbox};
use domain::time::Timestamp;
use host::Host;

use super::grants::{Grant, Grants, HarnessCall};
use super::new_sandbox::{DEFAULT_TEMPLATE, NewSandbox, Size, check_timeout};
use super::runs::{self, Runs};
use super::tickets::Tickets;
use super::{Caller, Permission, ServiceError};
use crate::engine::{Engine, RunRequest, State};
use crate::store::{Store, StoreError};

pub struct SandboxInfo {
    pub run: Run,
    pub template: String,
    pub labels: Labels,
    pub size: Size,
    /// For a paused one, when it was paused.
    pub ends_at: Timestamp,
}

/// What a listed sandbox must match.
pub struct SandboxFilter<'a> {
    pub is_paused: Option<bool>,
    pub template: Option<&'a str>,
    pub started_since: Option<Timestamp>,
    pub labels: Vec<(String, String)>,
}

impl SandboxFilter<'_> {
    fn matches_run(&self, run: &Run) -> bool {
        self.is_paused.is_none_or(|is_paused| is_paused == run.is_paused())
            && self.template.is_none_or(|template| template == template_of(run))
            && self.started_since.is_none_or(|since| since <= run.created_at)
    }

    fn matches_labels(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

pub struct Sandboxes {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
    runs: Rc<Runs>,
    grants: Rc<Grants>,
    pub tickets: Rc<Tickets>,
}

impl Sandboxes {
    pub(super) fn new(
        host: Rc<dyn Host>,
        store: Store,
        engine: Rc<Engine>,
        runs: Rc<Runs>,
        grants: Rc<Grants>,
        tickets: Rc<Tickets>,
    ) -> Self {
        Self { host, store, engine, runs, grants, tickets }
    }

    /// Returns once it is ready. If that takes longer than `wait` or fails, no pod is left.
    pub async fn create(
        &self,
        caller: &Caller,
        id: &RunId,
        new: NewSandbox,
        wait: Duration,
    ) -> Result<SandboxInfo, ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        let request = RunRequest::new(id.clone(), caller.ticket(None, None, self.host.now()), caller.share());
        // A restart ends this request. The queue timeout then stands in for the release below.
        let request = RunRequest { queue_timeout: Some(wait + Duration::from_secs(1)), ..request };
        self.engine.update(|state| {
            let connection = state.connections().current().ok_or(ServiceError::NoConnection)?;
            let (request, variables) = new.check(request, &connection.config)?;
            Ok::<_, ServiceError>(state.open_run(&caller.actor(), &request, Some(variables))?)
        })?;
        self.until_ready(caller, id, wait).await.or_else(|error| self.runs.release(caller, id).and(Err(error)))
    }

    /// Resumes it or lengthens its timeout, and returns once it is ready. Also returns whether it was paused.
    pub async fn connect(
        &self,
        caller: &Caller,
        id: &RunId,
        timeout: Duration,
        wait: Duration,
    ) -> Result<(SandboxInfo, bool), ServiceError> {
        let was_paused = self.find(caller, Permission::Dispatch, id, Run::is_paused)?;
        self.edit(caller, id, |sandbox, now| sandbox.extend(timeout, now))?;
        if was_paused {
            self.runs.resume(caller, id.clone(), Duration::ZERO).await?;
        }
        Ok((self.until_ready(caller, id, wait).await?, was_paused))
    }

    pub fn read(&self, caller: &Caller, id: &RunId) -> Result<SandboxInfo, ServiceError> {
        let run = self.find(caller, Permission::ReadRuns, id, Run::clone)?;
        Ok(self.engine.read(|state| self.describe(state, run))?)
    }

    /// Up to `limit` that match, from after the one with the number `after`.
    pub fn list(
        &self,
        caller: &Caller,
        (is_oldest_first, after, limit): (bool, Option<u64>, usize),
        filter: &SandboxFilter,
    ) -> Result<Vec<SandboxInfo>, ServiceError> {
        caller.require(Permission::ReadRuns)?;
        Ok(self.engine.read(|state| {
            let all = state.runs().index().sandboxes();
            let numbers: Vec<_> = if is_oldest_first {
                all.range(after.map_or(0, |after| after + 1)..).collect()
            } else {
                all.range(..after.unwrap_or(u64::MAX)).rev().collect()
            };
            let read = |number: &u64| {
                let owner = state.runs().get(*number)?;
                let run =
                    owner.as_deref().and_then(Owner::run).filter(|run| is_sandbox(run) && filter.matches_run(run));
                let run = run.filter(|run| caller.pinned_run().is_none_or(|pinned| *pinned == run.id));
                // Labels take a query each, so they are compared last.
                let sandbox = run.map(|run| self.describe(state, run.clone())).transpose()?;
                Ok(sandbox.filter(|sandbox| filter.matches_labels(&sandbox.labels)))
            };
            numbers.into_iter().filter_map(|number| read(number).transpose()).take(limit).collect()
        })?)
    }

    pub fn set_timeout(&self, caller: &Caller, id: &RunId, timeout: Duration) -> Result<(), ServiceError> {
        if let Some(runner) = self.find(caller, Permission::Dispatch, id, Run::clone)?.runners.last() {
            let pod_ends_at = runner.expires_at().filter(|_| runner.placement.is_active());
            check_timeout(
                timeout,
                pod_ends_at.map_or(runner.spec.timeouts.max_lifetime, |at| at.since(self.host.now())),
            )?;
        }
        self.edit(caller, id, |sandbox, now| sandbox.set_timeout(timeout, now))
    }

    pub async fn pause(&self, caller: &Caller, id: &RunId) -> Result<(), ServiceError> {
        match self.find(caller, Permission::Dispatch, id, Run::clone)? {
            run if run.is_paused() => Err(ServiceError::RunPaused(None)),
            run if run.volume.is_none() => {
                Err(ServiceError::NotOffered("pausing a sandbox of a pool without `storage`"))
            }
            _ => self.runs.pause(caller, id, true, Duration::ZERO).await.map(drop),
        }
    }

    pub fn kill(&self, caller: &Caller, id: &RunId) -> Result<(), ServiceError> {
        self.find(caller, Permission::Dispatch, id, |_| ())?;
        self.runs.release(caller, id).map(drop)
    }

    /// For a call into the sandbox. It resumes a paused one only if that was asked for at its creation.
    pub async fn grant(
        &self,
        caller: &Caller,
        id: &RunId,
        wait: Duration,
        mut call: HarnessCall,
    ) -> Result<Grant, ServiceError> {
        let (resumes_on_use, image) = self.find(caller, Permission::Dispatch, id, |run| {
            // The native API may have given the run further pods since.
            let image = run.current_runners().next().map(|runner| runner.spec.variant.image.clone());
            (run.sandbox.as_ref().is_some_and(|sandbox| sandbox.resumes_on_use), image)
        })?;
        call.resumes &= resumes_on_use;
        self.grants.for_run(caller, id, image.as_deref(), wait, call).await
    }

    async fn until_ready(&self, caller: &Caller, id: &RunId, wait: Duration) -> Result<SandboxInfo, ServiceError> {
        let run = self.runs.wait_for(id, wait, |run| !run.runners.iter().any(Runner::is_starting)).await?;
        if run.phase() == Phase::Ready {
            return Ok(self.engine.read(|state| self.describe(state, run))?);
        }
        let failure = run.last_error();
        Err(match self.runs.waiting(caller, &run)? {
            Some(waiting) => ServiceError::SandboxLate(wait.as_secs(), waiting.message),
            None => ServiceError::SandboxFailed(failure.unwrap_or_else(|| "it was killed or paused first".to_owned())),
        })
    }

    fn find<T>(
        &self,
        caller: &Caller,
        permission: Permission,
        id: &RunId,
        read: impl FnOnce(&Run) -> T,
    ) -> Result<T, ServiceError> {
        caller.require_for(permission, id)?;
        match runs::with_current(&self.engine, id, |run| {
            is_sandbox(run).then(|| read(run)).ok_or_else(|| run.last_error())
        }) {
            Ok(found) => found.map_err(ServiceError::UnknownSandbox),
            Err(ServiceError::UnknownRun) => Err(ServiceError::UnknownSandbox(None)),
            Err(error) => Err(error),
        }
    }

    fn edit(&self, caller: &Caller, id: &RunId, edit: impl Fn(&mut Sandbox, Timestamp)) -> Result<(), ServiceError> {
        self.engine.update(|state| {
            state.change_run(&caller.actor(), id, |run, step| {
                run.sandbox.iter_mut().for_each(|it| edit(it, step.now));
            })?;
            Ok(())
        })
    }

    fn describe(&self, state: &State, run: Run) -> Result<SandboxInfo, StoreError> {
        let runner = runner_of(&run);
        let connection = run.volume.as_ref().map(|it| it.claim.connection).or(runner.map(|it| it.spec.connection));
        let cluster = connection.and_then(|number| state.connections().get(number)?.config.cluster());
        let size = cluster.zip(runner).map(|(cluster, runner)| {
            let resources = cluster.resources_of(runner.spec.variant.size.as_deref());
            Size::of(&resources, cluster.storage.as_ref().map(|storage| &storage.size))
        });
        let template = template_of(&run).to_owned();
        let deadline = run.sandbox.as_ref().map(|it| it.ends_at.unwrap_or(self.host.now() + it.timeout));
        let paused_at = run.volume.as_ref().and_then(|volume| volume.paused_at);
        let ends_at = paused_at.or(deadline.into_iter().chain(runner.and_then(Runner::expires_at)).min());
        let labels = self.store.run_details(run.number)?.0.labels;
        Ok(SandboxInfo { template, labels, size: size.unwrap_or_default(), ends_at: ends_at.unwrap_or_default(), run })
    }
}

fn is_sandbox(run: &Run) -> bool {
    run.sandbox.is_some() && run.phase() != Phase::Lost
}

fn runner_of(run: &Run) -> Option<&Runner> {
    run.current_runners().next().or(run.runners.last())
}

fn template_of(run: &Run) -> &str {
    let image = runner_of(run).map(|runner| runner.spec.variant.image.as_str());
    image.filter(|image| *image != DEFAULT_IMAGE).unwrap_or(DEFAULT_TEMPLATE)
}
