//! The workspace's own row, which says whether the workspace exists.

use std::cell::RefCell;
use std::rc::Rc;

use domain::ids::WorkspaceId;
use domain::time::Timestamp;
use host::Statement;

use super::{Store, StoreError, schema};

#[derive(Clone, Debug)]
pub struct WorkspaceRecord {
    pub id: WorkspaceId,
    /// Labels the workspace's pods. It is random, so two deployments with the same workspace id never share a pod.
    pub owner_label: String,
    pub created_at: Timestamp,
    /// Callers can no longer reach it, but its pods are still being deleted.
    pub is_deleted: bool,
}

/// Reads the row once, after migrating the database. Nothing else may read the database before it has.
pub struct WorkspaceRow {
    store: Store,
    loaded: RefCell<Option<Rc<WorkspaceRecord>>>,
}

impl WorkspaceRow {
    pub fn new(store: Store) -> Self {
        Self { store, loaded: RefCell::default() }
    }

    /// The record, even of a deleted workspace. An empty database stays empty.
    pub fn get(&self) -> Result<Option<Rc<WorkspaceRecord>>, StoreError> {
        if self.loaded.borrow().is_none() && self.store.format()? > 0 {
            self.store.migrate(schema::WORKSPACE)?;
            let query = sql!("SELECT id, owner, created_at, deleted FROM workspace");
            self.remember(self.store.first(&query, |row| {
                let (id, owner_label) = (row.id()?, row.text()?);
                Ok(WorkspaceRecord { id, owner_label, created_at: row.time()?, is_deleted: row.flag()? })
            })?);
        }
        Ok(self.loaded.borrow().clone())
    }

    pub fn existing(&self) -> Result<Option<Rc<WorkspaceRecord>>, StoreError> {
        Ok(self.get()?.filter(|record| !record.is_deleted))
    }

    /// Commits the record together with `writes`.
    pub fn save(&self, record: WorkspaceRecord, mut writes: Vec<Statement>) -> Result<(), StoreError> {
        self.store.migrate(schema::WORKSPACE)?;
        let query = "REPLACE INTO workspace (rowid, id, owner, created_at, deleted) VALUES (1, ?, ?, ?, ?)";
        writes.push(sql!(query, record.id, record.owner_label, record.created_at, record.is_deleted));
        self.store.commit(writes, &[])?;
        self.remember(Some(record));
        Ok(())
    }

    /// Call this when the database is erased.
    pub fn forget(&self) {
        self.remember(None);
    }

    fn remember(&self, record: Option<WorkspaceRecord>) {
        self.store.log.set_workspace(record.as_ref().map(|record| record.id.clone()));
        self.loaded.replace(record.map(Rc::new));
    }
}

/// Deletes everything that a caller could read. Connections and clean-ups stay until the pods are gone.
pub fn clear_data() -> Vec<Statement> {
    vec![
        sql!("DELETE FROM tokens"),
        sql!("DELETE FROM sign_in_codes"),
        sql!("DELETE FROM trusts"),
        sql!("DELETE FROM webhooks"),
        sql!("DELETE FROM drain"),
        sql!("DELETE FROM mirror_nodes"),
        sql!("DELETE FROM counters"),
        sql!("DELETE FROM runs WHERE id IS NOT NULL"),
        sql!("DELETE FROM run_labels"),
        sql!("DELETE FROM job_labels"),
        sql!("INSERT INTO run_search (run_search) VALUES ('delete-all')"),
        sql!("INSERT INTO job_search (job_search) VALUES ('delete-all')"),
        sql!("DELETE FROM pod_logs"),
        sql!("DELETE FROM jobs"),
        sql!("DELETE FROM job_views"),
        sql!("DELETE FROM job_entries"),
        sql!("UPDATE outputs SET job_id = NULL, is_complete = 1"),
        sql!("DELETE FROM run_variables"),
        sql!("DELETE FROM events"),
        sql!("UPDATE abandoned_pods SET run_id = NULL"),
        sql!("DELETE FROM starts"),
        sql!("DELETE FROM endings"),
        sql!("DELETE FROM admission_resources"),
        sql!("DELETE FROM admission_requests"),
        sql!("DELETE FROM admission_history"),
    ]
}
