//! Start times and counts of ended jobs. They have their own tables, so that `/stats` never scans runs or jobs.

use std::time::Duration;

use domain::event::EventKind;
use domain::time::Timestamp;
use host::Statement;

use super::values::millis;
use super::{Store, StoreError};

const STARTS_KEPT: u64 = 200;
const HOURS_KEPT: i64 = 24;

pub struct Start {
    pub at: Timestamp,
    /// From getting a slot until the harness answered.
    pub duration_ms: u64,
    pub warm: bool,
}

pub struct OutcomeCount {
    pub state: String,
    /// Empty where there is none.
    pub reason: String,
    pub count: u64,
}

impl Store {
    /// Oldest first.
    pub fn starts(&self) -> Result<Vec<Start>, StoreError> {
        self.all(&sql!("SELECT at, took_ms, was_warm FROM starts ORDER BY at"), |row| {
            Ok(Start { at: row.time()?, duration_ms: row.integer()?, warm: row.flag()? })
        })
    }

    pub fn recent_outcomes(&self, now: Timestamp) -> Result<Vec<OutcomeCount>, StoreError> {
        let query =
            sql!("SELECT state, reason, sum(count) FROM endings WHERE hour >= ? GROUP BY 1, 2", hour(now) - HOURS_KEPT);
        self.all(&query, |row| Ok(OutcomeCount { state: row.text()?, reason: row.text()?, count: row.integer()? }))
    }
}

pub(super) fn record_start(now: Timestamp, took: Duration, was_warm: bool) -> [Statement; 2] {
    [
        sql!("INSERT INTO starts VALUES (NULL, ?, ?, ?)", now, millis(took), was_warm),
        sql!("DELETE FROM starts WHERE slot <= (SELECT max(slot) FROM starts) - ?", STARTS_KEPT),
    ]
}

/// `None` for an event that no statistic counts.
pub(super) fn count(now: Timestamp, event: &EventKind) -> Option<Statement> {
    let EventKind::JobEnded { state, reason, .. } = event else { return None };
    let query = "INSERT INTO endings VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
    Some(sql!(query, hour(now), state.as_str(), reason.as_deref().unwrap_or_default()))
}

pub(super) fn delete_old_counts(now: Timestamp) -> Statement {
    sql!("DELETE FROM endings WHERE hour < ?", hour(now) - HOURS_KEPT)
}

fn hour(time: Timestamp) -> i64 {
    time.0 / 3_600_000
}
