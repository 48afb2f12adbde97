//! Whether the pool is being drained.

use domain::event::Actor;
use domain::time::Timestamp;
use host::Statement;

use super::{Store, StoreError};

#[derive(Clone)]
pub struct Drain {
    pub since: Timestamp,
    pub by: Actor,
}

impl Store {
    pub fn drain(&self) -> Result<Option<Drain>, StoreError> {
        self.first(&sql!("SELECT since, actor, actor_name FROM drain"), |row| {
            Ok(Drain { since: row.time()?, by: Actor { id: row.text()?, name: row.text()? } })
        })
    }
}

pub fn save(drain: Option<&Drain>) -> Statement {
    match drain {
        Some(Drain { since, by }) => sql!("INSERT INTO drain VALUES (?, ?, ?)", since, by.id, by.name),
        None => sql!("DELETE FROM drain"),
    }
}
