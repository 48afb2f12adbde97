//! Finding runs and jobs, newest first. Each filter reads its own index, and a page is what all of them list.

use domain::ids::RunId;
use domain::lifecycle::{Job, JobState, Phase, Run};
use host::Statement;

use super::{Columns, Store, StoreError};

/// The trigram index cannot find a shorter text, so the rows are read in turn for that.
const SHORTEST_INDEXED: usize = 3;

/// All that is given must match.
#[derive(Default)]
pub struct Filter {
    pub run: Option<RunId>,
    /// Each is `KEY=VALUE`.
    pub labels: Vec<String>,
    /// An id or a name.
    pub creator: Option<String>,
    /// A part of a run's or a job's id, in any case.
    pub text: Option<String>,
}

/// The filters that only runs have.
pub struct RunFilter {
    /// A run must be in one of these, unless there are none.
    pub phases: Vec<Phase>,
    pub outcome: Option<OutcomeFilter>,
    /// A job of the run must have failed for one of these, in any case, unless there are none.
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum OutcomeFilter {
    /// A job failed or was lost.
    Failed,
    /// A job is done, and none failed or was lost.
    Done,
}

impl OutcomeFilter {
    pub const ALL: [Self; 2] = [Self::Failed, Self::Done];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Done => "done",
        }
    }
}

/// A query and its `?1`. It lists up to `?3` numbers below `?2`, highest first.
type Source = (&'static str, String);

macro_rules! source {
    ($query:literal, $value:expr) => {
        (concat!($query, " ORDER BY 1 DESC LIMIT ?3"), $value.to_string())
    };
}

impl Store {
    /// From below the run number `before`, without their jobs.
    pub fn find_runs(
        &self,
        filter: &Filter,
        RunFilter { phases, outcome, reasons }: &RunFilter,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Run>, StoreError> {
        let mut sources: Vec<Source> = Vec::new();
        sources
            .extend(filter.run.iter().map(|id| source!("SELECT number FROM runs WHERE id = ?1 AND number < ?2", id)));
        sources.extend(outcome.map(|outcome| match outcome {
            OutcomeFilter::Failed => source!("SELECT number FROM runs WHERE has_failed = 1 AND number < ?2", ""),
            OutcomeFilter::Done => source!(
                "SELECT number FROM runs WHERE has_failed = 0 AND number < ?2
                   AND EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND state = 'done')",
                ""
            ),
        }));
        sources.extend((!reasons.is_empty()).then(|| {
            source!(
                "SELECT number FROM runs WHERE has_failed = 1 AND number < ?2 AND EXISTS (SELECT 1 FROM jobs
                   WHERE run_id = runs.id AND lower(json_extract(record, '$.ending.failure.reason'))
                     IN (SELECT lower(value) FROM json_each(?1)))",
                serde_json::json!(reasons)
            )
        }));
        sources.extend(
            filter.labels.iter().map(|it| source!("SELECT run FROM run_labels WHERE label = ?1 AND run < ?2", it)),
        );
        sources.extend(filter.creator.iter().map(|creator| {
            source!(
                "SELECT number FROM runs WHERE created_by = ?1 AND number < ?2
                 UNION SELECT number FROM runs WHERE created_by_name = ?1 AND number < ?2",
                creator
            )
        }));
        sources.extend(self.text_source(
            filter,
            "SELECT DISTINCT rowid >> 32 FROM run_search WHERE run_search MATCH ?1 AND rowid < min(?2, 0x7fffffff) << 32
             ORDER BY rowid DESC LIMIT ?3",
            "SELECT number FROM runs WHERE number < ?2 AND (instr(lower(id), lower(?1))
               OR EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND instr(lower(jobs.id), lower(?1))))
             ORDER BY 1 DESC LIMIT ?3",
        )?);
        if sources.is_empty() && phases.is_empty() {
            // The plus sign stops SQLite from using the index on `id`, which would need a sort.
            sources.push(source!("SELECT number FROM runs WHERE +id IS NOT NULL AND number < ?2", ""));
        }
        let mut numbers = if phases.is_empty() { self.intersect(&sources, before, limit)? } else { Vec::new() };
        // The index has each phase's runs in order, so a page of each is read, and those are merged.
        for phase in phases {
            let of_phase = source!("SELECT number FROM runs WHERE phase = ?1 AND number < ?2", phase.as_str());
            numbers.extend(self.intersect(&[sources.as_slice(), &[of_phase]].concat(), before, limit)?);
        }
        numbers.sort_unstable();
        numbers.into_iter().rev().take(limit).filter_map(|number| self.run_numbered(number).transpose()).collect()
    }

    /// From below the job number `before`, each with its number.
    pub fn find_jobs(
        &self,
        filter: &Filter,
        state: Option<JobState>,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Job)>, StoreError> {
        let mut sources: Vec<Source> = Vec::new();
        sources.extend(
            filter.run.iter().map(|id| source!("SELECT number FROM jobs WHERE run_id = ?1 AND number < ?2", id)),
        );
        sources.extend(state.map(|state| {
            if state.has_ended() {
                source!(
                    "SELECT number FROM jobs WHERE expires_at IS NOT NULL AND state = ?1 AND number < ?2",
                    state.as_str()
                )
            } else {
                source!(
                    "SELECT number FROM jobs WHERE expires_at IS NULL AND state = ?1 AND number < ?2",
                    state.as_str()
                )
            }
        }));
        sources.extend(
            filter.labels.iter().map(|it| source!("SELECT job FROM job_labels WHERE label = ?1 AND job < ?2", it)),
        );
        sources.extend(filter.creator.iter().map(|creator| {
            source!(
                "SELECT number FROM jobs WHERE created_by = ?1 AND number < ?2
                 UNION SELECT number FROM jobs WHERE created_by_name = ?1 AND number < ?2",
                creator
            )
        }));
        sources.extend(self.text_source(
            filter,
            // FTS5 uses a bound only if it is an integer, and workerd passes every number as a float.
            "SELECT rowid FROM job_search WHERE job_search MATCH ?1 AND rowid < CAST(?2 AS INTEGER)
             ORDER BY rowid DESC LIMIT ?3",
            "SELECT number FROM jobs WHERE number < ?2 AND (instr(lower(id), lower(?1)) OR instr(lower(run_id), lower(?1)))
             ORDER BY 1 DESC LIMIT ?3",
        )?);
        if sources.is_empty() {
            sources.push(source!("SELECT number FROM jobs WHERE number < ?2", ""));
        }
        let read = |number| self.job_numbered(number).map(|job| Some((number, job?))).transpose();
        self.intersect(&sources, before, limit)?.into_iter().filter_map(read).collect()
    }

    fn text_source(
        &self,
        filter: &Filter,
        indexed: &'static str,
        scanned: &'static str,
    ) -> Result<Option<Source>, StoreError> {
        let Some(text) = &filter.text else { return Ok(None) };
        if text.chars().count() < SHORTEST_INDEXED {
            return Ok(Some((scanned, text.clone())));
        }
        self.commit(index_new_ids().into(), &[])?;
        // The quotes make FTS5 read the text as it is, and not as a query.
        Ok(Some((indexed, format!("\"{}\"", text.replace('"', "\"\"")))))
    }

    /// The highest numbers that every source lists. The work grows with the source that lists the fewest.
    fn intersect(&self, sources: &[Source], mut before: u64, limit: usize) -> Result<Vec<u64>, StoreError> {
        let mut found = Vec::new();
        while found.len() < limit {
            let read = |(query, value): &Source| self.all(&sql!(query, value, before, limit), Columns::integer::<u64>);
            let pages: Vec<_> = sources.iter().map(read).collect::<Result<_, _>>()?;
            // Down to this number, every page is complete.
            let floor = pages.iter().filter_map(|page| page.get(limit - 1).copied()).max().unwrap_or(0);
            let is_in_all = |number: &&u64| pages.iter().all(|page| page.contains(number));
            found.extend(pages.first().into_iter().flatten().filter(|it| **it >= floor).filter(is_in_all));
            // A source with nothing just below the floor lets the others skip ahead.
            let next_bound = |page: &Vec<u64>| match page.iter().find(|number| **number < floor) {
                Some(number) => number + 1,
                None if page.len() == limit => floor,
                None => 0,
            };
            before = pages.iter().map(next_bound).min().unwrap_or(0);
            if before == 0 {
                break;
            }
        }
        found.truncate(limit);
        Ok(found)
    }
}

/// Adds the ids that the trigram indexes lack. Doing that for many at once writes far fewer rows than for each alone.
pub fn index_new_ids() -> [Statement; 3] {
    [
        sql!(
            "INSERT INTO run_search (rowid, id) SELECT number << 32, id FROM runs WHERE +id IS NOT NULL
               AND number > ifnull((SELECT rowid >> 32 FROM run_search ORDER BY rowid DESC LIMIT 1), 0)"
        ),
        sql!(
            "REPLACE INTO run_search (rowid, id) SELECT (runs.number << 32) + jobs.number, jobs.id
             FROM jobs CROSS JOIN runs ON runs.id = jobs.run_id
             WHERE jobs.number > ifnull((SELECT rowid FROM job_search ORDER BY rowid DESC LIMIT 1), 0) ORDER BY 1"
        ),
        sql!(
            "INSERT INTO job_search (rowid, id, run_id) SELECT number, id, run_id FROM jobs
             WHERE number > ifnull((SELECT rowid FROM job_search ORDER BY rowid DESC LIMIT 1), 0)"
        ),
    ]
}
