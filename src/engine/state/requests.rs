//! The changes that the services ask for. `actor` is who asked.

use std::rc::Rc;
use std::time::Duration;

use domain::event::{Actor, Event, EventKind};
use domain::exec_spec::{self, Notice};
use domain::ids::RunId;
use domain::job_spec::JobSpec;
use domain::lifecycle::{Leftover, Owner, Run, RunnerId, Step};
use domain::variables::Variables;
use host::Statement;
use host::secret::Secrets;

use super::{BATCH, Outdated, State};
use crate::backend::kubernetes::check::ProbeCreate;
use crate::config::PoolConfig;
use crate::engine::live_runs::Change;
use crate::engine::warm_pool::WarmPool;
use crate::engine::{Connection, DispatchError, JobRequest, RunRequest, cleanup, command, dispatch};
use crate::store::{StoreError, details, jobs, search, variables};

impl State {
    pub fn dispatch(&mut self, actor: &Actor, request: &JobRequest, mut spec: JobSpec) -> Result<(), DispatchError> {
        let mut change = dispatch::add_job(request, &mut self.live, &self.connections, &self.scheduler)?;
        if change.before.is_some() {
            self.variables(&request.run.id)?.add_to(&mut spec);
        }
        let of_size = dispatch::size_notice(&request.run, change.after.run(), &self.connections);
        let notices = of_size.into_iter().chain(exec_spec::notices(&spec));
        change.other_writes.extend(notices.map(|notice| jobs::add_notice(&request.job, &notice)));
        let command = self.connections.limits().records_commands.then(|| command::to_record(&spec)).flatten();
        let command = command.map(|command| self.vault.seal_command(&request.job, command));
        let labels = request.run.labels.clone().unwrap_or_default();
        change.other_writes.extend(details::save_for_job(&request.job, actor, &labels, command.as_ref()));
        describe_run(&mut change, actor, &request.run, false);
        // A search first indexes what is missing, so this only bounds that work.
        self.unindexed_jobs = (self.unindexed_jobs + 1) % BATCH;
        change.other_writes.extend((self.unindexed_jobs == 0).then(search::index_new_ids).into_iter().flatten());
        (change.actor, change.spec) = (Some(actor.clone()), Some(self.vault.seal_spec(spec)));
        Ok(self.commit(change)?)
    }

    /// Gives the run a runner, unless it has one, and returns whether it did, with any notice about the request.
    /// `given` replaces the run's variables.
    pub fn open_run(
        &mut self,
        actor: &Actor,
        request: &RunRequest,
        given: Option<Variables>,
    ) -> Result<(bool, Option<Notice>), DispatchError> {
        let mut change = dispatch::open_run(request, &mut self.live, &self.connections, &self.scheduler)?;
        let is_new = change.step.events.contains(&EventKind::RunOpened);
        let notice = dispatch::size_notice(request, change.after.run(), &self.connections);
        let sealed = given.map(|given| self.vault.seal_variables(&request.id, given));
        change.other_writes.extend(sealed.map(|sealed| variables::save(&request.id, &sealed)));
        describe_run(&mut change, actor, request, true);
        change.actor = Some(actor.clone());
        self.commit(change)?;
        Ok((is_new, notice))
    }

    pub fn pause_run(&mut self, actor: &Actor, run: &Run) -> Result<(), DispatchError> {
        let of_claim = run.volume.as_ref().and_then(|volume| self.connections.get(volume.claim.connection));
        let storage = self.connections.current().into_iter().chain(of_claim).find_map(|it| it.config.storage());
        let most = storage.map_or(0, |storage| storage.max_paused_runs);
        if !run.is_paused() && self.live.index().paused_runs() >= most {
            return Err(DispatchError::TooManyPaused(most));
        }
        Ok(self.change_run(actor, &run.id, Run::pause).map(drop)?)
    }

    /// Those that the run was opened with.
    pub fn variables(&self, run: &RunId) -> Result<Variables, DispatchError> {
        let Some(sealed) = self.store.variables(run)? else { return Ok(Variables::default()) };
        self.vault.open_variables(run, &sealed).map_err(|_| DispatchError::VariablesUnopenable)
    }

    /// Edits a run, live or ended. Returns whether there is one of this id.
    pub fn change_run(
        &mut self,
        actor: &Actor,
        id: &RunId,
        edit: impl FnOnce(&mut Run, &mut Step),
    ) -> Result<bool, StoreError> {
        let Some(owner) = self.live.find_run(id)? else { return Ok(false) };
        self.edit_run(actor, owner, edit).map(|()| true)
    }

    fn edit_run(
        &mut self,
        actor: &Actor,
        run: Rc<Owner>,
        edit: impl FnOnce(&mut Run, &mut Step),
    ) -> Result<(), StoreError> {
        let mut change = self.live.edit(run);
        change.actor = Some(actor.clone());
        if let Some(run) = change.after.run_mut() {
            edit(run, &mut change.step);
        }
        self.commit(change)
    }

    pub fn connect(
        &mut self,
        actor: &Actor,
        config: PoolConfig,
        secrets: Secrets,
    ) -> Result<Rc<Connection>, StoreError> {
        let connection = self.connections.connect(config, secrets, actor)?;
        // The new config or secrets may have mended what was failing, so every backoff ends.
        self.warm_pool = WarmPool::default();
        for number in self.live.in_memory().filter(|it| it.is_backing_off()).map(|it| it.number()).collect::<Vec<_>>() {
            self.change(number, |owner, _| owner.retry_now())?;
        }
        Ok(connection)
    }

    /// Releases one batch of runs. Once none is left, it removes the connection and returns true.
    pub fn disconnect_some(&mut self, actor: &Actor, why: &str) -> Result<bool, StoreError> {
        for _ in 0..BATCH {
            // The queue goes first, or its runs would be given the slots of the others.
            let index = self.live.index();
            let queued = index.queue().any(self.host.now()).map(|id| id.owner);
            let next = queued.or(index.runs_in_use().first().copied()).map(|number| self.live.get(number));
            let Some(run) = next.transpose()?.flatten() else {
                self.connections.remove_current(Event::by(actor, self.host.now(), EventKind::ConnectionRemoved))?;
                return Ok(true);
            };
            self.edit_run(actor, run, |run, step| run.release(why, step))?;
        }
        Ok(false)
    }

    /// For deleting the workspace, after all runs are released. See [`super::LiveRuns::dissolve_runs`] for `commit`.
    pub fn forget_runs(
        &mut self,
        commit: impl FnOnce(Vec<Statement>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        for (from, to) in self.live.dissolve_runs(commit)? {
            self.executor.reassign(from, to);
        }
        self.next_expiry = Err(Outdated);
        self.scheduler.drain = None;
        self.webhooks.reload()?;
        self.outputs.forget_all()?;
        self.waiters.wake_all();
        Ok(())
    }

    /// Every pod, pool slot and claim that is being removed.
    pub fn leftovers(&self) -> impl Iterator<Item = (RunnerId, &Owner, Leftover<'_>)> {
        cleanup::leftovers(&self.live)
    }

    pub fn abandon_stuck_leftovers(&mut self) -> Result<(), StoreError> {
        let stuck = self.leftovers().filter(|(.., leftover)| leftover.is_stuck());
        for id in stuck.map(|(id, ..)| id).collect::<Vec<_>>() {
            self.change(id.owner, |owner, step| owner.abandon(id.runner, step))?;
        }
        Ok(())
    }

    /// Stores a clean-up for a connection test's pod (its probe) before the create, with the credentials to delete it.
    pub fn expect_probe(
        &mut self,
        config: PoolConfig,
        secrets: Secrets,
        name: &str,
        time: Duration,
    ) -> Result<(), StoreError> {
        let connection = self.connections.add_temporary(config, secrets)?;
        let change = cleanup::expect_probe(&mut self.live, &connection, name, time);
        self.commit(change)
    }

    pub fn end_probe(&mut self, name: &str, create: ProbeCreate) -> Result<(), StoreError> {
        let Some(id) = self.live.index().pod_named(name) else { return Ok(()) };
        self.change_pod(id, |pod, _, step| {
            pod.tracking.in_use_until = step.now;
            match create {
                ProbeCreate::Created(seen) => pod.observe(*seen, step),
                ProbeCreate::Refused if pod.uid.is_none() => pod.mark_gone(step),
                ProbeCreate::Refused | ProbeCreate::Unconfirmed => {}
            }
        })
    }
}

/// The request that starts a run, or starts a released one again, gives it its creator and its labels.
fn describe_run(change: &mut Change, actor: &Actor, request: &RunRequest, replaces_labels: bool) {
    let (number, is_start) =
        (change.after.number(), change.before.as_deref().and_then(Owner::run).is_none_or(|it| it.is_released));
    change.other_writes.extend(is_start.then(|| details::save_run_creator(number, actor)));
    let labels = request.labels.as_ref().filter(|_| is_start || replaces_labels);
    change.other_writes.extend(labels.into_iter().flat_map(|labels| details::save_run_labels(number, labels)));
}
