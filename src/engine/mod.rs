//! The engine moves a workspace's runs and pods along: it commits each change, and then starts its effects.
//!
//! Storage is the truth, and [`State`] is a working copy of it. If the engine cannot store the result of its own work,
//! it drops that copy with all of its tasks, and loads it again as after a restart.

mod alarm;
mod channels;
mod checks;
mod cleanup;
mod command;
mod connections;
mod dispatch;
mod executor;
mod index;
mod input;
mod live_runs;
mod outputs;
mod queue;
mod reseal;
mod scheduler;
mod source;
mod state;
mod waiters;
mod warm_pool;
mod watcher;
mod webhooks;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use domain::event::Event;
use domain::ids::RunId;
use host::outbound::Outbound;
use host::secret::KeyringError;
use host::{Host, Log, Statement};
use serde_json::json;

pub use self::alarm::Alarm;
pub use self::connections::Connection;
pub use self::dispatch::{DispatchError, JobRequest, RunRequest};
pub use self::input::{Input, Inputs};
pub use self::state::State;
pub use self::waiters::Waiters;
use crate::backend::BackendContext;
use crate::backend::kubernetes::OpenChannels;
use crate::config::Settings;
use crate::store::vault::Vault;
use crate::store::workspace::WorkspaceRow;
use crate::store::{Store, StoreError};

/// While anything but a paused run is live, the alarm fires this often. That keeps the object and its watch alive,
/// and restarts them after a crash. Setting the alarm is a billed write, so deadlines in between use a timer in memory.
const TICK: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    #[error("there is no such workspace")]
    UnknownWorkspace,
}

/// What the engine is built from.
pub struct EngineParts {
    pub outbound: Outbound,
    pub settings: Rc<Settings>,
    pub store: Store,
    pub row: Rc<WorkspaceRow>,
    pub log: Log,
    pub alarm: Rc<Alarm>,
    pub inputs: Inputs,
}

pub struct Engine {
    parts: EngineParts,
    host: Rc<dyn Host>,
    /// Requests that wait for a run to change. They outlive a reload of the state.
    pub waiters: Rc<Waiters<RunId>>,
    /// Loaded at its first use, and never borrowed across an await.
    state: RefCell<Option<State>>,
}

impl Engine {
    pub fn new(parts: EngineParts) -> Self {
        Self { host: parts.outbound.host.clone(), parts, waiters: Rc::default(), state: RefCell::default() }
    }

    pub fn is_loaded(&self) -> bool {
        self.state.borrow().is_some()
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> Result<T, StoreError>) -> Result<T, EngineError> {
        if !self.is_loaded() {
            self.advance();
        }
        self.with_state(|state| Ok(look(state)?))
    }

    /// Makes a change for a request. It fails unless the alarm is set too, since the work must go on without the caller.
    pub fn update<T, E: From<EngineError>>(&self, change: impl FnOnce(&mut State) -> Result<T, E>) -> Result<T, E> {
        let changed = self.with_state(change);
        let scheduled = self.work(|_| Ok(()));
        let value = changed?;
        scheduled.map_err(EngineError::Store)?;
        Ok(value)
    }

    /// Commits a change to something other than runs. Its events may start webhooks, which need the alarm.
    pub fn commit(&self, writes: Vec<Statement>, events: &[Event]) -> Result<(), EngineError> {
        self.update(|_| {
            // A request can outlast its workspace, and must then leave nothing in it.
            self.parts.row.existing()?.ok_or(EngineError::UnknownWorkspace)?;
            Ok(self.parts.store.commit(writes, events)?)
        })
    }

    /// Does what is due.
    pub fn advance(&self) {
        // A refused alarm has been logged, and is tried again by a timer.
        self.work(|_| Ok(())).ok();
    }

    /// In a debug build, asserts that the index matches the runs.
    pub fn check_index(&self) {
        self.state.borrow().as_ref().inspect(|state| state.check_index());
    }

    /// Takes in what one of the engine's own tasks reported, then does what is due.
    pub fn handle(&self, input: Input) {
        self.work(|state| state.handle(input)).ok();
    }

    /// Runs `first`, does what is due, and schedules the next wake-up. It fails only if the alarm cannot be set.
    fn work(&self, first: impl FnOnce(&mut State) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let EngineParts { alarm, log, row, .. } = &self.parts;
        let now = self.host.now();
        let advanced = self.with_state(|state| {
            first(state)?;
            Ok((state.advance()?, state.is_idle(), row.existing()?.is_none()))
        });
        match advanced {
            Ok((_, true, true)) => {
                self.erase();
                Ok(())
            }
            Ok((deadline, is_idle, _)) => {
                // A distant deadline gets no timer, which would keep an idle object from hibernating.
                alarm.set_timer(deadline.filter(|at| at.since(now) <= TICK));
                alarm.set(if is_idle { deadline } else { Some(now + TICK) })
            }
            Err(EngineError::UnknownWorkspace) => Ok(()),
            Err(error) => {
                log.error("advance_failed", &error);
                self.state.take();
                alarm.retry_later(matches!(error, EngineError::Store(StoreError::Sql(_))))
            }
        }
    }

    fn with_state<T, E: From<EngineError>>(&self, work: impl FnOnce(&mut State) -> Result<T, E>) -> Result<T, E> {
        let mut slot = self.state.borrow_mut();
        match &mut *slot {
            Some(state) => work(state),
            None => work(slot.insert(self.load()?)),
        }
    }

    fn load(&self) -> Result<State, EngineError> {
        let EngineParts { outbound, settings, store, row, log, inputs, .. } = &self.parts;
        let record = row.get()?.ok_or(EngineError::UnknownWorkspace)?;
        let (workspace, owner_label) = (record.id.clone(), record.owner_label.clone());
        let vault = Vault::new(self.host.clone(), settings.keyring.clone()?, &workspace, &owner_label);
        let (outbound, settings, channels) = (outbound.clone(), settings.clone(), OpenChannels::default());
        let context = BackendContext { outbound, settings, workspace, owner_label, channels };
        Ok(State::load(&context, store.clone(), vault, log.clone(), inputs, self.waiters.clone())?)
    }

    /// Erases a deleted workspace whose last pod is gone.
    fn erase(&self) {
        let (log, alarm) = (self.parts.log.clone(), self.parts.alarm.clone());
        log.write("workspace_erased", json!({}));
        let erased = self.host.erase();
        self.state.take();
        self.parts.row.forget();
        alarm.forget();
        self.host.spawn(Box::pin(async move {
            if let Err(error) = erased.await {
                log.error("erase_failed", &error);
                alarm.retry_later(true).ok();
            }
        }));
    }
}
