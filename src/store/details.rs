//! What is kept of a run or a job only for people to read: its creator, its labels and its command.
//!
//! The lifecycles never need these, so they are columns of their own and take no memory.

use domain::event::Actor;
use domain::ids::JobId;
use domain::labels::Labels;
use host::Statement;
use host::secret::Sealed;

use super::{Columns, Json, Store, StoreError};

/// Those from before storage format 7 have no creator.
#[derive(Default)]
pub struct Details {
    pub creator: Option<Actor>,
    pub labels: Labels,
}

pub struct Command {
    /// With secrets masked.
    pub words: Vec<String>,
    /// Words are missing at its end.
    pub is_truncated: bool,
}

impl Store {
    /// Also whether any of the run's jobs failed or was lost.
    pub fn run_details(&self, run: u64) -> Result<(Details, bool), StoreError> {
        let query = sql!("SELECT created_by, created_by_name, labels, has_failed FROM runs WHERE number = ?", run);
        Ok(self.first(&query, |row| Ok((read_details(row)?, row.flag()?)))?.unwrap_or_default())
    }

    /// Also its command, if that was recorded.
    pub fn job_details(&self, job: &JobId) -> Result<(Details, Option<Sealed>), StoreError> {
        let query = sql!("SELECT created_by, created_by_name, labels, command FROM jobs WHERE id = ?", job);
        let found = self.first(&query, |row| Ok((read_details(row)?, row.nullable(Columns::blob)?.map(Sealed))))?;
        Ok(found.unwrap_or_default())
    }

    pub fn commands_under_key(&self, key_id: &[u8], limit: usize) -> Result<Vec<(JobId, Sealed)>, StoreError> {
        let query = "SELECT id, command FROM jobs WHERE command IS NOT NULL AND substr(command, 1, 4) = ? LIMIT ?";
        self.all(&sql!(query, key_id, limit), |row| Ok((row.id()?, Sealed(row.blob()?))))
    }

    pub fn count_commands_under_key(&self, key_id: &[u8]) -> Result<usize, StoreError> {
        let query = sql!("SELECT count(*) FROM jobs WHERE command IS NOT NULL AND substr(command, 1, 4) = ?", key_id);
        Ok(self.first(&query, Columns::integer)?.unwrap_or(0))
    }
}

fn read_details(row: &mut Columns) -> Result<Details, StoreError> {
    Ok(Details { creator: row.actor()?, labels: row.nullable(Columns::json)?.unwrap_or_default() })
}

pub fn save_for_job(job: &JobId, creator: &Actor, labels: &Labels, command: Option<&Sealed>) -> [Statement; 2] {
    let query = "UPDATE jobs SET created_by = ?, created_by_name = ?, labels = ?, command = ? WHERE id = ?";
    [
        sql!(query, creator.id, creator.name, Json(labels), command, job),
        sql!(
            "INSERT INTO job_labels SELECT key || '=' || value, number FROM jobs, json_each(labels) WHERE jobs.id = ?",
            job
        ),
    ]
}

pub fn save_run_creator(run: u64, creator: &Actor) -> Statement {
    sql!("UPDATE runs SET created_by = ?, created_by_name = ? WHERE number = ?", creator.id, creator.name, run)
}

/// Replaces all of them.
pub fn save_run_labels(run: u64, labels: &Labels) -> [Statement; 3] {
    [
        sql!(
            "DELETE FROM run_labels WHERE run = ?1
               AND label IN (SELECT key || '=' || value FROM runs, json_each(labels) WHERE number = ?1)",
            run
        ),
        sql!("UPDATE runs SET labels = ? WHERE number = ?", Json(labels), run),
        sql!("INSERT INTO run_labels SELECT key || '=' || value, ? FROM json_each(?)", run, Json(labels)),
    ]
}

pub fn replace_command(job: &JobId, command: Option<&Sealed>) -> Statement {
    sql!("UPDATE jobs SET command = ? WHERE id = ?", command, job)
}

pub(super) fn mark_failed(run: u64) -> Statement {
    sql!("UPDATE runs SET has_failed = 1 WHERE number = ? AND NOT has_failed", run)
}
