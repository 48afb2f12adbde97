//! Jobs, their sealed specs, and what their harnesses reported.

use domain::exec_spec::Notice;
use domain::ids::JobId;
use domain::lifecycle::{EntryList, Job, JobState, Run};
use host::Statement;
use host::secret::Sealed;

use super::records::v1;
use super::retention::job_expiry;
use super::{Columns, Json, Store, StoreError};

/// An SQL row holds at most 2 MB, and a view can be larger.
const VIEW_PART_BYTES: usize = 1 << 20;

/// One span, follow-up or call metric.
#[derive(Clone, Debug)]
pub struct Entry {
    pub version: u64,
    pub list: EntryList,
    /// JSON.
    pub text: String,
}

impl Store {
    /// Those of the live runs numbered `first` to `last`, in the order of their dispatch.
    pub(super) fn unfinished_jobs(&self, first: u64, last: u64) -> Result<Vec<Job>, StoreError> {
        // CROSS JOIN and the plus sign make SQLite start from the few runs, not from all unfinished jobs.
        let query = "SELECT jobs.record FROM runs CROSS JOIN jobs ON jobs.run_id = runs.id
            WHERE runs.expires_at IS NULL AND runs.number BETWEEN ? AND ? AND +jobs.expires_at IS NULL
            ORDER BY +jobs.number";
        self.all(&sql!(query, first, last), Columns::record::<v1::Job, _>)
    }

    pub fn job(&self, id: &JobId) -> Result<Option<Job>, StoreError> {
        self.first(&sql!("SELECT record FROM jobs WHERE id = ?", id), Columns::record::<v1::Job, _>)
    }

    pub(super) fn job_numbered(&self, number: u64) -> Result<Option<Job>, StoreError> {
        self.first(&sql!("SELECT record FROM jobs WHERE number = ?", number), Columns::record::<v1::Job, _>)
    }

    /// The run's latest jobs, newest first.
    pub fn jobs_of(&self, run: &Run, limit: usize) -> Result<Vec<Job>, StoreError> {
        let query = sql!("SELECT record FROM jobs WHERE run_id = ? ORDER BY number DESC LIMIT ?", run.id, limit);
        let mut jobs: Vec<Job> = self.all(&query, Columns::record::<v1::Job, _>)?;
        // Jobs are purged in batches, so some of an earlier run of this id may still be here.
        jobs.retain(|job| job.ended_at.is_none_or(|ended_at| ended_at >= run.created_at));
        Ok(jobs)
    }

    pub fn spec(&self, job: &JobId) -> Result<Option<Sealed>, StoreError> {
        self.first(&sql!("SELECT spec FROM jobs WHERE id = ? AND spec IS NOT NULL", job), |row| row.blob().map(Sealed))
    }

    pub fn specs_under_other_keys(&self, key_id: &[u8]) -> Result<Vec<JobId>, StoreError> {
        let query =
            sql!("SELECT id FROM jobs WHERE expires_at IS NULL AND substr(spec, 1, ?) != ?", key_id.len(), key_id);
        self.all(&query, Columns::id)
    }

    /// A JSON object, or nothing before the first report.
    pub fn view(&self, job: &JobId) -> Result<String, StoreError> {
        Ok(self.all(&sql!("SELECT text FROM job_views WHERE job_id = ? ORDER BY part", job), Columns::text)?.concat())
    }

    pub fn notices(&self, job: &JobId) -> Result<Vec<Notice>, StoreError> {
        let query = sql!("SELECT notices FROM jobs WHERE id = ? AND notices IS NOT NULL", job);
        let stored = self.first(&query, Columns::json::<Vec<(String, String)>>)?.unwrap_or_default();
        Ok(stored.into_iter().map(|(code, message)| Notice { code, message }).collect())
    }

    pub fn drained_version(&self, job: &JobId) -> Result<u64, StoreError> {
        Ok(self.first(&sql!("SELECT drained FROM jobs WHERE id = ?", job), Columns::integer)?.unwrap_or(0))
    }

    pub fn entries(&self, job: &JobId, after: u64) -> Result<Vec<Entry>, StoreError> {
        let query = sql!(
            "SELECT version, list, text FROM job_entries WHERE job_id = ? AND version > ? ORDER BY version",
            job,
            after
        );
        self.all(&query, |row| {
            let (version, key) = (row.integer()?, row.text()?);
            let list = EntryList::ALL.into_iter().find(|list| list.key() == key);
            Ok(Entry { version, list: list.ok_or(StoreError::Unreadable(key))?, text: row.text()? })
        })
    }
}

pub(super) fn insert(job: &Job, spec: Option<&Sealed>) -> Statement {
    let query = "INSERT INTO jobs (id, run_id, state, expires_at, record, spec) VALUES (?, ?, ?, ?, ?, ?)";
    let (record, spec) = (v1::Job::from(job), spec.filter(|_| job.outcome.is_none()));
    sql!(query, job.id, job.run, job.state.as_str(), job_expiry(job), Json(&record), spec)
}

/// The spec is erased as soon as the job is accepted or has ended.
pub(super) fn update(job: &Job) -> Statement {
    let (record, state) = (v1::Job::from(job), job.state.as_str());
    match job_expiry(job) {
        Some(expiry) => {
            let query = "UPDATE jobs SET record = ?, state = ?, spec = NULL, expires_at = ? WHERE id = ?";
            sql!(query, Json(&record), state, expiry, job.id)
        }
        None if job.state == JobState::Running => {
            sql!("UPDATE jobs SET record = ?, state = ?, spec = NULL WHERE id = ?", Json(&record), state, job.id)
        }
        None => sql!("UPDATE jobs SET record = ?, state = ? WHERE id = ?", Json(&record), state, job.id),
    }
}

pub fn add_notice(job: &JobId, Notice { code, message }: &Notice) -> Statement {
    let query = "UPDATE jobs SET notices = json_insert(coalesce(notices, '[]'), '$[#]', json(?)) WHERE id = ?";
    sql!(query, Json(&(code, message)), job)
}

pub fn reseal_spec(job: &JobId, spec: &Sealed) -> Statement {
    sql!("UPDATE jobs SET spec = ? WHERE id = ?", spec, job)
}

pub(super) fn save_view(job: &JobId, mut text: &str) -> Vec<Statement> {
    let mut statements = Vec::new();
    while !text.is_empty() {
        let (part, rest) = text.split_at(text.floor_char_boundary(VIEW_PART_BYTES));
        statements.push(sql!("REPLACE INTO job_views VALUES (?, ?, ?)", job, statements.len(), part));
        text = rest;
    }
    statements.push(sql!("DELETE FROM job_views WHERE job_id = ? AND part >= ?", job, statements.len()));
    statements
}

pub(super) fn insert_entry(job: &JobId, version: u64, list: EntryList, text: &str) -> Statement {
    sql!("INSERT INTO job_entries VALUES (?, ?, ?, ?)", job, version, list.key(), text)
}

pub fn mark_drained(job: &JobId, version: u64) -> Statement {
    sql!("UPDATE jobs SET drained = max(drained, ?) WHERE id = ?", version, job)
}
