//! What the metrics count. A count rises in the commit of the change that it counts, so it survives a restart.

use std::time::Duration;

use domain::event::EventKind;
use domain::lifecycle::Run;
use domain::time::Timestamp;
use host::Statement;

use super::values::millis;
use super::{Json, Store, StoreError};

/// By state and reason.
pub const JOBS_ENDED: &str = "jobs_ended";
pub const JOB_DURATION: &str = "job_duration";
/// By `cold` or `warm`.
pub const START_DURATION: &str = "start_duration";
/// By the id and the name of a share's holder.
pub const SLOT_TIME: &str = "slot_time";

/// The histograms' upper bounds, in milliseconds. They are a stored format.
pub const START_BUCKETS: [u64; 12] =
    [100, 250, 500, 1000, 2500, 5000, 10_000, 20_000, 30_000, 60_000, 120_000, 300_000];
pub const JOB_BUCKETS: [u64; 12] =
    [100, 1000, 5000, 15_000, 30_000, 60_000, 180_000, 600_000, 1_800_000, 3_600_000, 7_200_000, 21_600_000];

/// Tokens come and go, and each is a series of its own.
const SHARE_RETENTION: Duration = Duration::from_hours(31 * 24);
const MAX_ROWS_READ: usize = 2000;

pub struct Counter {
    pub name: String,
    pub labels: Vec<String>,
    /// The upper bound of a histogram's bucket. 0 above the last one, and outside histograms.
    pub bucket: u64,
    pub count: u64,
    pub total: Duration,
}

impl Store {
    /// If there are very many shares, those that were not used lately are left out.
    pub fn counters(&self) -> Result<Vec<Counter>, StoreError> {
        let query =
            "SELECT name, labels, bucket, count, total_ms FROM counters ORDER BY name = ?, updated_at DESC LIMIT ?";
        self.all(&sql!(query, SLOT_TIME, MAX_ROWS_READ), |row| {
            let (name, labels, bucket, count) = (row.text()?, row.json()?, row.integer()?, row.integer()?);
            Ok(Counter { name, labels, bucket, count, total: Duration::from_millis(row.integer()?) })
        })
    }
}

pub(super) fn count_event(now: Timestamp, event: &EventKind) -> Vec<Statement> {
    let EventKind::JobEnded { state, reason, duration, .. } = event else { return Vec::new() };
    let ended = add(JOBS_ENDED, &[state.as_str(), reason.as_deref().unwrap_or_default()], &[], Duration::ZERO, now);
    [ended].into_iter().chain(duration.map(|time| add(JOB_DURATION, &[], &JOB_BUCKETS, time, now))).collect()
}

pub(super) fn count_start(now: Timestamp, took: Duration, was_warm: bool) -> Statement {
    add(START_DURATION, &[if was_warm { "warm" } else { "cold" }], &START_BUCKETS, took, now)
}

pub(super) fn count_freed_slots(before: &Run, after: &Run, now: Timestamp) -> Vec<Statement> {
    let freed =
        before.runners.iter().filter(|old| after.runner(old.number).is_none_or(|it| !it.placement.holds_slot()));
    let counted = freed.filter_map(|runner| {
        let (holder, since) = (&runner.share.as_ref()?.holder, runner.placement.holds_slot_since()?);
        Some(add(SLOT_TIME, &[&holder.id, &holder.name], &[], now.since(since), now))
    });
    counted.collect()
}

pub(super) fn delete_unused_shares(now: Timestamp) -> Statement {
    sql!("DELETE FROM counters WHERE name = ? AND updated_at < ?", SLOT_TIME, now - SHARE_RETENTION)
}

fn add(name: &str, labels: &[&str], buckets: &[u64], time: Duration, now: Timestamp) -> Statement {
    let query = "INSERT INTO counters VALUES (?1, ?2, ?3, 1, ?4, ?5)
        ON CONFLICT DO UPDATE SET count = count + 1, total_ms = total_ms + ?4, updated_at = ?5";
    let bucket = buckets.iter().find(|bound| millis(time) <= **bound).unwrap_or(&0);
    sql!(query, name, Json(&labels), bucket, millis(time), now)
}
