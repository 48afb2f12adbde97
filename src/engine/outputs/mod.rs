//! Copies jobs' output from their harnesses while they run, so that it outlives their pods.
//!
//! These fetches are not effects: a pod has one effect in flight, and a fetch must not delay the run's next job.

mod chunks;
mod fetch;
mod unsaved;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use domain::backoff::backoff;
use domain::ids::JobId;
use domain::lifecycle::{Owner, RunnerId};
use domain::time::Timestamp;
use host::outbound::{Lane, Outbound};
use host::{Log, Statement, Task};
use protocol::frames::Sizes;

pub use self::chunks::Chunks;
use self::fetch::Fetch;
pub use self::fetch::Fetched;
use self::unsaved::{FINISHED, Source, Unsaved};
use super::connections::Connections;
use super::live_runs::LiveRuns;
use super::{Input, Inputs};
use crate::backend::BackendContext;
use crate::backend::output::OutputError;
use crate::store::outputs::Chunk;
use crate::store::{Store, StoreError, outputs};

/// Of the three connections that reads may use, this leaves one for polls.
const MAX_FETCHES: usize = 2;
/// A job's runner, and the number of its output.
pub type OutputId = (RunnerId, u64);

pub struct Outputs {
    pub chunks: Chunks,
    outbound: Outbound,
    store: Store,
    log: Log,
    inputs: Inputs,
    bucket_prefix: Rc<str>,
    unsaved: BTreeMap<OutputId, Unsaved>,
    due: BTreeSet<(Timestamp, OutputId)>,
    fetches: usize,
    last_number: u64,
}

impl Outputs {
    pub fn load(
        context: &BackendContext,
        store: Store,
        log: Log,
        inputs: Inputs,
        live: &LiveRuns,
    ) -> Result<Self, StoreError> {
        let (outbound, budget) = (context.outbound.clone(), context.settings.saved_output_bytes);
        let bucket_prefix = Rc::<str>::from(format!("{}/{}", context.workspace, context.owner_label));
        let mut chunks =
            Chunks::new(outbound.clone(), store.clone(), log.clone(), inputs.clone(), bucket_prefix.clone(), budget);
        chunks.look_for_deleted_jobs()?;
        let (incomplete, last_number) = (store.incomplete_outputs()?, store.last_output_number()?);
        let (unsaved, due) = (BTreeMap::new(), BTreeSet::new());
        let mut all =
            Self { chunks, outbound, store, log, inputs, bucket_prefix, unsaved, due, fetches: 0, last_number };
        for (output, job, runner) in incomplete {
            let source = Source::of(&job, live.runner(runner));
            all.unsaved.insert((runner, output.number), Unsaved::new(job, output.position));
            all.edit((runner, output.number), |unsaved| {
                unsaved.source = source;
                unsaved.note_written(output.final_size.unwrap_or_default(), output.final_size.is_some());
            });
        }
        Ok(all)
    }

    /// What the keys of this workspace's objects in the bucket start with.
    pub fn bucket_prefix(&self) -> Rc<str> {
        self.bucket_prefix.clone()
    }

    pub fn has_unsaved(&self, runner: RunnerId) -> bool {
        self.of(runner).next().is_some()
    }

    /// Takes in a size from a harness's answer, and returns the writes for the same commit.
    pub fn note_size(&mut self, runner: RunnerId, job: &JobId, size: Sizes, is_final: bool) -> Vec<Statement> {
        let known = self.of(runner).find(|(_, unsaved)| unsaved.job == *job).map(|(id, _)| *id);
        let id = known.unwrap_or((runner, self.last_number + 1));
        self.last_number = self.last_number.max(id.1);
        self.unsaved.entry(id).or_insert_with(|| Unsaved::new(job.clone(), Sizes::default()));
        self.edit(id, |unsaved| unsaved.note_written(size, is_final));
        // If the rest is never fetched, its size must still be known after a restart.
        let has_rest = is_final && self.unsaved.get(&id).is_some_and(Unsaved::is_behind);
        let insert = known.is_none().then(|| outputs::insert(id.1, job, runner));
        insert.into_iter().chain(has_rest.then(|| outputs::set_final_size(id.1, size))).collect()
    }

    /// Saves all of an ended job's output, which came with its end. Where this does not, it is fetched as usual.
    pub fn save_whole(&mut self, runner: RunnerId, job: &JobId, size: Sizes, frames: &[u8]) -> Result<(), StoreError> {
        let is_new = |it: &Unsaved| it.written == size && it.position.total() == 0 && it.is_behind();
        let found = self.of(runner).find(|(_, unsaved)| unsaved.job == *job && is_new(unsaved));
        let Some((&id, _)) = found.filter(|_| self.outbound.host.bucket().is_none()) else {
            return Ok(());
        };
        let stored_bytes = Some(frames.len() as u64);
        self.chunks.append(&Chunk { output: id.1, start: Sizes::default(), size, stored_bytes }, Some(frames))?;
        self.edit(id, |unsaved| (unsaved.position, unsaved.fetch) = (size, None));
        Ok(())
    }

    /// Call this after each commit of an owner. The end of a job or its pod cuts a pause short.
    pub fn note_change(&mut self, owner: &Owner) {
        let [first, last] = [0, u32::MAX].map(|runner| (RunnerId { owner: owner.number(), runner }, 0));
        let changed = self.unsaved.range(first..last).filter_map(|(id, unsaved)| {
            let source = Source::of(&unsaved.job, owner.run().and_then(|run| run.runner(id.0.runner)));
            (source != unsaved.source).then_some((*id, source))
        });
        for (id, source) in changed.collect::<Vec<_>>() {
            self.edit(id, |unsaved| {
                (unsaved.source, unsaved.paused_until) = (source, Timestamp::default());
                (unsaved.pauses, unsaved.writes_since_pause) = (0, 0);
            });
        }
    }

    /// For deleting the workspace, after its jobs' rows are deleted.
    pub fn forget_all(&mut self) -> Result<(), StoreError> {
        (self.unsaved, self.due, self.fetches) = (BTreeMap::new(), BTreeSet::new(), 0);
        self.chunks.look_for_deleted_jobs()
    }

    /// Marks one output as complete, if any has nothing more to save, and returns its runner.
    pub fn complete_next(&mut self) -> Result<Option<RunnerId>, StoreError> {
        let Some(&(FINISHED, id)) = self.due.first() else { return Ok(None) };
        let Some(unsaved) = self.unsaved.remove(&id) else { return Ok(None) };
        self.due.pop_first();
        self.fetches -= usize::from(unsaved.fetch.is_some());
        let size = unsaved.position.plus(unsaved.written.minus(unsaved.position));
        self.store.commit(vec![outputs::complete(id.1, size)], &[])?;
        Ok(Some(id.0))
    }

    /// Starts the fetches that are due, and returns when the next will be.
    pub fn start_fetches(&mut self, live: &LiveRuns, connections: &Connections, now: Timestamp) -> Option<Timestamp> {
        while self.fetches < MAX_FETCHES {
            let &(at, id) = self.due.first()?;
            if now < at {
                return Some(at);
            }
            let task = self.start_fetch(id, live, connections);
            let is_started = task.is_some();
            self.edit(id, |unsaved| match task {
                Some(task) => unsaved.fetch = Some((unsaved.source == Source::EndedJob, task)),
                None => unsaved.source = Source::Gone,
            });
            if !is_started {
                return Some(now);
            }
        }
        None
    }

    fn start_fetch(&self, id: OutputId, live: &LiveRuns, connections: &Connections) -> Option<Task> {
        let (unsaved, runner) = (self.unsaved.get(&id).filter(|it| !it.is_finished())?, live.runner(id.0)?);
        let (inputs, from) = (self.inputs.clone(), unsaved.position);
        let fetch = Fetch {
            outbound: self.outbound.clone(),
            log: self.log.clone(),
            connection: connections.get(runner.spec.connection)?.clone(),
            bucket_prefix: self.bucket_prefix(),
            output: id.1,
            pod_name: runner.placement.name().to_owned(),
            job: unsaved.job.clone(),
            from,
            lane: if unsaved.failures == 0 { Lane::Read } else { Lane::Suspect },
        };
        Some(self.outbound.host.spawn_owned(async move {
            inputs.send(Input::OutputFetched { id, from, result: Box::pin(fetch.run()).await });
        }))
    }

    /// `from` tells a result from before a reload of the engine.
    pub fn on_fetched(
        &mut self,
        id: OutputId,
        from: Sizes,
        result: Result<Fetched, OutputError>,
    ) -> Result<(), StoreError> {
        let unsaved = self.unsaved.get(&id).filter(|unsaved| unsaved.position == from);
        let Some(&(had_ended, _)) = unsaved.and_then(|unsaved| unsaved.fetch.as_ref()) else { return Ok(()) };
        if let Some(fetched) = result.as_ref().ok().filter(|fetched| fetched.chunk.size.total() > 0) {
            self.chunks.append(&fetched.chunk, fetched.frames.as_deref())?;
        }
        let (now, [jitter]) = (self.outbound.host.now(), self.outbound.host.random());
        self.edit(id, |unsaved| {
            unsaved.fetch = None;
            match result {
                Ok(fetched) => {
                    (unsaved.position, unsaved.failures) = (fetched.chunk.end(), 0);
                    unsaved.note_written(fetched.written, had_ended);
                    // If the job ended during the fetch, the rest of its output is wanted at once.
                    if had_ended || unsaved.source == Source::RunningJob {
                        unsaved.pause_after(&fetched, now);
                    }
                }
                Err(OutputError::Gone) if had_ended => unsaved.source = Source::Gone,
                Err(OutputError::Gone | OutputError::Failed) => {
                    unsaved.failures = unsaved.failures.saturating_add(1);
                    unsaved.paused_until = now + backoff(unsaved.failures, jitter, None);
                }
            }
        });
        Ok(())
    }

    fn of(&self, runner: RunnerId) -> impl Iterator<Item = (&OutputId, &Unsaved)> {
        self.unsaved.range((runner, 0)..=(runner, u64::MAX))
    }

    /// Keeps `due` and `fetches` in step with the change.
    fn edit(&mut self, id: OutputId, change: impl FnOnce(&mut Unsaved)) {
        let Some(unsaved) = self.unsaved.get_mut(&id) else { return };
        unsaved.due_at.map(|at| self.due.remove(&(at, id)));
        self.fetches -= usize::from(unsaved.fetch.is_some());
        change(unsaved);
        self.fetches += usize::from(unsaved.fetch.is_some());
        unsaved.due_at = unsaved.wake_at();
        self.due.extend(unsaved.due_at.map(|at| (at, id)));
    }
}
