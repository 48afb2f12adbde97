//! One workspace: the use cases behind the routes, and the engine that carries them out.

mod admission;
mod apply;
mod connection_test;
mod connections;
mod setup;
mod tokens;

use std::cell::RefCell;
use std::rc::Rc;

pub use apply::one_off_token;
pub use connections::Connection;
use serde_json::{Value, json};
pub use setup::SetUp;
pub use tokens::{Caller, NewToken};

use crate::host::Host;
use crate::ids::WorkspaceId;
use crate::input::Invalid;
use crate::outbound::Outbound;
use crate::secret::{Keyring, KeyringError, Unopenable};
use crate::settings::Settings;
use crate::store::workspace::WorkspaceRecord;
use crate::store::{self, Store, StoreError, schema};

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    #[error("the connection's secrets cannot be opened: {0}")]
    Unopenable(#[from] Unopenable),
    #[error(transparent)]
    Admission(#[from] crate::admission::Refusal),
    #[error("there is no such workspace")]
    UnknownWorkspace,
    #[error("an apply with this applyId is still running")]
    ApplyInFlight,
    #[error("the workspace is running {0} applies, which is the limit")]
    TooManyApplies(usize),
    #[error("the workspace's connection is a manifest pool, which has no cluster to apply to")]
    NotACluster,
    #[error("the workspace has no connection")]
    NoConnection,
    #[error("the workspace already has {0} tokens, which is the limit")]
    TooManyTokens(usize),
}

pub struct Workspace {
    pub host: Rc<dyn Host>,
    pub settings: Settings,
    pub outbound: Outbound,
    applies: apply::Applies,
    store: Store,
    timer: RefCell<Option<crate::host::Task>>,
    admission: admission::Admission,
    record: RefCell<Option<Rc<WorkspaceRecord>>>,
}

impl Workspace {
    /// Touches no storage: a request without a valid token must leave nothing behind.
    pub fn new(host: Rc<dyn Host>, settings: Settings) -> Rc<Self> {
        Rc::new(Self {
            settings,
            admission: admission::Admission::default(),
            timer: RefCell::default(),
            outbound: Outbound::new(host.clone()),
            applies: apply::Applies::default(),
            store: Store::new(host.clone()),
            record: RefCell::default(),
            host,
        })
    }

    /// The workspace, if it exists and is not deleted.
    pub fn record(&self) -> Result<Rc<WorkspaceRecord>, WorkspaceError> {
        self.stored_record()?.filter(|record| !record.deleted).ok_or(WorkspaceError::UnknownWorkspace)
    }

    /// Returns whether the workspace is new.
    pub fn create(&self, id: WorkspaceId) -> Result<bool, WorkspaceError> {
        let owner = match self.stored_record()? {
            Some(record) if !record.deleted => return Ok(false),
            // Its pods are still being deleted, under their owner's label.
            Some(deleted) => deleted.owner.clone(),
            None => hex::encode(self.host.random::<16>()),
        };
        let record = WorkspaceRecord { id, owner, created_at: self.host.now(), deleted: false };
        self.store.migrate(schema::WORKSPACE)?;
        self.store.commit(&[store::workspace::save(&record)])?;
        self.record.replace(Some(Rc::new(record)));
        Ok(true)
    }

    /// Does whatever is due. Requests, watch events, timers and the alarm all end here.
    pub fn advance(self: &Rc<Self>) {
        // The timer also keeps the object from hibernating, which would lose the times of admission's last polls.
        self.timer.replace(self.advance_admission().map(|at| {
            self.host.set_alarm(at);
            let (workspace, sleep) = (self.clone(), self.host.sleep(at.since(self.host.now())));
            self.host.spawn_owned(async move {
                sleep.await;
                workspace.advance();
            })
        }));
    }

    /// The object's alarm.
    pub fn alarm(self: &Rc<Self>) {
        self.advance();
    }

    /// Writes one log line. `fields` is an object, and holds no secret.
    pub fn log(&self, event: &str, mut fields: Value) {
        if let Some(fields) = fields.as_object_mut() {
            fields.insert("event".to_owned(), event.into());
            if let Some(record) = self.record.borrow().as_ref() {
                fields.insert("workspaceId".to_owned(), json!(record.id));
            }
        }
        self.host.log(&fields);
    }

    fn stored_record(&self) -> Result<Option<Rc<WorkspaceRecord>>, StoreError> {
        if self.record.borrow().is_none() && self.store.format()? > 0 {
            self.store.migrate(schema::WORKSPACE)?;
            self.record.replace(self.store.workspace()?.map(Rc::new));
        }
        Ok(self.record.borrow().clone())
    }

    fn keyring(&self) -> Result<&Keyring, KeyringError> {
        self.settings.keyring.as_ref().map_err(Clone::clone)
    }
}
