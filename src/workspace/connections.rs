//! The workspace's connection to its pool.

use std::rc::Rc;

use super::{Connection, Workspace, WorkspaceError};
use crate::config::PoolConfig;
use crate::secret::Secrets;

/// Keeps the sweep from deleting a pod, for as long as this lives.
#[must_use]
pub struct Shield {
    workspace: Rc<Workspace>,
    pod_name: String,
}

impl Drop for Shield {
    fn drop(&mut self) {
        self.workspace.shielded_pods.borrow_mut().remove(&self.pod_name);
    }
}

impl Workspace {
    /// The connection that new runs use.
    pub fn connection(self: &Rc<Self>) -> Result<Option<Rc<Connection>>, WorkspaceError> {
        self.with_engine(|engine| Ok(engine.current_connection()))
    }

    /// Makes a checked config the current connection. Live runs stay on theirs, but take secrets for the same site.
    pub fn connect(self: &Rc<Self>, config: PoolConfig, secrets: Secrets) -> Result<Rc<Connection>, WorkspaceError> {
        self.record()?;
        self.with_engine(|engine| Ok(engine.connect(config, secrets)?))
    }

    /// Removes the connection and releases every run.
    pub fn disconnect(self: &Rc<Self>) -> Result<(), WorkspaceError> {
        self.with_engine(|engine| Ok(engine.disconnect("the workspace's connection was removed", Vec::new())?))
    }

    /// For a pod with the workspace's label that no run owns, such as a connection test's. The object stays awake
    /// meanwhile, so that the task that is to delete the pod lives to do so.
    pub fn shield_pod(self: &Rc<Self>, name: &str) -> Shield {
        self.shielded_pods.borrow_mut().insert(name.to_owned());
        self.advance();
        Shield { workspace: self.clone(), pod_name: name.to_owned() }
    }

    pub(super) fn is_shielded(&self, name: &str) -> bool {
        self.shielded_pods.borrow().contains(name)
    }
}
