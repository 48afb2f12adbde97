//! The event log. Each event is stored in the commit of its change, and then written as a log line.

use std::time::Duration;

use domain::event::{Actor, Event};
use domain::ids::{JobId, RunId};
use domain::time::Timestamp;
use host::{Log, Statement};
use serde_json::{Map, Value, json};

pub use super::event_types::TYPES;
use super::event_types::{describe, job_of};
use super::{Columns, Json, Store, StoreError};

const RETENTION: Duration = Duration::from_hours(7 * 24);

pub struct StoredEvent {
    pub id: u64,
    pub at: Timestamp,
    pub r#type: String,
    pub actor: Option<Actor>,
    pub run: Option<RunId>,
    pub job: Option<JobId>,
    pub data: Map<String, Value>,
}

#[derive(Default)]
pub struct EventFilter {
    /// Types, or patterns such as `job.*`. Empty for all.
    pub types: Vec<String>,
    pub run: Option<RunId>,
    pub since: Timestamp,
}

/// A query for the events that match a filter and follow the id `?2`. Only one that names a run can use its index.
macro_rules! select {
    ($filter:ident, $columns:literal, $order:literal) => {
        if $filter.run.is_some() {
            select!("run_id = ?1", $columns, $order)
        } else {
            select!("?1 IS NULL", $columns, $order)
        }
    };
    ($of_run:literal, $columns:literal, $order:literal) => {
        concat!(
            "SELECT ",
            $columns,
            " FROM events WHERE ",
            $of_run,
            " AND seq > ?2 AND at >= ?3
            AND (?4 = '[]' OR EXISTS (SELECT 1 FROM json_each(?4) WHERE events.type GLOB value)) ORDER BY ",
            $order
        )
    };
}

impl Store {
    /// Oldest first.
    pub fn events(&self, filter: &EventFilter, after: u64, limit: usize) -> Result<Vec<StoredEvent>, StoreError> {
        let query = select!(filter, "seq, at, type, actor, actor_name, run_id, job_id, data", "seq LIMIT ?5");
        self.all(&sql!(query, filter.run, after, filter.since, Json(&filter.types), limit), |row| {
            Ok(StoredEvent {
                id: row.integer()?,
                at: row.time()?,
                r#type: row.text()?,
                actor: row.actor()?,
                run: row.nullable(Columns::id)?,
                job: row.nullable(Columns::id)?,
                data: row.json()?,
            })
        })
    }

    /// The id of the matching event just before the last `count`, or `after` if no more than that many follow it.
    pub fn id_before_last(&self, filter: &EventFilter, after: u64, count: u64) -> Result<u64, StoreError> {
        let query = select!(filter, "seq", "seq DESC LIMIT 1 OFFSET ?5");
        let statement = sql!(query, filter.run, after, filter.since, Json(&filter.types), count);
        Ok(self.first(&statement, Columns::integer)?.unwrap_or(after))
    }

    pub fn last_event_id(&self) -> Result<u64, StoreError> {
        Ok(self.first(&sql!("SELECT ifnull(max(seq), 0) FROM events"), Columns::integer)?.unwrap_or(0))
    }

    /// Ends at the next commit of an event after this call, even if it is first polled later.
    pub fn next_event(&self) -> impl Future<Output = ()> + use<> {
        self.new_events.listen()
    }

    /// When the oldest event that names a run is 8 days old. The day past retention lets one wake-up delete many.
    pub(super) fn next_event_expiry(&self) -> Result<Option<Timestamp>, StoreError> {
        let query = sql!("SELECT at FROM events WHERE +run_id IS NOT NULL ORDER BY seq LIMIT 1");
        Ok(self.first(&query, Columns::time)?.map(|at| at + RETENTION + Duration::from_hours(24)))
    }
}

/// Also deletes a few of the oldest events if they are past their retention.
pub(super) fn insert(events: &[Event]) -> Vec<Statement> {
    let rows = events.iter().map(|Event { at, actor, run, kind }| {
        // An id is at least its event's time, so that ids still rise after all earlier events have been deleted.
        let query = "INSERT INTO events VALUES (
            max(CAST(?1 AS INTEGER), (SELECT ifnull(max(seq), 0) + 1 FROM events)), ?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        let ((name, data), (actor, actor_name)) = (describe(kind), actor.as_ref().map(|it| (&it.id, &it.name)).unzip());
        sql!(query, at, name, actor, run, job_of(kind), Json(&data), actor_name)
    });
    rows.chain(events.first().map(|event| delete_old(event.at, 2 * events.len()))).collect()
}

pub(super) fn delete_old(now: Timestamp, limit: usize) -> Statement {
    sql!(
        "DELETE FROM events WHERE seq IN (SELECT seq FROM events ORDER BY seq LIMIT ?) AND at <= ?",
        limit,
        now - RETENTION
    )
}

/// The line's `event` is the first word of the type, such as `job` or `pod`.
pub(super) fn write_line(log: &Log, Event { actor, run, kind, .. }: &Event) {
    let (name, mut fields) = describe(kind);
    if let Some(fields) = fields.as_object_mut() {
        let (actor, actor_name) = actor.as_ref().map(|it| (&it.id, &it.name)).unzip();
        let own = [
            ("type", json!(name)),
            ("actor", json!(actor)),
            ("actorName", json!(actor_name)),
            ("runId", json!(run)),
            ("jobId", json!(job_of(kind))),
        ];
        fields
            .extend(own.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)));
    }
    log.write(name.split('.').next().unwrap_or_default(), fields);
}
