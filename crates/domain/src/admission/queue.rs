//! A priority queue with ageing. The order is: higher effective priority, then earlier arrival, then smaller id.
//!
//! A sorted list or a heap cannot hold this order, because it changes with time. A waiter gains one whole point per
//! second, so two waiters less than a point apart tie for part of every second, and then the earlier arrival wins.
//!
//! But each ticket has a fixed *origin*: its arrival time, less one second per point of priority. An earlier origin
//! never has a lower effective priority. So the queue is split by origin into blocks, and each block is sorted by
//! arrival. To find a waiter's position, most blocks are counted whole (all ahead of it), skipped (all behind it) or
//! binary-searched (all tied with it). At most two are scanned.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Ticket;
use crate::time::Timestamp;

/// Tests use small blocks, so that a few operations are enough to split and merge them.
const MAX_BLOCK: usize = if cfg!(test) { 4 } else { 128 };

#[derive(Clone, Debug)]
pub struct Queue<Id> {
    tickets: BTreeMap<Id, Ticket>,
    /// Sorted by `lower_bound`. No block is empty.
    blocks: Vec<Block<Id>>,
    /// Origins predict the order only from this time on. If the clock is set back before it, every waiter is scanned.
    latest_arrival: Timestamp,
}

#[derive(Clone, Debug)]
struct Block<Id> {
    /// Compared by origin, this block's waiters are at or after this one, and the previous block's are before it.
    lower_bound: Waiter<Id>,
    /// Sorted by arrival.
    waiters: Vec<Waiter<Id>>,
}

#[derive(Clone, Debug)]
struct Waiter<Id> {
    ticket: Ticket,
    id: Id,
}

impl<Id> Waiter<Id> {
    fn by_origin(&self) -> (i64, &Id) {
        (self.ticket.origin(), &self.id)
    }

    fn by_arrival(&self) -> (Timestamp, &Id) {
        (self.ticket.enqueued_at, &self.id)
    }

    fn by_rank(&self, now: Timestamp) -> (Reverse<i64>, (Timestamp, &Id)) {
        (Reverse(self.ticket.effective(now)), self.by_arrival())
    }
}

impl<Id> Default for Queue<Id> {
    fn default() -> Self {
        Self { tickets: BTreeMap::new(), blocks: Vec::new(), latest_arrival: Timestamp::default() }
    }
}

impl<Id: Ord + Clone> Queue<Id> {
    pub fn len(&self) -> usize {
        self.tickets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    /// If the id is already queued, its ticket is replaced.
    pub fn insert(&mut self, id: Id, ticket: Ticket) {
        self.remove(&id);
        self.latest_arrival =
            if self.is_empty() { ticket.enqueued_at } else { self.latest_arrival.max(ticket.enqueued_at) };
        self.tickets.insert(id.clone(), ticket);
        let waiter = Waiter { ticket, id };
        let index = self.block_of(&waiter);
        let Some(block) = self.blocks.get_mut(index) else {
            return self.blocks.push(Block { lower_bound: waiter.clone(), waiters: vec![waiter] });
        };
        if waiter.by_origin() < block.lower_bound.by_origin() {
            block.lower_bound = waiter.clone();
        }
        block.add(waiter);
        if let Some(upper) = block.split_if_full() {
            self.blocks.insert(index + 1, upper);
        }
    }

    /// Returns whether the id was waiting.
    pub fn remove(&mut self, id: &Id) -> bool {
        let Some((id, ticket)) = self.tickets.remove_entry(id) else { return false };
        let waiter = Waiter { ticket, id };
        let index = self.block_of(&waiter);
        if let Some(block) = self.blocks.get_mut(index) {
            block.waiters.remove(block.arrived_before(&waiter));
            if block.waiters.is_empty() {
                self.blocks.remove(index);
            }
        }
        self.merge_if_small(index);
        self.merge_if_small(index.saturating_sub(1));
        true
    }

    /// The waiter at the front of the queue.
    pub fn best(&self, now: Timestamp) -> Option<&Id> {
        if now < self.latest_arrival {
            return self.waiters().min_by_key(|waiter| waiter.by_rank(now)).map(|waiter| &waiter.id);
        }
        let top = self.blocks.first()?.waiters.iter().map(|waiter| waiter.ticket.effective(now)).max()?;
        self.blocks
            .iter()
            .take_while(|block| block.lower_bound.ticket.effective(now) >= top)
            .filter_map(|block| block.waiters.iter().find(|waiter| waiter.ticket.effective(now) == top))
            .min_by_key(|waiter| waiter.by_arrival())
            .map(|waiter| &waiter.id)
    }

    pub fn pop_best(&mut self, now: Timestamp) -> Option<Id> {
        let id = self.best(now)?.clone();
        self.remove(&id);
        Some(id)
    }

    /// The waiter's position in the queue, counted from 1.
    pub fn position(&self, id: &Id, now: Timestamp) -> Option<usize> {
        Some(self.position_with(id, *self.tickets.get(id)?, now))
    }

    pub fn ticket(&self, id: &Id) -> Option<Ticket> {
        self.tickets.get(id).copied()
    }

    pub fn earliest_arrival(&self) -> Option<Timestamp> {
        self.blocks.iter().filter_map(|block| Some(block.waiters.first()?.ticket.enqueued_at)).min()
    }

    /// The position that a waiter with this ticket has, or would have.
    pub fn position_with(&self, id: &Id, ticket: Ticket, now: Timestamp) -> usize {
        let own = Waiter { ticket, id: id.clone() };
        let (rank, priority) = (own.by_rank(now), own.ticket.effective(now));
        let is_ahead = |waiter: &&Waiter<Id>| waiter.by_rank(now) < rank;
        if now < self.latest_arrival {
            return 1 + self.waiters().filter(is_ahead).count();
        }
        let highest = |block: &Block<Id>| block.lower_bound.ticket.effective(now);
        let blocks_ahead = self.blocks.partition_point(|block| highest(block) > priority).saturating_sub(1);
        let in_blocks_ahead: usize = self.blocks.iter().take(blocks_ahead).map(|block| block.waiters.len()).sum();
        let candidates =
            self.blocks.iter().enumerate().skip(blocks_ahead).take_while(|(_, block)| highest(block) >= priority);
        let ahead = candidates.map(|(index, block)| match self.blocks.get(index + 1).map(highest) {
            Some(lowest) if lowest == highest(block) => block.arrived_before(&own),
            _ => block.waiters.iter().filter(is_ahead).count(),
        });
        1 + in_blocks_ahead + ahead.sum::<usize>()
    }

    fn waiters(&self) -> impl Iterator<Item = &Waiter<Id>> {
        self.blocks.iter().flat_map(|block| &block.waiters)
    }

    fn block_of(&self, waiter: &Waiter<Id>) -> usize {
        self.blocks.partition_point(|block| block.lower_bound.by_origin() <= waiter.by_origin()).saturating_sub(1)
    }

    /// Merges a block with the next, so that removals do not leave many nearly empty blocks.
    fn merge_if_small(&mut self, index: usize) {
        if let Some([block, next]) = self.blocks.get_mut(index..index + 2)
            && block.waiters.len() + next.waiters.len() <= MAX_BLOCK / 2
        {
            next.waiters.drain(..).for_each(|waiter| block.add(waiter));
            self.blocks.remove(index + 1);
        }
    }
}

impl<Id: Ord + Clone> Block<Id> {
    fn arrived_before(&self, waiter: &Waiter<Id>) -> usize {
        match (self.waiters.first(), self.waiters.last()) {
            (Some(first), _) if waiter.by_arrival() <= first.by_arrival() => 0,
            (_, Some(last)) if last.by_arrival() < waiter.by_arrival() => self.waiters.len(),
            _ => self.waiters.partition_point(|other| other.by_arrival() < waiter.by_arrival()),
        }
    }

    fn add(&mut self, waiter: Waiter<Id>) {
        self.waiters.insert(self.arrived_before(&waiter), waiter);
    }

    /// If the block is over its size, moves the half with the later origins to a new block.
    fn split_if_full(&mut self) -> Option<Self> {
        if self.waiters.len() <= MAX_BLOCK {
            return None;
        }
        let mut by_origin: Vec<_> = self.waiters.iter().collect();
        by_origin.sort_unstable_by_key(|waiter| waiter.by_origin());
        let lower_bound = (*by_origin.get(MAX_BLOCK / 2)?).clone();
        let waiters = self.waiters.extract_if(.., |waiter| waiter.by_origin() >= lower_bound.by_origin()).collect();
        Some(Self { lower_bound, waiters })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected order, computed directly from the formula.
    fn ranked(model: &BTreeMap<u8, Ticket>, now: i64) -> Vec<u8> {
        let mut ids: Vec<u8> = model.keys().copied().collect();
        ids.sort_by_key(|id| {
            let Ticket { priority, enqueued_at: Timestamp(since) } = model[id];
            (-(priority + (now - since).max(0) / 1000), since, *id)
        });
        ids
    }

    #[test]
    fn order_and_positions_match_the_formula_over_random_histories() {
        for seed in 0..120 {
            let mut random = fastrand::Rng::with_seed(seed);
            let spread = random.choice([0, 1, 3, 40]).unwrap();
            let max_step_ms = random.choice([1, 30, 400, 2500]).unwrap();
            let (mut queue, mut model, mut now) = (Queue::default(), BTreeMap::new(), 1_000_000);
            for _ in 0..200 {
                now +=
                    if random.u8(..40) == 0 { -random.i64(0..=max_step_ms * 3) } else { random.i64(0..=max_step_ms) };
                let id = random.u8(..60);
                match random.u8(..10) {
                    0..6 => {
                        let ticket = Ticket { priority: random.i64(-spread..=spread), enqueued_at: Timestamp(now) };
                        queue.insert(id, ticket);
                        model.insert(id, ticket);
                    }
                    6..9 => assert_eq!(queue.remove(&id), model.remove(&id).is_some(), "seed {seed}"),
                    _ => {
                        let best = ranked(&model, now).first().copied();
                        assert_eq!(queue.pop_best(Timestamp(now)), best, "seed {seed}");
                        model.retain(|id, _| Some(*id) != best);
                    }
                }
                let order = ranked(&model, now);
                assert_eq!((queue.len(), queue.best(Timestamp(now))), (order.len(), order.first()), "seed {seed}");
                for (id, position) in order.iter().zip(1..) {
                    assert_eq!(queue.position(id, Timestamp(now)), Some(position), "seed {seed}");
                }
                assert_eq!(queue.position(&id, Timestamp(now)).is_some(), model.contains_key(&id), "seed {seed}");
            }
        }
    }

    #[test]
    fn two_waiters_under_a_point_apart_trade_places_within_each_second() {
        let mut queue = Queue::default();
        queue.insert("early", Ticket { priority: 0, enqueued_at: Timestamp(0) });
        queue.insert("urgent", Ticket { priority: 1, enqueued_at: Timestamp(600) });
        let best = [999, 1000, 1599, 1600, 2000].map(|now| *queue.best(Timestamp(now)).unwrap());
        assert_eq!(best, ["urgent", "early", "early", "urgent", "early"]);
    }
}
