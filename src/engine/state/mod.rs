//! The engine's parts, and the one path by which anything changes: edit a copy, reconcile it, commit it, start effects.

mod inputs;
mod operating;
mod requests;

use std::rc::Rc;

use domain::event::EventKind;
use domain::ids::RunId;
use domain::lifecycle::{Effect, Owner, Placement, Pod, RunnerId, RunnerSpec, Stage, Step, WarmPod};
use domain::time::Timestamp;
use host::{Host, Log};

use super::channels::Channels;
use super::connections::Connections;
use super::executor::Executor;
use super::live_runs::{Change, Committed, LiveRuns};
use super::outputs::Outputs;
use super::scheduler::Scheduler;
use super::warm_pool::{WarmCommand, WarmPool};
use super::watcher::Watcher;
use super::webhooks::Webhooks;
use super::{Inputs, Waiters, checks, cleanup, reseal};
use crate::backend::BackendContext;
use crate::store::vault::Vault;
use crate::store::{Store, StoreError, retention};

/// The most due owners that one `advance` handles, and the most runs that one `disconnect_some` releases.
const BATCH: usize = 200;

pub struct State {
    host: Rc<dyn Host>,
    store: Store,
    vault: Vault,
    log: Log,
    waiters: Rc<Waiters<RunId>>,
    live: LiveRuns,
    connections: Connections,
    scheduler: Scheduler,
    warm_pool: WarmPool,
    executor: Executor,
    watcher: Watcher,
    channels: Channels,
    outputs: Outputs,
    webhooks: Webhooks,
    /// How many jobs were dispatched since the search index was last brought up to date from here.
    unindexed_jobs: usize,
    has_commands_to_reseal: bool,
    /// When the retention of some run or job is next over. `Err` if that must be looked up again.
    next_expiry: Result<Option<Timestamp>, Outdated>,
}

#[derive(Clone, Copy)]
struct Outdated;

impl State {
    pub(super) fn load(
        context: &BackendContext,
        store: Store,
        vault: Vault,
        log: Log,
        inputs: &Inputs,
        waiters: Rc<Waiters<RunId>>,
    ) -> Result<Self, StoreError> {
        let host = context.outbound.host.clone();
        reseal::all_but_commands(&store, &vault)?;
        let live = LiveRuns::load(host.clone(), store.clone())?;
        let connections = Connections::load(context.clone(), store.clone(), vault.clone())?;
        let mut channels = Channels::new(context, inputs.clone());
        live.in_memory().for_each(|owner| channels.note_change(std::iter::empty(), owner, &connections));
        Ok(Self {
            outputs: Outputs::load(context, store.clone(), log.clone(), inputs.clone(), &live)?,
            webhooks: Webhooks::load(context.clone(), store.clone(), vault.clone(), inputs.clone())?,
            unindexed_jobs: 0,
            has_commands_to_reseal: true,
            connections,
            channels,
            live,
            scheduler: Scheduler::new(store.drain()?),
            warm_pool: WarmPool::default(),
            executor: Executor::new(host.clone(), inputs.clone()),
            watcher: Watcher::new(host.clone(), inputs.clone()),
            next_expiry: Err(Outdated),
            host,
            store,
            vault,
            log,
            waiters,
        })
    }

    pub fn runs(&self) -> &LiveRuns {
        &self.live
    }

    pub fn connections(&self) -> &Connections {
        &self.connections
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn warm_pool(&self) -> &WarmPool {
        &self.warm_pool
    }

    pub fn bucket_prefix(&self) -> Rc<str> {
        self.outputs.bucket_prefix()
    }

    /// Whether nothing is left to do but to wait for retentions and pauses to end.
    pub(super) fn is_idle(&self) -> bool {
        self.live.index().is_at_rest() && !self.outputs.chunks.is_deleting()
    }

    /// Does what is due, and returns when more will be. It never waits.
    pub(super) fn advance(&mut self) -> Result<Option<Timestamp>, StoreError> {
        let now = self.host.now();
        for number in self.live.index().due(now).take(BATCH).collect::<Vec<_>>() {
            self.change(number, |_, _| ())?;
        }
        while let Some(runner) = self.outputs.complete_next()? {
            // Its pod's deletion may have been waiting for this.
            self.change(runner.owner, |_, _| ())?;
        }
        self.assign_slots(now)?;
        if let Some(id) = self.scheduler.next_quota_try(&self.live, now, self.host.random::<1>()[0]) {
            self.change_pod(id, |pod, _, _| pod.tracking.waits_for_quota = false)?;
        }
        let warm_pool_wakes = self.reconcile_warm_pool(now)?;
        // A warm pod that was retired before its create has freed its slot already.
        self.assign_slots(now)?;
        let next_expiry = self.purge_expired(now)?;
        let next_chunk_deletion = self.outputs.chunks.advance(now)?;
        let next_delivery = self.webhooks.advance(now)?;
        self.has_commands_to_reseal = self.has_commands_to_reseal && reseal::some_commands(&self.store, &self.vault)?;
        let next_reseal = self.has_commands_to_reseal.then_some(now);

        let index = self.live.index();
        self.connections.drop_unused(|number| index.is_connection_used(number))?;
        // The newest comes first, as it may be the only one of its site that has `storage`, and so lists claims.
        let with_pods = self.connections.all().rev().filter(|connection| index.has_pods_on(connection.number));
        self.watcher.reconcile(with_pods, index.has_changing_pods());
        self.executor.start_waiting(|number| self.connections.get(number).cloned());
        let next_fetch = self.outputs.start_fetches(&self.live, &self.connections, now);
        let of_runs = [index.next_wake(), self.scheduler.wake_at(&self.live), warm_pool_wakes];
        Ok(of_runs
            .into_iter()
            .chain([next_expiry, next_chunk_deletion, next_fetch, next_delivery, next_reseal])
            .flatten()
            .min())
    }

    pub(super) fn check_index(&self) {
        checks::assert_index_matches(&self.live, &self.store).ok();
    }

    fn commit(&mut self, mut change: Change) -> Result<(), StoreError> {
        let number = change.after.number();
        for runner in change.after.run_mut().into_iter().flat_map(|run| &mut run.runners) {
            let id = RunnerId { owner: number, runner: runner.number };
            runner.has_unsaved_output = self.outputs.has_unsaved(id);
            runner.queued_call = self.executor.queued_call(id);
            match &mut runner.placement {
                Placement::Queue(place) => place.reason = self.scheduler.reason(runner.share.as_ref(), &self.live),
                Placement::Pod(pod) => pod.tracking.has_channel = self.channels.is_open(&pod.name),
                Placement::ManifestPool(_) => {}
            }
        }
        change.after.reconcile(&mut change.step);
        change.other_writes.extend(cleanup::record_abandoned(&change.step, &self.connections));
        for (_, request) in change.step.effects.iter_mut().filter(|(_, it)| it.effect == Effect::CreatePod) {
            if self.connections.get(request.connection).is_some_and(|it| it.config.prefers_mirror_nodes()) {
                request.preferred_nodes = self.store.mirror_nodes()?;
            }
        }
        let (before, claimed, now) = (change.before.clone(), change.claimed.clone(), change.step.now);
        let has_ended_jobs = change.step.events.iter().any(|event| matches!(event, EventKind::JobEnded { .. }));
        let Committed { owner, effects } = self.live.commit(change)?;

        // The lifecycle cancels an effect by clearing `in_flight`.
        for old in before.iter().chain(&claimed) {
            for runner in old.placements().map(|(runner, ..)| runner).chain([1]) {
                if old.number() != owner.number() || owner.calls(runner).is_none_or(|calls| calls.in_flight.is_none()) {
                    self.executor.cancel(RunnerId { owner: old.number(), runner });
                }
            }
        }
        for (runner, request) in effects {
            self.executor.submit(RunnerId { owner: owner.number(), runner }, request);
        }
        if before.as_deref().map_or(0, existing_pods) != existing_pods(&owner) {
            self.scheduler.reset_quota_backoff();
        }
        if let Some(Owner::WarmPod(warm)) = before.as_deref() {
            self.warm_pool.note_change(warm, &owner, now);
        }
        if claimed.is_some() {
            self.warm_pool.note_claim(now);
        }
        if has_ended_jobs || !owner.is_live() {
            self.next_expiry = Err(Outdated);
        }
        self.outputs.note_change(&owner);
        self.channels.note_change(before.iter().chain(&claimed), &owner, &self.connections);
        owner.run().inspect(|run| self.waiters.wake(&run.id));
        Ok(())
    }

    /// Does nothing if the owner is no longer live.
    fn change(&mut self, number: u64, edit: impl FnOnce(&mut Owner, &mut Step)) -> Result<(), StoreError> {
        let Some(owner) = self.live.get(number)? else { return Ok(()) };
        let mut change = self.live.edit(owner);
        edit(&mut change.after, &mut change.step);
        self.commit(change)
    }

    fn change_pod(
        &mut self,
        id: RunnerId,
        edit: impl FnOnce(&mut Pod, &RunnerSpec, &mut Step),
    ) -> Result<(), StoreError> {
        self.change(id.owner, |owner, step| {
            if let Some((spec, pod)) = owner.pod_mut(id.runner) {
                edit(pod, spec, step);
            }
        })
    }

    fn assign_slots(&mut self, now: Timestamp) -> Result<(), StoreError> {
        while let Some(change) = self.scheduler.next_assignment(&self.live, self.connections.limits().max_runs, now)? {
            self.commit(change)?;
        }
        Ok(())
    }

    /// Returns when to do so again.
    fn reconcile_warm_pool(&mut self, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        loop {
            match self.warm_pool.next_command(&self.live, &self.connections, self.scheduler.drain.is_some(), now) {
                WarmCommand::Wait(until) => return Ok(until),
                WarmCommand::Retire(number) => self.retire_warm_pod(number)?,
                WarmCommand::Start(spec) => {
                    let change =
                        self.live.create(None, |number, step| Owner::WarmPod(WarmPod::new(number, spec, step)));
                    self.commit(change)?;
                }
                WarmCommand::Move { warm_pod, connection } => self.change(warm_pod, |owner, _| {
                    if let Owner::WarmPod(warm) = owner {
                        warm.spec.connection = connection;
                    }
                })?,
            }
        }
    }

    fn retire_warm_pod(&mut self, number: u64) -> Result<(), StoreError> {
        self.change_pod(RunnerId { owner: number, runner: 1 }, |pod, _, step| pod.begin_deletion(step))
    }

    /// Returns when to do so again.
    fn purge_expired(&mut self, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        let mut next = self.next_expiry.or_else(|Outdated| self.store.next_expiry())?;
        if next.is_some_and(|expiry| expiry <= now) {
            self.store.commit(retention::purge(now), &[])?;
            self.outputs.chunks.look_for_deleted_jobs()?;
            next = self.store.next_expiry()?;
        }
        self.next_expiry = Ok(next);
        Ok(next)
    }
}

/// How many of its pods count against the namespace's quota.
fn existing_pods(owner: &Owner) -> usize {
    owner.pods().filter(|(.., pod)| pod.uid.is_some() && pod.stage != Stage::Gone).count()
}
