//! The runners that wait for a slot. Each limited share has a queue of its own, so that a full one holds up no other.

use std::collections::BTreeMap;
use std::rc::Rc;

use domain::admission::Queue;
use domain::lifecycle::{Runner, RunnerId, StageName};
use domain::time::Timestamp;
use domain::token::Share;

/// `None` stands for all shares that have no limit.
type Key = Option<Rc<Share>>;

#[derive(Default)]
pub struct RunQueue {
    /// None is empty.
    queues: BTreeMap<Key, Queue<RunnerId>>,
    /// Of the limited shares that use any.
    slots_used: BTreeMap<Rc<Share>, u32>,
}

fn key(share: Option<&Rc<Share>>) -> Key {
    share.filter(|share| share.max_runs.is_some()).cloned()
}

impl RunQueue {
    pub fn len(&self) -> usize {
        self.queues.values().map(Queue::len).sum()
    }

    /// How many wait only for the pool, as their shares have room.
    pub fn eligible_len(&self) -> usize {
        self.eligible().map(Queue::len).sum()
    }

    /// How many a new runner of this share would wait with.
    pub fn len_for(&self, share: Option<&Rc<Share>>) -> usize {
        let own = self.queues.get(&key(share)).filter(|_| self.is_full(share));
        self.eligible_len() + own.map_or(0, Queue::len)
    }

    pub fn is_full(&self, share: Option<&Rc<Share>>) -> bool {
        share.is_some_and(|share| share.max_runs.is_some_and(|most| self.slots_used.get(share) >= Some(&most)))
    }

    /// The first of those whose share has room.
    pub fn best(&self, now: Timestamp) -> Option<RunnerId> {
        let firsts = self.eligible().filter_map(|queue| {
            let id = *queue.best(now)?;
            let ticket = queue.ticket(&id)?;
            Some((-ticket.effective(now), ticket.enqueued_at, id))
        });
        firsts.min().map(|(.., id)| id)
    }

    pub fn any(&self, now: Timestamp) -> Option<RunnerId> {
        self.queues.values().next()?.best(now).copied()
    }

    /// From 1. While its share is full, this is its place within that share.
    pub fn position(&self, id: RunnerId, runner: &Runner, now: Timestamp) -> Option<usize> {
        let own = self.queues.get(&key(runner.share.as_ref()))?;
        if self.is_full(runner.share.as_ref()) {
            return own.position(&id, now);
        }
        let ticket = own.ticket(&id)?;
        Some(1 + self.eligible().map(|queue| queue.position_with(&id, ticket, now) - 1).sum::<usize>())
    }

    /// When the runner that has waited longest came, of those whose share is full or of the others.
    pub fn earliest_arrival(&self, of_full_shares: bool) -> Option<Timestamp> {
        self.queues_where(of_full_shares).filter_map(Queue::earliest_arrival).min()
    }

    pub(super) fn update(&mut self, id: RunnerId, runner: &Runner, is_added: bool) {
        let key = key(runner.share.as_ref());
        if runner.placement.stage() == StageName::Queued {
            let queue = self.queues.entry(key.clone()).or_default();
            if is_added {
                queue.insert(id, runner.ticket);
            } else if queue.remove(&id) && queue.is_empty() {
                self.queues.remove(&key);
            }
        } else if let Some(share) = key.filter(|_| runner.placement.holds_slot()) {
            let used = self.slots_used.entry(share.clone()).or_default();
            *used = if is_added { *used + 1 } else { *used - 1 };
            if *used == 0 {
                self.slots_used.remove(&share);
            }
        }
    }

    pub(super) fn assert_same_as(&self, other: &Self) {
        debug_assert_eq!((self.len(), &self.slots_used), (other.len(), &other.slots_used), "the queue is out of date");
    }

    fn eligible(&self) -> impl Iterator<Item = &Queue<RunnerId>> {
        self.queues_where(false)
    }

    fn queues_where(&self, is_full: bool) -> impl Iterator<Item = &Queue<RunnerId>> {
        self.queues.iter().filter(move |(key, _)| self.is_full(key.as_ref()) == is_full).map(|(_, queue)| queue)
    }
}
