//! Opening a run or adding a job to it, with a new runner where it needs one.

use std::rc::Rc;
use std::time::Duration;

use domain::admission::Ticket;
use domain::event::EventKind;
use domain::exec_spec::Notice;
use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::labels::Labels;
use domain::lifecycle::source::{Repos, Source};
use domain::lifecycle::{Job, Owner, Placement, PodVariant, Run, Runner, RunnerSpec, Sandbox, Volume};
use domain::text::excerpt;
use domain::token::Share;
use host::secret::Unopenable;

use super::connections::{Connection, Connections};
use super::live_runs::{Change, LiveRuns};
use super::scheduler::Scheduler;
use super::source;
use crate::backend::Backend;
use crate::store::StoreError;

const MAX_UNFINISHED_JOBS: usize = 100;
/// Unfinished jobs in a workspace, beyond one for each run. They must all fit in memory.
const MAX_EXTRA_JOBS: usize = 10_000;
/// A manifest pool is told to drop each job when the run is released, so their ids are kept in the run's row.
const MAX_UNRELEASED_JOBS: usize = 1000;
/// A notice is stored with each job that gets it.
const MAX_NOTICE_CHARS: usize = 1000;

/// The run that is opened or that a job is for, and the runner that it needs.
pub struct RunRequest {
    pub id: RunId,
    pub image: Option<String>,
    /// Its `instanceSize` and its `instanceTypeId`.
    pub sizes: [Option<String>; 2],
    pub ticket: Ticket,
    pub share: Rc<Share>,
    /// Those of the job, where there is one.
    pub labels: Option<Labels>,
    pub replaces_lost_pod: bool,
    /// Refuse, where a new runner would be needed.
    pub requires_runner: bool,
    pub queue_timeout: Option<Duration>,
    /// A run that is persistent already stays so without this.
    pub is_persistent: bool,
    /// Makes the run a sandbox.
    pub sandbox: Option<Sandbox>,
    pub source: Option<Source>,
}

impl RunRequest {
    /// With no option set.
    pub fn new(id: RunId, ticket: Ticket, share: Share) -> Self {
        Self {
            id,
            image: None,
            sizes: [None, None],
            ticket,
            share: Rc::new(share),
            labels: None,
            replaces_lost_pod: false,
            requires_runner: false,
            queue_timeout: None,
            is_persistent: false,
            sandbox: None,
            source: None,
        }
    }
}

/// A new job, without its spec.
pub struct JobRequest {
    pub job: JobId,
    pub run: RunRequest,
    pub releases_run: bool,
    pub timeout: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum DispatchError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the connection's secrets cannot be opened: {0}")]
    Unopenable(#[from] Unopenable),
    #[error("the run's variables were sealed with a key that SECRETS_KEY no longer lists")]
    VariablesUnopenable,
    #[error("the workspace has no connection")]
    NoConnection,
    #[error("there is no such run")]
    UnknownRun,
    #[error("the run has no live pod for that image: it was released, idled out, or never had one")]
    RunNotLive,
    #[error("the run's pod is lost, and its files with it ({0})")]
    RunLost(String),
    #[error("the run already has {MAX_UNFINISHED_JOBS} unfinished jobs, which is the limit")]
    RunBusy,
    #[error("the workspace already has {MAX_EXTRA_JOBS} unfinished jobs beyond one for each run, which is the limit")]
    TooManyJobs,
    #[error("the run has sent {MAX_UNRELEASED_JOBS} jobs to its pool, which is the limit")]
    RunFull,
    #[error("no slot is free for this caller, and the queue is full at {0} runs")]
    QueueFull(usize),
    #[error("the pool has no `storage`, so its runs cannot keep files past their pod")]
    NoStorage,
    #[error("the run was not opened with options.persistent, so its files are in its pod")]
    NotPersistent,
    #[error("a persistent run has one pod at a time, and this one's has the image {0}")]
    VolumeInUse(String),
    #[error("{0} runs are paused, which is the pool's storage.maxPausedRuns")]
    TooManyPaused(usize),
}

/// The change that adds the job.
pub fn add_job(
    request: &JobRequest,
    live: &mut LiveRuns,
    connections: &Connections,
    scheduler: &Scheduler,
) -> Result<Change, DispatchError> {
    let (mut change, number) = provide_runner(&request.run, live, connections, scheduler)?;
    match change.after.run().map_or(0, |run| run.jobs().count()) {
        MAX_UNFINISHED_JOBS.. => return Err(DispatchError::RunBusy),
        1.. if live.index().extra_jobs() >= MAX_EXTRA_JOBS => return Err(DispatchError::TooManyJobs),
        _ => {}
    }
    if let Some(runner) = change.after.run_mut().and_then(|run| run.runner_mut(number)) {
        let mut job = Job::new(request.job.clone(), request.run.id.clone(), &runner.spec.timeouts, change.step.now);
        (job.timeout, job.releases_run) = (request.timeout, request.releases_run);
        job.queue_timeout = request.run.queue_timeout.unwrap_or(job.queue_timeout);
        runner.add_job(job, &mut change.step);
    }
    Ok(change)
}

/// The change that gives the run a runner without a job. It also restarts the idle timeout.
pub fn open_run(
    request: &RunRequest,
    live: &mut LiveRuns,
    connections: &Connections,
    scheduler: &Scheduler,
) -> Result<Change, DispatchError> {
    let (mut change, number) = provide_runner(request, live, connections, scheduler)?;
    let is_new = change.before.as_ref().and_then(|before| before.run()?.runner(number)).is_none();
    if let Some(run) = change.after.run_mut() {
        run.active_at = change.step.now;
        run.sandbox = run.sandbox.take().or_else(|| request.sandbox.clone().map(Box::new));
        if let Some(runner) = run.runner_mut(number) {
            runner.is_opened = true;
            runner.spec.timeouts.queue = request.queue_timeout.filter(|_| is_new).unwrap_or(runner.spec.timeouts.queue);
        }
    }
    change.step.events.extend(is_new.then_some(EventKind::RunOpened));
    Ok(change)
}

/// For a request that names only sizes that the pool lacks. `run` has been given its runner.
pub fn size_notice(request: &RunRequest, run: Option<&Run>, connections: &Connections) -> Option<Notice> {
    let [size, type_id] = &request.sizes;
    let asked = size.as_ref().or(type_id.as_ref())?;
    let sizes = connection_for(run, connections).ok()?.config.cluster()?.size_names();
    if request.sizes.iter().flatten().any(|name| sizes.contains(name)) {
        return None;
    }
    let known = if sizes.is_empty() {
        // Some clients send an `instanceTypeId` with every job, whatever the pool is.
        size.is_some().then(|| "it has no sizes".to_owned())?
    } else {
        format!("its sizes are {}", sizes.join(", "))
    };
    let message = format!("the pool has no size named {asked}, so a new pod gets the default resources; {known}");
    Some(Notice { code: "unknown_size".to_owned(), message: excerpt(&message, MAX_NOTICE_CHARS) })
}

/// A change after which the run has a usable runner, and that runner's number. A new runner gets its slot in the same
/// change if nobody is ahead of it.
fn provide_runner(
    request: &RunRequest,
    live: &mut LiveRuns,
    connections: &Connections,
    scheduler: &Scheduler,
) -> Result<(Change, u32), DispatchError> {
    let known = live.find_run(&request.id)?;
    let known_run = known.as_deref().and_then(Owner::run);
    let connection = connection_for(known_run, connections)?;
    let variant = variant_for(request, known_run, connection)?;
    let usable = known_run.map(|run| usable_runner(run, &variant, request.replaces_lost_pod)).transpose()?.flatten();
    let is_persistent = request.is_persistent || known_run.is_some_and(Run::is_persistent);
    let max_paused = is_persistent.then(|| check_persistence(known_run, usable, live, connection)).transpose()?;
    if request.requires_runner && usable.is_none() && !known_run.is_some_and(Run::is_paused) {
        return Err(if known_run.is_some() { DispatchError::RunNotLive } else { DispatchError::UnknownRun });
    }
    let source = source::of_run(request.source.as_ref(), known_run)?;
    let has_files = known_run.and_then(|run| run.volume.as_ref()).is_some_and(|volume| volume.has_files);
    let checkout = source.clone().filter(|_| usable.is_none() && !has_files);
    checkout.iter().try_for_each(|source| source::check_listed(source, &connection.config))?;
    let mut change = match known {
        Some(run) => live.edit(run),
        None => live.create(Some(request.id.clone()), |number, step| {
            Owner::Run(Run::new(number, request.id.clone(), step.now))
        }),
    };
    if let Some(number) = usable {
        return Ok((change, number));
    }
    let spec = RunnerSpec { is_persistent, source: checkout, ..connection.runner_spec(variant) };
    let limits = connections.limits();
    let slot = scheduler.slot_at_once(&spec, &request.share, live, limits.max_runs)?;
    if slot.is_none() && Scheduler::is_queue_full(&request.share, live, &limits) {
        return Err(DispatchError::QueueFull(limits.max_queued_runs));
    }
    let runner = Runner::queued(spec, Backend::target(&connection.config.backend), request.ticket, &mut change.step);
    let runner = Runner { share: Some(request.share.clone()), ..runner };
    let number = change.after.run_mut().map_or(0, |run| {
        if !run.is_in_use() {
            run.repos = source.is_some().then(|| Box::new(Repos { source, ..Repos::default() }));
        }
        if let Some(max_paused) = max_paused {
            let new = || Box::new(Volume::new(connection.number, max_paused, &change.step));
            run.volume.get_or_insert_with(new).max_paused = max_paused;
            run.resume(connection.number, &mut change.step);
        }
        run.add_runner(runner)
    });
    if let Some(slot) = slot {
        slot.assign(&mut change, number);
    }
    Ok((change, number))
}

/// A persistent run goes on with the image and the size that it had, unless the request names others.
fn variant_for(request: &RunRequest, run: Option<&Run>, connection: &Connection) -> Result<PodVariant, Invalid> {
    let runners = run.filter(|run| run.is_persistent()).into_iter().flat_map(|run| &run.runners);
    // An image that could not start must not keep the run from its files.
    let has_worked =
        |it: &Runner| it.spec.is_persistent && (it.placement.is_active() || it.placement.ready_at().is_some());
    let last = runners.max_by_key(|runner| has_worked(runner)).map(|runner| &runner.spec.variant);
    let image = request.image.as_deref().or(last.map(|last| last.image.as_str()));
    let [size, type_id] = request.sizes.each_ref().map(Option::as_deref);
    let size = size.or(last.and_then(|last| last.size.as_deref()).filter(|_| type_id.is_none()));
    Backend::variant(&connection.config.backend, image, [size, type_id])
}

/// For a run that is or is to be persistent. Returns how long it may stay paused.
fn check_persistence(
    run: Option<&Run>,
    usable: Option<u32>,
    live: &LiveRuns,
    connection: &Connection,
) -> Result<Duration, DispatchError> {
    let active = run.and_then(|run| run.runners.iter().find(|runner| runner.placement.is_active()));
    match active {
        Some(runner) if !runner.spec.is_persistent => return Err(DispatchError::NotPersistent),
        Some(runner) if usable.is_none() => return Err(DispatchError::VolumeInUse(runner.spec.variant.image.clone())),
        _ => {}
    }
    let storage = connection.config.storage().ok_or(DispatchError::NoStorage)?;
    // A run that idles out or loses its pod is paused even past the limit, so it is new ones that are refused.
    if run.is_none_or(|run| run.volume.is_none()) && live.index().paused_runs() >= storage.max_paused_runs {
        return Err(DispatchError::TooManyPaused(storage.max_paused_runs));
    }
    Ok(Duration::from_secs(storage.max_paused_seconds))
}

/// A run that is in use stays on the connection that it started on. A paused one stays where its claim is.
fn connection_for<'a>(run: Option<&Run>, connections: &'a Connections) -> Result<&'a Rc<Connection>, DispatchError> {
    let active = run.and_then(|run| run.runners.iter().find(|runner| runner.placement.is_active()));
    let own = active.and_then(|runner| connections.get(runner.spec.connection));
    let of_claim = run.and_then(|run| connections.get(run.volume.as_ref()?.claim.connection)).filter(|old| {
        connections.current().is_none_or(|current| current.site != old.site || current.config.storage().is_none())
    });
    let connection = own.or(of_claim).or(connections.current()).ok_or(DispatchError::NoConnection)?;
    connection.secrets()?;
    Ok(connection)
}

/// The number of the run's runner for this image, or `None` if the job needs a new one.
fn usable_runner(run: &Run, variant: &PodVariant, replaces_lost_pod: bool) -> Result<Option<u32>, DispatchError> {
    let Some(runner) = run.current_runners().find(|it| it.spec.variant.image == variant.image) else { return Ok(None) };
    match (&runner.placement, runner.placement.failure()) {
        (Placement::ManifestPool(slot), None) if slot.unreleased.len() + runner.jobs.len() >= MAX_UNRELEASED_JOBS => {
            Err(DispatchError::RunFull)
        }
        (_, None) => Ok(Some(runner.number)),
        // It timed out in the queue, so it had no files to lose.
        (Placement::Queue(_), Some(_)) => Ok(None),
        (_, Some(_)) if replaces_lost_pod => Ok(None),
        (_, Some(failure)) => Err(DispatchError::RunLost(failure.outcome.error.clone().unwrap_or_default())),
    }
}
