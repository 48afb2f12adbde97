//! The pods and claims that edgepool gave up deleting, so that an operator can delete them by hand.

use std::time::Duration;

use domain::ids::RunId;
use domain::time::Timestamp;
use host::Statement;

use super::{Columns, Store, StoreError};

const RETENTION: Duration = Duration::from_hours(7 * 24);

pub struct AbandonedPod {
    pub name: String,
    /// `None` for a slot in a manifest pool.
    pub namespace: Option<String>,
    pub run: Option<RunId>,
    pub at: Timestamp,
    pub message: String,
    pub is_claim: bool,
}

impl Store {
    /// Newest first.
    pub fn abandoned_pods(&self, now: Timestamp, limit: usize) -> Result<Vec<AbandonedPod>, StoreError> {
        let query = "SELECT name, namespace, run_id, at, message, is_claim FROM abandoned_pods
                     WHERE at >= ? ORDER BY at DESC LIMIT ?";
        self.all(&sql!(query, now - RETENTION, limit), |row| {
            Ok(AbandonedPod {
                name: row.text()?,
                namespace: row.nullable(Columns::text)?,
                run: row.nullable(Columns::id)?,
                at: row.time()?,
                message: row.text()?,
                is_claim: row.flag()?,
            })
        })
    }
}

pub fn insert(pod: &AbandonedPod) -> Statement {
    let query = "REPLACE INTO abandoned_pods VALUES (?, ?, ?, ?, ?, ?)";
    sql!(query, pod.name, pod.namespace, pod.run, pod.at, pod.message, pod.is_claim)
}

pub fn delete(name: &str) -> Statement {
    sql!("DELETE FROM abandoned_pods WHERE name = ?", name)
}

pub(super) fn delete_old(now: Timestamp) -> Statement {
    sql!("DELETE FROM abandoned_pods WHERE at < ?", now - RETENTION)
}
