//! What an operator changes and asks: the drain, webhooks, and why a run waits.

use domain::event::{Actor, Event, EventKind};
use domain::lifecycle::{Run, RunnerId, Waiting};
use host::Statement;

use super::State;
use crate::engine::reseal;
use crate::store::StoreError;
use crate::store::drain::{self, Drain};

impl State {
    pub fn drain(&self) -> Option<&Drain> {
        self.scheduler.drain.as_ref()
    }

    /// Does nothing if that is how it is already.
    pub fn set_draining(&mut self, actor: &Actor, is_draining: bool) -> Result<(), StoreError> {
        if self.drain().is_some() != is_draining {
            let drain = is_draining.then(|| Drain { since: self.host.now(), by: actor.clone() });
            let kind = if is_draining { EventKind::DrainStarted } else { EventKind::DrainEnded };
            self.store.commit(vec![drain::save(drain.as_ref())], &[Event::by(actor, self.host.now(), kind)])?;
            self.scheduler.drain = drain;
        }
        Ok(())
    }

    /// `write` stores a new webhook, or deletes one.
    pub fn change_webhooks(&mut self, write: Statement, event: Event) -> Result<(), StoreError> {
        self.store.commit(vec![write], &[event])?;
        self.webhooks.reload()
    }

    /// Fills in the place and the reason of a runner that is queued. Both change with other runs, and are not stored.
    pub fn explain_wait(&self, run: &Run, runner: u32, waiting: Option<Waiting>) -> Option<Waiting> {
        let (id, queue) = (RunnerId { owner: run.number, runner }, self.live.index().queue());
        let queued = run.runner(runner).and_then(|it| Some((it, queue.position(id, it, self.host.now())?)));
        let Some((runner, position)) = queued else { return waiting };
        let reason = self.scheduler.reason(runner.share.as_ref(), &self.live);
        Some(Waiting {
            on: reason.wait_on(),
            message: reason.message().to_owned(),
            position: Some(position),
            ..waiting?
        })
    }

    pub fn sealed_with_other_keys(&self) -> Result<usize, StoreError> {
        reseal::count_left(&self.store, &self.vault)
    }
}
