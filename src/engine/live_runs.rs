//! The runs, warm pods and clean-ups that have not ended, with their index. Nothing else writes them.
//!
//! A run that is paused or only queued is not kept in memory, as 50,000 of them would not fit. It is in the index, and is
//! read from storage when it is needed.

use std::collections::BTreeMap;
use std::rc::Rc;

use domain::event::{Actor, Event};
use domain::ids::RunId;
use domain::lifecycle::{
    ClaimRemoval, Cleanup, EffectRequest, Owner, Placement, Pod, Run, Runner, RunnerId, StageName, Step, WarmPod,
};
use host::secret::Sealed;
use host::{Host, Statement};

use super::checks;
use super::index::Index;
use crate::store::{Store, StoreError, changes, runs};

/// How many owners are read from storage at a time.
const PAGE: usize = 200;

/// An edited copy of one owner. Dropping it changes nothing.
pub struct Change {
    /// `None` for a new one.
    pub before: Option<Rc<Owner>>,
    pub after: Owner,
    pub step: Step,
    /// Who asked for it.
    pub actor: Option<Actor>,
    /// The sealed spec of the job that it adds.
    pub spec: Option<Sealed>,
    /// The warm pod that it claims. That is deleted in the same commit, so no pod is claimed twice.
    pub claimed: Option<Rc<Owner>>,
    pub other_writes: Vec<Statement>,
}

pub struct Committed {
    pub owner: Rc<Owner>,
    pub effects: Vec<(u32, EffectRequest)>,
}

pub struct LiveRuns {
    host: Rc<dyn Host>,
    store: Store,
    in_memory: BTreeMap<u64, Rc<Owner>>,
    /// The owner number of each run in `in_memory`, by run id.
    numbers: BTreeMap<RunId, u64>,
    index: Index,
    last_number: u64,
}

impl LiveRuns {
    pub(super) fn load(host: Rc<dyn Host>, store: Store) -> Result<Self, StoreError> {
        let (in_memory, numbers, last_number) = (BTreeMap::new(), BTreeMap::new(), store.last_owner_number()?);
        let mut live = Self { host, store, in_memory, numbers, index: Index::default(), last_number };
        let mut from = 0;
        loop {
            let page = live.store.live_owners(from, PAGE)?;
            let Some(last) = page.last() else { return Ok(live) };
            from = last.number() + 1;
            for owner in page {
                live.insert(Rc::new(owner));
            }
        }
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Everything live, except the runs that have no pod.
    pub fn in_memory(&self) -> impl Iterator<Item = &Rc<Owner>> {
        self.in_memory.values()
    }

    pub fn warm_pods(&self) -> impl DoubleEndedIterator<Item = &WarmPod> {
        self.index.warm_pods().iter().filter_map(|number| match &**self.in_memory.get(number)? {
            Owner::WarmPod(warm) => Some(warm),
            Owner::Run(_) | Owner::Cleanup(_) | Owner::ClaimRemoval(_) => None,
        })
    }

    pub fn runner(&self, id: RunnerId) -> Option<&Runner> {
        self.in_memory.get(&id.owner)?.run()?.runner(id.runner)
    }

    pub fn pod(&self, id: RunnerId) -> Option<&Pod> {
        self.in_memory.get(&id.owner)?.pod(id.runner)
    }

    /// `None` for a run that has no pod. Its stored form is then all there is to know.
    pub fn run_in_memory(&self, id: &RunId) -> Option<&Run> {
        self.in_memory.get(self.numbers.get(id)?)?.run()
    }

    pub fn get(&self, number: u64) -> Result<Option<Rc<Owner>>, StoreError> {
        match self.in_memory.get(&number) {
            Some(owner) => Ok(Some(owner.clone())),
            None => Ok(self.store.live_owner(number)?.map(Rc::new)),
        }
    }

    /// The run with its unfinished jobs, whether it is live or has ended.
    pub fn find_run(&self, id: &RunId) -> Result<Option<Rc<Owner>>, StoreError> {
        if let Some(number) = self.numbers.get(id) {
            return self.get(*number);
        }
        match self.store.run(id)? {
            Some(run) if run.ended_at.is_none() => self.get(run.number),
            ended => Ok(ended.map(|run| Rc::new(Owner::Run(run)))),
        }
    }

    pub(super) fn edit(&self, owner: Rc<Owner>) -> Change {
        let step = self.step(owner.run_id().cloned());
        Change::new(Owner::clone(&owner), step, Some(owner))
    }

    /// `make` gets the new owner's number.
    pub(super) fn create(&mut self, run: Option<RunId>, make: impl FnOnce(u64, &mut Step) -> Owner) -> Change {
        let mut step = self.step(run);
        Change::new(make(self.next_number(), &mut step), step, None)
    }

    /// Stores a reconciled change with its events, and then makes it the current state.
    pub(super) fn commit(&mut self, change: Change) -> Result<Committed, StoreError> {
        let Change { before, mut after, mut step, actor, spec, claimed, other_writes } = change;
        checks::assert_one_event_per_transition(before.as_deref(), &after, &step.events);
        let mut writes = changes::writes(before.as_deref(), &mut after, &mut step, spec.as_ref());
        let has_changed = !writes.is_empty();
        let mut cleanups: Vec<_> = (step.unconfirmed_creates.into_iter())
            .map(|(spec, pod)| Owner::Cleanup(Cleanup::new(self.next_number(), spec, Placement::Pod(pod), step.now)))
            .collect();
        let number_it = |removal| Owner::ClaimRemoval(ClaimRemoval { number: self.next_number(), ..removal });
        cleanups.extend(step.removed_claims.into_iter().map(number_it));
        writes.extend(cleanups.iter().map(|cleanup| runs::save(None, cleanup)));
        writes.extend(claimed.iter().map(|warm| runs::delete(warm.number())).chain(other_writes));
        let event = |kind| Event { at: step.now, actor: actor.clone(), run: step.run.clone(), kind };
        self.store.commit(writes, &step.events.into_iter().map(event).collect::<Vec<_>>())?;

        let owner = Rc::new(after);
        before.iter().chain(&claimed).for_each(|old| self.remove(old));
        cleanups.into_iter().map(Rc::new).chain([owner.clone()]).for_each(|new| self.insert(new));
        if has_changed {
            checks::assert_reload_gives(&owner, &self.store);
        }
        Ok(Committed { owner, effects: step.effects })
    }

    /// Turns what is left of the released runs into clean-ups, for a workspace that is being deleted. `commit` must
    /// delete the runs' rows, and then make the given writes. Returns each runner's old and new id.
    pub(super) fn dissolve_runs(
        &mut self,
        commit: impl FnOnce(Vec<Statement>) -> Result<(), StoreError>,
    ) -> Result<Vec<(RunnerId, RunnerId)>, StoreError> {
        let dissolved: Vec<_> = self.in_memory().filter(|owner| owner.run().is_some()).cloned().collect();
        let (mut cleanups, mut ids, now) = (Vec::new(), Vec::new(), self.host.now());
        for run in &dissolved {
            for (runner, spec, placement) in run.placements().filter(|(.., it)| it.stage() != StageName::Gone) {
                let number = self.next_number();
                cleanups.push(Owner::Cleanup(Cleanup::new(number, spec.clone(), placement.clone(), now)));
                ids.push((RunnerId { owner: run.number(), runner }, RunnerId { owner: number, runner: 1 }));
            }
        }
        commit(cleanups.iter().map(|cleanup| runs::save(None, cleanup)).collect())?;
        for run in &dissolved {
            self.remove(run);
        }
        for cleanup in cleanups {
            self.insert(Rc::new(cleanup));
        }
        Ok(ids)
    }

    fn step(&self, run: Option<RunId>) -> Step {
        Step::new(self.host.now(), self.host.random(), run)
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn insert(&mut self, owner: Rc<Owner>) {
        if !owner.is_live() {
            return;
        }
        self.index.insert(&owner);
        let is_placed = |stage| !matches!(stage, StageName::Queued | StageName::Gone);
        if owner.run().is_none_or(|run| run.runners.iter().any(|runner| is_placed(runner.placement.stage()))) {
            self.numbers.extend(owner.run().map(|run| (run.id.clone(), run.number)));
            self.in_memory.insert(owner.number(), owner);
        }
    }

    fn remove(&mut self, owner: &Owner) {
        if owner.is_live() {
            self.index.remove(owner);
            self.in_memory.remove(&owner.number());
            owner.run().and_then(|run| self.numbers.remove(&run.id));
        }
    }
}

impl Change {
    fn new(after: Owner, step: Step, before: Option<Rc<Owner>>) -> Self {
        Self { before, after, step, actor: None, spec: None, claimed: None, other_writes: Vec::new() }
    }
}
