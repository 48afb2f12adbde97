//! The table `runs`, which holds runs, warm pods and clean-ups, and the saved tails of pods' logs.

use std::collections::BTreeMap;

use domain::ids::RunId;
use domain::lifecycle::{Job, Owner, Run};
use host::Statement;

use super::records::v4;
use super::retention::run_expiry;
use super::{Columns, Json, Store, StoreError};

impl Store {
    /// Up to `limit` live owners with their unfinished jobs, from the number `from` upwards.
    pub fn live_owners(&self, from: u64, limit: usize) -> Result<Vec<Owner>, StoreError> {
        let query = "SELECT record FROM runs WHERE expires_at IS NULL AND number >= ? ORDER BY number LIMIT ?";
        let mut owners = self.all(&sql!(query, from, limit), read_owner)?;
        let Some(last) = owners.last().map(Owner::number) else { return Ok(owners) };
        let mut jobs = BTreeMap::<_, Vec<Job>>::new();
        for job in self.unfinished_jobs(from, last)? {
            jobs.entry((job.run.clone(), job.runner)).or_default().push(job);
        }
        for owner in &mut owners {
            let Owner::Run(run) = owner else { continue };
            for runner in &mut run.runners {
                runner.jobs = jobs.remove(&(run.id.clone(), runner.number)).unwrap_or_default();
                runner.jobs.shrink_to_fit();
            }
        }
        Ok(owners)
    }

    /// With its unfinished jobs.
    pub fn live_owner(&self, number: u64) -> Result<Option<Owner>, StoreError> {
        Ok(self.live_owners(number, 1)?.pop().filter(|owner| owner.number() == number))
    }

    /// Live or ended, without its jobs.
    pub fn run(&self, id: &RunId) -> Result<Option<Run>, StoreError> {
        self.first(&sql!("SELECT record FROM runs WHERE id = ?", id), read_run)
    }

    /// Live or ended, without its jobs.
    pub(super) fn run_numbered(&self, number: u64) -> Result<Option<Run>, StoreError> {
        self.first(&sql!("SELECT record FROM runs WHERE number = ?", number), read_run)
    }

    pub fn last_owner_number(&self) -> Result<u64, StoreError> {
        Ok(self.first(&sql!("SELECT coalesce(max(number), 0) FROM runs"), Columns::integer)?.unwrap_or(0))
    }

    pub fn saved_log(&self, run: u64, runner: u32) -> Result<Option<String>, StoreError> {
        self.first(&sql!("SELECT text FROM pod_logs WHERE run = ? AND pod = ?", run, runner), Columns::text)
    }
}

fn read_owner(row: &mut Columns) -> Result<Owner, StoreError> {
    row.json::<v4::Run>()?.into_owner().ok_or_else(|| StoreError::Unreadable("a row of runs is empty".to_owned()))
}

fn read_run(row: &mut Columns) -> Result<Run, StoreError> {
    let Owner::Run(run) = read_owner(row)? else { return Err(StoreError::Unreadable("a run has no id".to_owned())) };
    Ok(run)
}

/// Sets an indexed column only if it changes, as each index entry is billed as a written row.
pub fn save(before: Option<&Owner>, owner: &Owner) -> Statement {
    let phase = |owner: &Owner| owner.run().map(|run| run.phase().as_str());
    let expiry = |owner: &Owner| owner.run().and_then(run_expiry);
    let (number, id, record) = (owner.number(), owner.run().map(|run| &run.id), v4::Run::from(owner));
    match before {
        // Only runs are kept after their end.
        _ if id.is_none() && !owner.is_live() => delete(number),
        None => {
            let query = "INSERT INTO runs (number, id, phase, expires_at, record) VALUES (?, ?, ?, ?, ?)";
            sql!(query, number, id, phase(owner), expiry(owner), Json(&record))
        }
        Some(before) if expiry(before) != expiry(owner) => {
            let query = "UPDATE runs SET phase = ?, expires_at = ?, record = ? WHERE number = ?";
            sql!(query, phase(owner), expiry(owner), Json(&record), number)
        }
        Some(before) if phase(before) != phase(owner) => {
            sql!("UPDATE runs SET phase = ?, record = ? WHERE number = ?", phase(owner), Json(&record), number)
        }
        Some(_) => sql!("UPDATE runs SET record = ? WHERE number = ?", Json(&record), number),
    }
}

pub fn delete(number: u64) -> Statement {
    sql!("DELETE FROM runs WHERE number = ?", number)
}

pub(super) fn save_log(run: u64, runner: u32, text: &str) -> Statement {
    sql!("REPLACE INTO pod_logs VALUES (?, ?, ?)", run, runner, text)
}

pub(super) fn delete_log(run: u64, runner: u32) -> Statement {
    sql!("DELETE FROM pod_logs WHERE run = ? AND pod = ?", run, runner)
}
