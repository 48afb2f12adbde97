//! A run is a folder with its jobs and terminals. A pod has one; a shared harness has one more for each name it is given.

mod commands;
mod metrics;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, future};

use futures_util::future::join_all;
use tokio::sync::{SetOnce, broadcast, watch};
use tokio::task;
use tokio::time::timeout;

pub use self::commands::{Command, Commands, Description, Known, Owner};
pub use self::metrics::{Metrics, Sample};
use crate::error::{Context, Error, Reason, Result};
use crate::files::{self, Files};
use crate::job::Job;
use crate::job::spec::Spec;
use crate::lock;
use crate::output::{Secrets, Store};
use crate::process::{Processes, Tag};
use crate::recent_ids::RecentIds;
use crate::terminal::Terminals;

/// In the working directory. It holds the named runs' folders.
const RUNS_FOLDER: &str = "edgepool-runs";
/// A channel that falls further behind is closed.
const MAX_UNREPORTED_ENDS: usize = 256;
/// How long a shutdown waits for streams to send their last bytes.
const LAST_BYTES_TIME: Duration = Duration::from_secs(1);

/// Safe to use as a folder's name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RunName(String);

impl RunName {
    pub fn parse(name: &str) -> Option<Self> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        ((1..=63).contains(&name.len()) && name.bytes().all(is_allowed)).then(|| Self(name.to_owned()))
    }
}

/// What all runs have in common.
pub struct Shared {
    pub processes: Arc<Processes>,
    pub store: Arc<Store>,
    shutting_down: AtomicBool,
}

impl Shared {
    pub fn is_shutting_down(&self) -> bool {
        self.shutting_down.load(Ordering::Relaxed)
    }
}

pub struct Run {
    pub shared: Arc<Shared>,
    pub folder: PathBuf,
    pub files: Files,
    pub tag: Tag,
    pub secrets: Secrets,
    pub terminals: Terminals,
    pub commands: Commands,
    pub metrics: Metrics,
    /// True once the run is being removed or the harness shuts down, and before any process is signalled for that.
    pub closing: watch::Sender<bool>,
    /// The id of each job as it ends.
    pub ended_jobs: broadcast::Sender<String>,
    jobs: Mutex<HashMap<String, Arc<Job>>>,
    removed: SetOnce<()>,
}

impl Run {
    fn new(shared: &Arc<Shared>, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::clone(shared),
            files: Files::new(folder.clone()),
            folder,
            tag: Tag::default().child(),
            secrets: Secrets::default(),
            terminals: Terminals::default(),
            commands: Commands::default(),
            metrics: Metrics::default(),
            closing: watch::Sender::new(false),
            ended_jobs: broadcast::Sender::new(MAX_UNREPORTED_ENDS),
            jobs: Mutex::default(),
            removed: SetOnce::new(),
        })
    }
}

/// The job was stopped, or its run removed, before the job arrived.
pub struct AlreadyStopped;

pub struct Runs {
    shared: Arc<Shared>,
    workdir: PathBuf,
    by_name: Mutex<HashMap<Option<RunName>, Arc<Run>>>,
    /// By run and job. A post can hang in the pod proxy and arrive after its stop.
    stopped_ids: Mutex<RecentIds>,
}

impl Runs {
    pub fn new(workdir: PathBuf, processes: Arc<Processes>, store: Arc<Store>) -> Arc<Self> {
        let shared = Arc::new(Shared { processes, store, shutting_down: AtomicBool::new(false) });
        let by_name = Mutex::new(HashMap::from([(None, Run::new(&shared, workdir.clone()))]));
        Arc::new(Self { shared, workdir, by_name, stopped_ids: Mutex::default() })
    }

    /// The run, which is made if it is new. During a shutdown this never returns, so that nothing more is started.
    pub async fn open(&self, name: Option<&RunName>) -> Result<Arc<Run>> {
        loop {
            if self.shared.is_shutting_down() {
                return future::pending().await;
            }
            let run = self.find_or_make(name)?;
            if !*run.closing.borrow() {
                return Ok(run);
            }
            run.removed.wait().await;
        }
    }

    pub fn find(&self, name: Option<&RunName>) -> Option<Arc<Run>> {
        lock(&self.by_name).get(&name.cloned()).cloned()
    }

    fn find_or_make(&self, name: Option<&RunName>) -> Result<Arc<Run>> {
        if let Some(run) = self.find(name) {
            return Ok(run);
        }
        let folder = self.folder_of(name);
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        Ok(Arc::clone(lock(&self.by_name).entry(name.cloned()).or_insert_with(|| Run::new(&self.shared, folder))))
    }

    fn folder_of(&self, name: Option<&RunName>) -> PathBuf {
        name.map_or_else(|| self.workdir.clone(), |name| self.workdir.join(RUNS_FOLDER).join(&name.0))
    }

    pub fn job(&self, name: Option<&RunName>, id: &str) -> Result<Arc<Job>> {
        let job = self.find(name).and_then(|run| lock(&run.jobs).get(id).cloned());
        job.ok_or_else(|| Reason::UnknownJob.error("job not found"))
    }

    /// Starts the job unless its id is known.
    pub async fn start_job(
        &self,
        name: Option<&RunName>,
        id: &str,
        spec: &Spec,
    ) -> Result<Result<Arc<Job>, AlreadyStopped>> {
        let is_stopped = || lock(&self.stopped_ids).contains((name, id));
        // Checked twice: first so that a late post makes no folder, then because a stop may come while this waits.
        if is_stopped() {
            return Ok(Err(AlreadyStopped));
        }
        let run = self.open(name).await?;
        if is_stopped() {
            return Ok(Err(AlreadyStopped));
        }
        let start = || {
            let job = Job::start(&run, Some(id), spec);
            run.commands.add(Owner::Job(Arc::clone(&job)), Description::of(&spec.launch));
            job
        };
        Ok(Ok(Arc::clone(lock(&run.jobs).entry(id.to_owned()).or_insert_with(start))))
    }

    /// If the id is unknown, a job that arrives later with it is not started.
    pub async fn stop_job(&self, name: Option<&RunName>, id: &str) -> Result<Arc<Job>> {
        let job = self.job(name, id).inspect_err(|_| lock(&self.stopped_ids).insert((name, id)))?;
        job.stop().await;
        Ok(job)
    }

    /// Ends the run's processes, and removes its folder and output. It goes on if the caller leaves.
    pub async fn remove(self: Arc<Self>, name: RunName) -> Result<()> {
        let removal = tokio::spawn(async move {
            // Opened even if unknown, as an earlier harness may have left its folder.
            let run = self.open(Some(&name)).await?;
            run.closing.send_replace(true);
            let jobs: Vec<_> = lock(&run.jobs).clone().into_iter().collect();
            for (id, _) in &jobs {
                lock(&self.stopped_ids).insert((Some(&name), id.as_str()));
            }
            run.terminals.hang_up_all();
            join_all(jobs.iter().map(|(_, job)| job.stop())).await;
            self.shared.processes.terminate(&run.tag).await;

            let folder = run.folder.clone();
            let result = task::spawn_blocking(move || files::remove_folder(&folder)).await;
            lock(&self.by_name).remove(&Some(name));
            run.removed.set(()).ok();
            result?
        });
        removal.await?
    }

    /// Ends every process. The jobs are not reported as ended.
    pub async fn shut_down(&self) {
        self.shared.shutting_down.store(true, Ordering::Relaxed);
        let runs: Vec<_> = lock(&self.by_name).values().cloned().collect();
        for run in &runs {
            run.closing.send_replace(true);
            run.terminals.hang_up_all();
        }
        let streams_ended = timeout(LAST_BYTES_TIME, join_all(runs.iter().map(|run| run.closing.closed())));
        let everything = Tag::default();
        let (_, ()) = tokio::join!(streams_ended, self.shared.processes.terminate(&everything));
    }
}

impl From<task::JoinError> for Error {
    fn from(error: task::JoinError) -> Self {
        Reason::Io.error(error.to_string())
    }
}
