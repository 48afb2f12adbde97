//! Creating, reading and deleting the workspace itself.

use std::rc::Rc;

use domain::ids::WorkspaceId;
use domain::time::Timestamp;
use host::Host;
use serde::Serialize;

use super::removal::{ForcedRemoval, Removal};
use super::tokens::Tokens;
use super::{Caller, Permission, ServiceError};
use crate::engine::{Engine, EngineError, State};
use crate::store::workspace::{WorkspaceRecord, WorkspaceRow, clear_data};

const WHY_CANCELLED: &str = "the workspace was deleted";

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceSummary {
    pub id: WorkspaceId,
    pub created_at: Timestamp,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Workspace"))]
pub struct WorkspaceDetails {
    #[serde(flatten)]
    summary: WorkspaceSummary,
    /// Absent unless the pool is a cluster, and the token may read or dispatch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<PoolNames>,
}

/// The names that a job's options may use.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PoolNames {
    /// For `options.image`: `default`, then `ui` and `deploy` if the pool sets them, then the keys of `imageVariants`.
    images: Vec<String>,
    /// For `options.instanceSize`: the keys of `resourcesBySize`.
    sizes: Vec<String>,
}

/// What is left of a deleted workspace.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    /// Pods and claims that are not gone yet.
    pods_left: usize,
    /// Why the deletion of one of them is failing or overdue.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl Deletion {
    fn of(state: &State) -> Self {
        let problem = state.leftovers().find_map(|(.., leftover)| leftover.problem.map(str::to_owned));
        Self { pods_left: state.leftovers().count(), problem }
    }
}

pub struct Workspaces {
    host: Rc<dyn Host>,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    tokens: Rc<Tokens>,
    removal: Removal,
}

impl Workspaces {
    pub(super) fn new(
        host: Rc<dyn Host>,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        tokens: Rc<Tokens>,
        removal: Removal,
    ) -> Self {
        Self { host, row, engine, tokens, removal }
    }

    pub fn get(&self, caller: &Caller) -> Result<WorkspaceSummary, ServiceError> {
        caller.require(Permission::AnyToken)?;
        let record = existing(&self.row)?;
        Ok(WorkspaceSummary { id: record.id.clone(), created_at: record.created_at })
    }

    pub fn details(&self, caller: &Caller) -> Result<WorkspaceDetails, ServiceError> {
        let summary = self.get(caller)?;
        if caller.require(Permission::ReadRuns).is_err() {
            return Ok(WorkspaceDetails { summary, pool: None });
        }
        let connection = self.engine.read(|state| Ok(state.connections().current().cloned()))?;
        let cluster = connection.as_ref().and_then(|connection| connection.config.cluster());
        let pool = cluster.map(|cluster| PoolNames { images: cluster.image_names(), sizes: cluster.size_names() });
        Ok(WorkspaceDetails { summary, pool })
    }

    /// Returns whether the workspace is new.
    pub fn create(&self, caller: &Caller, id: WorkspaceId) -> Result<bool, ServiceError> {
        caller.require(Permission::Admin)?;
        let owner_label = match self.row.get()? {
            Some(record) if !record.is_deleted => return Ok(false),
            // Its earlier pods are still being deleted, and are found by this label.
            Some(deleted) => deleted.owner_label.clone(),
            None => hex::encode(self.host.random::<16>()),
        };
        self.row
            .save(WorkspaceRecord { id, owner_label, created_at: self.host.now(), is_deleted: false }, Vec::new())?;
        Ok(true)
    }

    /// Callers lose everything at once. The credentials stay until the last pod is gone, and are then erased too.
    pub async fn delete(&self, caller: &Caller) -> Result<(), ServiceError> {
        caller.require(Permission::Admin)?;
        let Some(record) = self.row.existing()? else { return Ok(()) };
        let mark_deleted = |cleanups| {
            self.row
                .save(WorkspaceRecord { is_deleted: true, ..(*record).clone() }, [clear_data(), cleanups].concat())?;
            self.tokens.end_all_requests();
            Ok(())
        };
        self.removal.disconnect(caller, WHY_CANCELLED, |state| state.forget_runs(mark_deleted)).await
    }

    pub fn deletion(&self, caller: &Caller) -> Result<Deletion, ServiceError> {
        caller.require(Permission::Admin)?;
        if !self.row.get()?.is_some_and(|record| record.is_deleted) {
            return Err(ServiceError::NotDeleting);
        }
        match self.engine.read(|state| Ok(Deletion::of(state))) {
            // Loading the engine erases a workspace whose last pod is gone.
            Ok(Deletion { pods_left: 0, .. }) | Err(EngineError::UnknownWorkspace) => Err(ServiceError::NotDeleting),
            deletion => Ok(deletion?),
        }
    }

    /// Also gives up on the pods that cannot be deleted. The workspace may have been deleted already.
    pub async fn force_delete(&self, caller: &Caller) -> Result<ForcedRemoval, ServiceError> {
        caller.require(Permission::Admin)?;
        if self.row.existing()?.is_some() {
            self.removal.disconnect(caller, WHY_CANCELLED, |_| Ok(())).await?;
        }
        // This comes before the deletion, which may erase the list of abandoned pods at once.
        let removal = self.removal.give_up().await?;
        self.delete(caller).await?;
        Ok(removal)
    }
}

pub(super) fn existing(row: &WorkspaceRow) -> Result<Rc<WorkspaceRecord>, ServiceError> {
    row.existing()?.ok_or(ServiceError::UnknownWorkspace)
}
