//! A deployed Worker may have six connections awaiting headers, and the runtime queues any more in order of arrival.
//! Queueing them here instead lets the urgent ones go first, and keeps connections free for them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use futures_channel::oneshot;

const CONNECTIONS: usize = 6;
const WORK_CONNECTIONS: usize = 4;
/// For reads and suspect calls together, so that one connection is always left for a send or a stop.
const BACKGROUND_CONNECTIONS: usize = 3;
const SUSPECT_CONNECTIONS: usize = 2;
/// Those that calls to pods may not use, so that no receiver can delay a job's send.
const WEBHOOK_CONNECTIONS: usize = CONNECTIONS - WORK_CONNECTIONS;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// The engine's own calls to the apiserver. They may use every connection.
    Control,
    /// Sends, stops and health checks, and calls made for a caller.
    Work,
    /// Calls to a pod whose last call failed, and which is likely to hang again.
    Suspect,
    /// Polls, and other calls to pods and pools that can wait.
    Read,
    Webhook,
    /// To a receiver whose last delivery failed. One at a time, which leaves a connection for the other receivers.
    FailingWebhook,
    /// The caller already holds a permit from [`super::Outbound::reserve`], so the call waits for nothing.
    Reserved,
}

#[derive(Default)]
struct State {
    in_use: Vec<Lane>,
    waiting: VecDeque<(Lane, oneshot::Sender<Permit>)>,
}

impl State {
    fn has_room(&self, lane: Lane) -> bool {
        let count = |wanted| self.in_use.iter().filter(|lane| **lane == wanted).count();
        let background = count(Lane::Suspect) + count(Lane::Read);
        let work_has_room = count(Lane::Work) + background < WORK_CONNECTIONS;
        let background_has_room = work_has_room && background < BACKGROUND_CONNECTIONS;
        let webhooks_have_room = count(Lane::Webhook) + count(Lane::FailingWebhook) < WEBHOOK_CONNECTIONS;
        self.in_use.len() < CONNECTIONS
            && match lane {
                Lane::Control | Lane::Reserved => true,
                Lane::Work => work_has_room,
                Lane::Suspect => background_has_room && count(Lane::Suspect) < SUSPECT_CONNECTIONS,
                Lane::Read => background_has_room,
                Lane::Webhook => webhooks_have_room,
                Lane::FailingWebhook => webhooks_have_room && count(Lane::FailingWebhook) == 0,
            }
    }

    fn take_next(&mut self) -> Option<(Lane, oneshot::Sender<Permit>)> {
        loop {
            let with_room = self.waiting.iter().enumerate().filter(|(_, (lane, _))| self.has_room(*lane));
            let (index, _) = with_room.min_by_key(|(_, (lane, _))| *lane)?;
            let (lane, waiter) = self.waiting.remove(index)?;
            if !waiter.is_canceled() {
                self.in_use.push(lane);
                return Some((lane, waiter));
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Limiter(Rc<RefCell<State>>);

impl Limiter {
    pub async fn acquire(&self, lane: Lane) -> Permit {
        if lane == Lane::Reserved {
            return Permit { limiter: self.clone(), lane };
        }
        loop {
            let turn = {
                let mut state = self.0.borrow_mut();
                if state.has_room(lane) {
                    state.in_use.push(lane);
                    return Permit { limiter: self.clone(), lane };
                }
                let (sender, turn) = oneshot::channel();
                state.waiting.push_back((lane, sender));
                turn
            };
            if let Ok(permit) = turn.await {
                return permit;
            }
        }
    }
}

pub struct Permit {
    limiter: Limiter,
    lane: Lane,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let next = {
            let mut state = self.limiter.0.borrow_mut();
            if let Some(index) = state.in_use.iter().position(|lane| *lane == self.lane) {
                state.in_use.swap_remove(index);
            }
            state.take_next()
        };
        if let Some((lane, waiter)) = next {
            // A permit that is never collected is dropped with its channel, and so passed on.
            drop(waiter.send(Self { limiter: self.limiter.clone(), lane }));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn fill(limiter: &Limiter, lane: Lane) -> Vec<Permit> {
        std::iter::from_fn(|| limiter.acquire(lane).now_or_never()).collect()
    }

    #[test]
    fn each_lane_leaves_room_for_the_more_important_ones() {
        let limiter = Limiter::default();
        let held = [Lane::Suspect, Lane::Read, Lane::Work, Lane::Control].map(|lane| fill(&limiter, lane));
        assert_eq!(held.each_ref().map(Vec::len), [2, 1, 1, 2]);
        drop(held);
        assert_eq!(fill(&limiter, Lane::Control).len(), 6);
    }

    #[test]
    fn a_send_overtakes_the_reads_that_came_before_it() {
        let limiter = Limiter::default();
        let mut held = fill(&limiter, Lane::Work);
        let [mut read, mut send] = [Lane::Read, Lane::Work].map(|lane| limiter.acquire(lane).boxed_local());
        assert!((&mut read).now_or_never().is_none() && (&mut send).now_or_never().is_none());
        held.pop();
        assert!((&mut read).now_or_never().is_none() && send.now_or_never().is_some());
    }

    #[test]
    fn a_waiter_that_leaves_passes_its_turn_on() {
        let limiter = Limiter::default();
        let mut held = fill(&limiter, Lane::Control);
        let [mut first, mut second] = [(); 2].map(|()| limiter.acquire(Lane::Work).boxed_local());
        assert!((&mut first).now_or_never().is_none() && (&mut second).now_or_never().is_none());
        held.pop();
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
