//! The workspace's connection to its pool.

use std::rc::Rc;

use super::{Workspace, WorkspaceError};
use crate::config::PoolConfig;
use crate::secret::{Secrets, Unopenable};
use crate::store::StoreError;
use crate::store::connections::{self, ConnectionRecord};
use crate::time::Timestamp;

pub struct Connection {
    pub config: PoolConfig,
    pub connected_at: Timestamp,
    /// An error while `SECRETS_KEY` lacks the key that sealed them.
    pub secrets: Result<Secrets, Unopenable>,
}

impl Workspace {
    /// The connection that new runs use.
    pub fn connection(self: &Rc<Self>) -> Result<Option<Rc<Connection>>, WorkspaceError> {
        let Some(record) = self.store.connections()?.pop() else { return Ok(None) };
        let config =
            PoolConfig::from_stored(record.config).map_err(|error| StoreError::Unreadable(error.to_string()))?;
        let plain = self.keyring()?.open("connection", &record.secrets);
        let secrets = plain.and_then(|plain| serde_json::from_slice(&plain).map_err(|_| Unopenable::Damaged));
        Ok(Some(Rc::new(Connection { config, connected_at: record.connected_at, secrets })))
    }

    /// Makes a checked config the current connection. Live runs stay on theirs, but take secrets for the same site.
    pub fn connect(self: &Rc<Self>, config: PoolConfig, secrets: Secrets) -> Result<Rc<Connection>, WorkspaceError> {
        let connected_at = self.connection()?.map_or(self.host.now(), |earlier| earlier.connected_at);
        let plain = serde_json::to_vec(&secrets.exposed().collect::<indexmap::IndexMap<_, _>>()).unwrap_or_default();
        let sealed = self.keyring()?.seal("connection", &plain, self.host.random());
        let document = config.document.clone();
        let record = ConnectionRecord { number: 1, is_current: true, connected_at, config: document, secrets: sealed };
        self.store.commit(&[connections::save(&record)])?;
        Ok(Rc::new(Connection { config, connected_at, secrets: Ok(secrets) }))
    }

    /// Removes the connection and releases every run.
    pub fn disconnect(self: &Rc<Self>) -> Result<(), WorkspaceError> {
        Ok(self.store.commit(&[connections::delete(1)])?)
    }
}
