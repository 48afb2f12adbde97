//! Opening a run or adding a job to it, with a new runner where it needs one.

use std::rc::Rc;
use std::time::Duration;

use domain::admission::Ticket;
use domain::event::EventKind;
use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::labels::Labels;
use domain::lifecycle::{Job, Owner, Placement, PodVariant, Run, Runner, RunnerSpec};
use domain::token::Share;
use host::secret::Unopenable;

use super::connections::{Connection, Connections};
use super::live_runs::{Change, LiveRuns};
use super::scheduler::Scheduler;
use crate::backend::Backend;
use crate::store::StoreError;

const MAX_UNFINISHED_JOBS: usize = 100;
/// Unfinished jobs in a workspace, beyond one for each run. They must all fit in memory.
const MAX_EXTRA_JOBS: usize = 10_000;
/// A manifest pool is told to drop each job when the run is released, so their ids are kept in the run's row.
const MAX_UNRELEASED_JOBS: usize = 1000;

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
        if let Some(runner) = run.runner_mut(number) {
            runner.is_opened = true;
            runner.spec.timeouts.queue = request.queue_timeout.filter(|_| is_new).unwrap_or(runner.spec.timeouts.queue);
        }
    }
    change.step.events.extend(is_new.then_some(EventKind::RunOpened));
    Ok(change)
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
    let sizes = request.sizes.each_ref().map(Option::as_deref);
    let variant = Backend::variant(&connection.config.backend, request.image.as_deref(), sizes)?;
    let usable = known_run.map(|run| usable_runner(run, &variant, request.replaces_lost_pod)).transpose()?.flatten();
    if request.requires_runner && usable.is_none() {
        return Err(if known_run.is_some() { DispatchError::RunNotLive } else { DispatchError::UnknownRun });
    }
    let mut change = match known {
        Some(run) => live.edit(run),
        None => live.create(Some(request.id.clone()), |number, step| {
            Owner::Run(Run::new(number, request.id.clone(), step.now))
        }),
    };
    if let Some(number) = usable {
        return Ok((change, number));
    }
    let spec = RunnerSpec { connection: connection.number, variant, timeouts: connection.config.limits.timeouts };
    let limits = connections.limits();
    let slot = scheduler.slot_at_once(&spec, &request.share, live, limits.max_runs)?;
    if slot.is_none() && Scheduler::is_queue_full(&request.share, live, &limits) {
        return Err(DispatchError::QueueFull(limits.max_queued_runs));
    }
    let runner = Runner::queued(spec, Backend::target(&connection.config.backend), request.ticket, &mut change.step);
    let runner = Runner { share: Some(request.share.clone()), ..runner };
    let number = change.after.run_mut().map_or(0, |run| run.add_runner(runner));
    if let Some(slot) = slot {
        slot.assign(&mut change, number);
    }
    Ok((change, number))
}

/// A run that is in use stays on the connection that it started on.
fn connection_for<'a>(run: Option<&Run>, connections: &'a Connections) -> Result<&'a Rc<Connection>, DispatchError> {
    let active = run.and_then(|run| run.runners.iter().find(|runner| runner.placement.is_active()));
    let own = active.and_then(|runner| connections.get(runner.spec.connection));
    let connection = own.or(connections.current()).ok_or(DispatchError::NoConnection)?;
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
