//! Lookups and counts over everything live, so that no request has to visit all runs. A queued run is only here.

use std::collections::{BTreeMap, BTreeSet};

use domain::lifecycle::{Owner, RunnerId, Stage, StageName};
use domain::time::Timestamp;

use super::queue::RunQueue;

#[derive(Default)]
pub struct Index {
    queue: RunQueue,
    sets: Sets,
}

#[derive(Debug, Default, PartialEq)]
struct Sets {
    owners: usize,
    timers: BTreeSet<(Timestamp, u64)>,
    runs_in_use: BTreeSet<u64>,
    warm_pods: BTreeSet<u64>,
    sandboxes: BTreeSet<u64>,
    claims: BTreeSet<String>,
    paused_runs: usize,
    /// Those of the paused runs whose last pod is gone.
    runs_at_rest: usize,
    pods_by_name: BTreeMap<String, RunnerId>,
    waiting_for_quota: BTreeSet<RunnerId>,
    /// By connection: how many runners, pods and claims use it, and how many of those are pods.
    connections: BTreeMap<u64, (usize, usize)>,
    slots_used: usize,
    slots_being_freed: usize,
    changing_pods: usize,
    extra_jobs: usize,
}

impl Index {
    pub fn len(&self) -> usize {
        self.sets.owners
    }

    /// Whether there is nothing, or only paused runs that wait for their expiry.
    pub fn is_at_rest(&self) -> bool {
        self.sets.owners == self.sets.runs_at_rest
    }

    pub fn paused_runs(&self) -> usize {
        self.sets.paused_runs
    }

    /// Oldest first.
    pub fn sandboxes(&self) -> &BTreeSet<u64> {
        &self.sets.sandboxes
    }

    /// Whether a run has a claim of this name, or it is being removed.
    pub fn has_claim(&self, name: &str) -> bool {
        self.sets.claims.contains(name)
    }

    pub fn queue(&self) -> &RunQueue {
        &self.queue
    }

    /// The owners that have a deadline or an effect due.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = u64> {
        self.sets.timers.range(..=(now, u64::MAX)).map(|(_, number)| *number)
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.sets.timers.first().map(|(at, _)| *at)
    }

    /// The runs that have an active runner, an unfinished job or a volume.
    pub fn runs_in_use(&self) -> &BTreeSet<u64> {
        &self.sets.runs_in_use
    }

    /// Oldest first.
    pub fn warm_pods(&self) -> &BTreeSet<u64> {
        &self.sets.warm_pods
    }

    /// Finds any pod that exists or may exist.
    pub fn pod_named(&self, name: &str) -> Option<RunnerId> {
        self.sets.pods_by_name.get(name).copied()
    }

    pub fn waiting_for_quota(&self) -> &BTreeSet<RunnerId> {
        &self.sets.waiting_for_quota
    }

    pub fn is_connection_used(&self, connection: u64) -> bool {
        self.sets.connections.contains_key(&connection)
    }

    pub fn has_pods_on(&self, connection: u64) -> bool {
        self.sets.connections.get(&connection).is_some_and(|(_, pods)| *pods > 0)
    }

    pub fn slots_used(&self) -> usize {
        self.sets.slots_used
    }

    /// The slots that retired warm pods hold until they are gone.
    pub fn slots_being_freed(&self) -> usize {
        self.sets.slots_being_freed
    }

    /// Whether any pod is starting or being deleted.
    pub fn has_changing_pods(&self) -> bool {
        self.sets.changing_pods > 0
    }

    /// The unfinished jobs beyond one for each run.
    pub fn extra_jobs(&self) -> usize {
        self.sets.extra_jobs
    }

    pub(super) fn insert(&mut self, owner: &Owner) {
        self.update(owner, true);
    }

    /// `owner` must be just as it was inserted.
    pub(super) fn remove(&mut self, owner: &Owner) {
        self.update(owner, false);
    }

    pub(super) fn assert_same_as(&self, other: &Self) {
        debug_assert_eq!(self.sets, other.sets, "the index is out of date");
        self.queue.assert_same_as(&other.queue);
    }

    fn update(&mut self, owner: &Owner, is_added: bool) {
        let (sets, number) = (&mut self.sets, owner.number());
        let id = |runner| RunnerId { owner: number, runner };
        let count =
            |total: &mut usize, amount: usize| *total = if is_added { *total + amount } else { *total - amount };
        count(&mut sets.owners, 1);
        update_set(&mut sets.timers, owner.wake_at().map(|at| (at, number)), is_added);
        match owner {
            Owner::Run(run) => {
                update_set(&mut sets.runs_in_use, run.is_in_use().then_some(number), is_added);
                count(&mut sets.extra_jobs, run.jobs().count().saturating_sub(1));
                update_set(&mut sets.sandboxes, run.sandbox.as_ref().map(|_| number), is_added);
                count(&mut sets.paused_runs, run.is_paused().into());
                count(&mut sets.runs_at_rest, (run.is_paused() && !run.has_runners_left()).into());
                for runner in &run.runners {
                    self.queue.update(id(runner.number), runner, is_added);
                }
            }
            Owner::WarmPod(warm) => {
                update_set(&mut sets.warm_pods, Some(number), is_added);
                count(&mut sets.slots_used, 1);
                count(&mut sets.connections.entry(warm.spec.connection).or_default().0, 1);
            }
            Owner::Cleanup(cleanup) => count(&mut sets.slots_being_freed, cleanup.placement.holds_slot().into()),
            Owner::ClaimRemoval(_) => {}
        }
        if let Some(claim) = owner.claim() {
            update_set(&mut sets.claims, Some(claim.name.clone()), is_added);
            count(&mut sets.connections.entry(claim.connection).or_default().0, 1);
        }
        for (_, spec, placement) in owner.placements().filter(|(.., placement)| placement.stage() != StageName::Gone) {
            count(&mut sets.slots_used, placement.holds_slot().into());
            count(&mut sets.connections.entry(spec.connection).or_default().0, 1);
        }
        for (runner, spec, pod) in owner.pods().filter(|(.., pod)| pod.stage != Stage::Gone) {
            let is_changing = pod.holds_slot() && matches!(pod.stage, Stage::Starting | Stage::Deleting(_));
            let waits_for_quota = pod.stage == Stage::Creating && pod.tracking.waits_for_quota;
            count(&mut sets.changing_pods, is_changing.into());
            count(&mut sets.connections.entry(spec.connection).or_default().1, 1);
            update_set(&mut sets.waiting_for_quota, waits_for_quota.then_some(id(runner)), is_added);
            if is_added {
                sets.pods_by_name.insert(pod.name.clone(), id(runner));
            } else {
                sets.pods_by_name.remove(&pod.name);
            }
        }
        sets.connections.retain(|_, (users, _)| *users > 0);
    }
}

fn update_set<T: Ord>(set: &mut BTreeSet<T>, item: Option<T>, is_added: bool) {
    match item {
        Some(item) if is_added => set.insert(item),
        Some(item) => set.remove(&item),
        None => false,
    };
}
