//! Reading, storing and removing the workspace's connection to its pool.

use std::rc::Rc;

use host::Host;
use host::secret::Secrets;
use serde_json::Value;

use super::precondition::Precondition;
use super::removal::{ForcedRemoval, Removal};
use super::workspaces::existing;
use super::{Caller, Connection, Permission, ServiceError};
use crate::config::kubeconfig::{self, Import};
use crate::config::{self, Checked, ConfigError, Notice, PoolConfig, Settings};
use crate::engine::Engine;
use crate::store::workspace::WorkspaceRow;

/// The connection as stored, and what the caller should know about it.
pub type Registered = (Rc<Connection>, Vec<Notice>);

pub struct Connections {
    host: Rc<dyn Host>,
    settings: Rc<Settings>,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    removal: Removal,
}

impl Connections {
    pub(super) fn new(
        host: Rc<dyn Host>,
        settings: Rc<Settings>,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        removal: Removal,
    ) -> Self {
        Self { host, settings, row, engine, removal }
    }

    /// The connection that new runs use.
    pub fn current(&self, caller: &Caller) -> Result<Option<Rc<Connection>>, ServiceError> {
        caller.require(Permission::Read)?;
        Ok(self.engine.read(|state| Ok(state.connections().current().cloned()))?)
    }

    /// Also releases every run.
    pub async fn remove(&self, caller: &Caller, precondition: &Precondition) -> Result<(), ServiceError> {
        caller.require(Permission::Manage)?;
        precondition.check(self.current(caller)?.as_deref())?;
        self.removal.disconnect(caller, "the workspace's connection was removed", |_| Ok(())).await
    }

    /// Also gives up on the pods that cannot be deleted.
    pub async fn force_remove(
        &self,
        caller: &Caller,
        precondition: &Precondition,
    ) -> Result<ForcedRemoval, ServiceError> {
        self.remove(caller, precondition).await?;
        self.removal.give_up().await
    }

    /// Drafts a config from a kubeconfig file. Nothing is stored.
    pub fn import(caller: &Caller, file: &str, context: Option<&str>) -> Result<Import, ServiceError> {
        caller.require(Permission::Manage)?;
        Ok(kubeconfig::import(file, context)?)
    }

    pub(super) fn check(&self, document: &Value) -> Result<Checked, ServiceError> {
        Ok(config::check(document, &self.settings, &existing(&self.row)?.id)?)
    }

    pub(super) fn save(
        &self,
        caller: &Caller,
        config: PoolConfig,
        secrets: Secrets,
        mut notices: Vec<Notice>,
    ) -> Result<Registered, ServiceError> {
        // A set-up takes a while, and the workspace may have been deleted meanwhile.
        existing(&self.row)?;
        config.check_secrets(&secrets)?;
        notices.extend(config.secret_notices(&secrets, self.host.now()));
        self.engine.update(|state| Ok((state.connect(&caller.actor(), config, secrets)?, notices)))
    }
}

/// Stored secrets are kept only if they go to the same addresses as before. Otherwise someone who may change the config,
/// but cannot read the secrets, could have them sent to their own server.
pub(super) fn over_stored(
    stored: &Connection,
    config: &PoolConfig,
    given: Secrets,
    notices: &mut Vec<Notice>,
) -> Result<Secrets, ServiceError> {
    let is_same_place = stored.config.summary().destinations == config.summary().destinations;
    match (stored.secrets(), config.check_secrets(&given)) {
        (Ok(kept), _) if is_same_place => Ok(config::secrets::merge(kept, given)),
        (Err(cause), Err(_)) if is_same_place => Err(cause.into()),
        (_, Err(ConfigError::MissingSecrets(keys))) => Err(ConfigError::SecretsNotKept(keys).into()),
        _ => {
            let why = if is_same_place { "they cannot be opened" } else { "the address that they go to has changed" };
            let message = format!("The stored secrets were dropped, as {why}.");
            notices.push(Notice { code: "secrets_not_kept", message });
            Ok(given)
        }
    }
}
