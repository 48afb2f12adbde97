//! The workspace's SQLite database: its migrations, its records, and queries by table.
//!
//! Reads run at once. Writes are returned as statements, so that a caller can commit several together.

/// Builds a [`host::Statement`].
macro_rules! sql {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        host::Statement { sql: $sql, params: vec![$($crate::store::ToSql::to_sql(&$param)),*] }
    };
}

pub mod abandoned;
pub mod admission;
pub mod changes;
pub mod connections;
pub mod counters;
pub mod details;
pub mod directory;
pub mod drain;
mod event_types;
pub mod events;
pub mod jobs;
pub mod mirror_nodes;
pub mod outputs;
mod records;
pub mod retention;
pub mod runs;
pub mod schema;
pub mod search;
pub mod sign_in_codes;
pub mod stats;
pub mod tokens;
pub mod trusts;
mod values;
pub mod variables;
pub mod vault;
pub mod webhooks;
pub mod workspace;

use std::rc::Rc;

use values::{Columns, Json, ToSql};

use domain::event::Event;
use host::{Host, Log, SqlError, Statement};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("storage failed: {0}")]
    Sql(#[from] SqlError),
    #[error("a stored record cannot be read: {0}")]
    Unreadable(String),
    #[error("the stored data has format {found}, but this release of edgepool reads formats up to {known}")]
    Newer { found: usize, known: usize },
}

#[derive(Clone)]
pub struct Store {
    host: Rc<dyn Host>,
    log: Log,
    new_events: Rc<event_listener::Event>,
}

impl Store {
    pub fn new(host: Rc<dyn Host>, log: Log) -> Self {
        Self { host, log, new_events: Rc::default() }
    }

    /// Stores the writes and their events in one transaction, then logs the events.
    pub fn commit(&self, mut writes: Vec<Statement>, events: &[Event]) -> Result<(), StoreError> {
        writes.extend(events::insert(events));
        if !writes.is_empty() {
            self.host.commit(&writes)?;
        }
        for event in events {
            events::write_line(&self.log, event);
        }
        if !events.is_empty() {
            self.new_events.notify(usize::MAX);
        }
        Ok(())
    }

    fn all<T>(&self, query: &Statement, read: Reader<T>) -> Result<Vec<T>, StoreError> {
        self.host.query(query)?.into_iter().map(|row| read(&mut Columns::new(row))).collect()
    }

    fn first<T>(&self, query: &Statement, read: Reader<T>) -> Result<Option<T>, StoreError> {
        self.host.query(query)?.into_iter().next().map(|row| read(&mut Columns::new(row))).transpose()
    }
}

type Reader<T> = fn(&mut Columns) -> Result<T, StoreError>;
