//! The OIDC issuers that the workspace trusts.

use domain::time::Timestamp;
use domain::trust::Trust;
use host::Statement;

use super::records::v3;
use super::{Columns, Json, Store, StoreError};

impl Store {
    /// Those that have not expired, oldest first.
    pub fn trusts(&self, now: Timestamp) -> Result<Vec<Trust>, StoreError> {
        let query = sql!("SELECT record FROM trusts WHERE ifnull(expires_at > ?, 1)", now);
        let mut trusts: Vec<Trust> = self.all(&query, Columns::record::<v3::Trust, _>)?;
        trusts.sort_by_key(|trust| trust.created_at);
        Ok(trusts)
    }
}

/// Also deletes those that have expired.
pub fn insert(trust: &Trust) -> Vec<Statement> {
    vec![
        sql!("DELETE FROM trusts WHERE expires_at <= ?", trust.created_at),
        sql!("INSERT INTO trusts VALUES (?, ?, ?)", trust.id, trust.expires_at, Json(&v3::Trust::from(trust.clone()))),
    ]
}

pub fn delete(id: &str) -> Statement {
    sql!("DELETE FROM trusts WHERE id = ?", id)
}
