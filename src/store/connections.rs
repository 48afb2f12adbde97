//! The current connection, and earlier ones that still have pods.

use domain::time::Timestamp;
use host::Statement;
use host::secret::Sealed;
use serde_json::Value;

use super::{Json, Store, StoreError};

#[derive(Clone, Debug)]
pub struct ConnectionRecord {
    pub number: u64,
    pub is_current: bool,
    pub connected_at: Timestamp,
    pub version: u64,
    pub config: Value,
    pub secrets: Sealed,
}

impl Store {
    pub fn connections(&self) -> Result<Vec<ConnectionRecord>, StoreError> {
        self.all(&sql!("SELECT number, is_current, connected_at, version, config, secrets FROM connections"), |row| {
            Ok(ConnectionRecord {
                number: row.integer()?,
                is_current: row.flag()?,
                connected_at: row.time()?,
                version: row.integer()?,
                config: row.json()?,
                secrets: Sealed(row.blob()?),
            })
        })
    }
}

pub fn save(record: &ConnectionRecord) -> Statement {
    sql!(
        "REPLACE INTO connections VALUES (?, ?, ?, ?, ?, ?)",
        record.number,
        record.is_current,
        record.connected_at,
        Json(&record.config),
        record.secrets,
        record.version
    )
}

pub fn delete(number: u64) -> Statement {
    sql!("DELETE FROM connections WHERE number = ?", number)
}

pub fn clear_current() -> Statement {
    sql!("UPDATE connections SET is_current = 0 WHERE is_current")
}

pub fn make_current(number: u64) -> Statement {
    sql!("UPDATE connections SET is_current = 1 WHERE number = ?", number)
}
