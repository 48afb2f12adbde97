//! Deleting runs and jobs whose retention is over.
//!
//! A job is kept for as long as its run is live, even past its retention. Until the pod is gone, the harness still
//! knows the job's id, and would take a new job of that id for the old one. A job never outlasts its run's row.

use domain::lifecycle::{Job, Run};
use domain::time::Timestamp;
use host::Statement;

use super::{Columns, Store, StoreError};

/// Rows per table and commit, so that a backlog never blocks the object for long.
const BATCH: usize = 200;
/// The `expires_at` of a job whose retention is over while its run is live.
const WHEN_RUN_ENDS: Timestamp = Timestamp(1 << 52);

impl Store {
    pub fn next_expiry(&self) -> Result<Option<Timestamp>, StoreError> {
        let query = sql!("SELECT (SELECT min(expires_at) FROM runs), (SELECT min(expires_at) FROM jobs)");
        let row = self.first(&query, |row| Ok([row.nullable(Columns::time)?, row.nullable(Columns::time)?]))?;
        Ok(row.into_iter().flatten().flatten().chain(self.next_event_expiry()?).min())
    }
}

pub(super) fn job_expiry(job: &Job) -> Option<Timestamp> {
    Some(job.ended_at? + job.retention)
}

pub(super) fn run_expiry(run: &Run) -> Option<Timestamp> {
    Some(run.ended_at? + run.runners.last()?.spec.timeouts.retention)
}

/// `None` unless the run has ended.
pub(super) fn expire_jobs_with(run: &Run) -> Option<Statement> {
    let (ended_at, expiry) = (run.ended_at?, run_expiry(run)?);
    let query =
        "UPDATE jobs SET expires_at = CASE expires_at WHEN ? THEN ? ELSE ? END WHERE run_id = ? AND +expires_at > ?";
    Some(sql!(query, WHEN_RUN_ENDS, ended_at, expiry, run.id, expiry))
}

pub fn purge(now: Timestamp) -> Vec<Statement> {
    // Each statement starts with the same batch of expired rows.
    macro_rules! on_expired {
        ($statement:literal $(, $param:expr)?) => {
            sql!(
                concat!(
                    "WITH expired_jobs AS (
                       SELECT id, number, labels,
                         EXISTS (SELECT 1 FROM runs WHERE runs.id = run_id AND +runs.expires_at IS NULL) AS is_kept
                       FROM jobs WHERE expires_at <= ?1 ORDER BY expires_at, number LIMIT ?2
                     ), expired_runs AS (
                       SELECT number FROM runs WHERE expires_at <= ?1 ORDER BY expires_at, number LIMIT ?2
                     ) ",
                    $statement
                ),
                now,
                BATCH
                $(, $param)?
            )
        };
    }
    vec![
        on_expired!("DELETE FROM job_views WHERE job_id IN (SELECT id FROM expired_jobs WHERE NOT is_kept)"),
        on_expired!("DELETE FROM job_entries WHERE job_id IN (SELECT id FROM expired_jobs WHERE NOT is_kept)"),
        on_expired!("UPDATE outputs SET job_id = NULL WHERE job_id IN (SELECT id FROM expired_jobs WHERE NOT is_kept)"),
        on_expired!(
            "DELETE FROM job_labels WHERE (label, job) IN (
               SELECT key || '=' || value, number FROM expired_jobs, json_each(labels) WHERE NOT is_kept)"
        ),
        on_expired!("DELETE FROM job_search WHERE rowid IN (SELECT number FROM expired_jobs WHERE NOT is_kept)"),
        on_expired!("DELETE FROM jobs WHERE id IN (SELECT id FROM expired_jobs WHERE NOT is_kept)"),
        on_expired!(
            "UPDATE jobs SET expires_at = ?3 WHERE id IN (SELECT id FROM expired_jobs WHERE is_kept)",
            WHEN_RUN_ENDS
        ),
        on_expired!("DELETE FROM pod_logs WHERE run IN expired_runs"),
        on_expired!("DELETE FROM run_variables WHERE run_id IN (SELECT id FROM runs WHERE number IN expired_runs)"),
        on_expired!(
            "DELETE FROM run_labels WHERE (label, run) IN (
               SELECT key || '=' || value, number FROM runs, json_each(labels) WHERE number IN expired_runs)"
        ),
        on_expired!(
            "DELETE FROM run_search WHERE rowid IN (
               SELECT run_search.rowid FROM expired_runs CROSS JOIN run_search
               WHERE run_search.rowid >= number << 32 AND run_search.rowid < (number + 1) << 32)"
        ),
        on_expired!("DELETE FROM runs WHERE number IN expired_runs"),
        super::stats::delete_old_counts(now),
        super::counters::delete_unused_shares(now),
        super::abandoned::delete_old(now),
        super::events::delete_old(now, BATCH),
    ]
}
