//! Grants: the permission and the credentials with which the gateway calls a run's harness, and pipes the bytes itself.

use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use domain::event::{Event, EventKind};
use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::lifecycle::{DEFAULT_IMAGE, Delivery, Job, Run, Runner, StageName};
use domain::text::encode_component;
use domain::variables::Variables;
use host::secret::TokenHash;
use host::{FetchRequest, Host};
use http::Method;
use protocol::data::ENV_HEADER;
use serde::{Deserialize, Serialize};

use super::jobs::Jobs;
use super::runs::{self, Runs};
use super::tokens::Tokens;
use super::{Caller, Permission, ServiceError};
use crate::engine::Engine;

/// How long one renewal is held, unless the run would idle out sooner.
const RENEWAL_TIME: Duration = Duration::from_secs(30);
/// A keepalive is a billed write, so a burst of requests shares one.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
/// A job that ends this soon sends its output over the channel. Waiting for that saves a call to the harness.
const SHORT_JOB_TIME: Duration = Duration::from_millis(50);

/// What the gateway wants to send to a harness.
pub struct HarnessCall {
    pub method: Method,
    /// It holds no text of a caller's.
    pub path: String,
    /// The job that it is about. The backend decides which id the query has for it.
    pub job: Option<JobId>,
    /// The rest of the query, each as a percent-encoded `name=value`.
    pub parameters: Vec<String>,
    /// It starts a process, which gets the run's variables.
    pub needs_variables: bool,
    /// A paused run is resumed for it. That is of no use to a call that needs a process from before the pause.
    pub resumes: bool,
    /// What the event log says of it.
    pub event: Option<EventKind>,
}

impl HarnessCall {
    pub fn new(method: Method, path: &str) -> Self {
        Self {
            method,
            path: path.to_owned(),
            job: None,
            parameters: Vec::new(),
            needs_variables: false,
            resumes: false,
            event: None,
        }
    }
}

/// It holds the cluster's or the pool's credentials, so it must never reach a caller.
pub struct Grant {
    pub request: FetchRequest,
    pub lease: Lease,
}

/// Who uses which pod or pool slot. The gateway renews it for as long as the exchange lasts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    token: [u8; 32],
    run: RunId,
    name: String,
}

/// Where a job's output is.
pub enum OutputSource {
    /// The job has not reached its harness yet.
    NotStarted,
    Harness(Grant),
    /// No harness will serve it, so only the workspace can have it.
    Saved,
}

pub struct Grants {
    host: Rc<dyn Host>,
    engine: Rc<Engine>,
    tokens: Rc<Tokens>,
    runs: Rc<Runs>,
    jobs: Rc<Jobs>,
}

impl Grants {
    pub(super) fn new(
        host: Rc<dyn Host>,
        engine: Rc<Engine>,
        tokens: Rc<Tokens>,
        runs: Rc<Runs>,
        jobs: Rc<Jobs>,
    ) -> Self {
        Self { host, engine, tokens, runs, jobs }
    }

    /// For files, terminals and ports. Waits up to `wait` for the run's pod to answer.
    pub async fn for_run(
        &self,
        caller: &Caller,
        id: &RunId,
        image: Option<&str>,
        wait: Duration,
        call: HarnessCall,
    ) -> Result<Grant, ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        if call.resumes && runs::with_current(&self.engine, id, Run::is_paused)? {
            self.runs.resume(caller, id.clone(), Duration::ZERO).await?;
        }
        let ready = self.wait_for(id, wait, |run| {
            let runner = usable_runner(run, image)?;
            Ok(is_ready(runner).then(|| runner.clone()))
        });
        self.grant(caller, id, &ready.await?.ok_or(ServiceError::RunNotReady)?, call).await
    }

    /// For input and signals. Waits up to `wait` for the job to start.
    pub async fn for_job(
        &self,
        caller: &Caller,
        id: &JobId,
        wait: Duration,
        call: HarnessCall,
    ) -> Result<Grant, ServiceError> {
        let run = self.jobs.current(id)?.run;
        caller.require_for(Permission::Dispatch, &run)?;
        let ready = self.wait_for(&run, wait, |run| {
            let job = run.job(id).ok_or(ServiceError::JobEnded)?;
            Ok(runner_that_has(job, run).cloned())
        });
        self.grant(caller, &run, &ready.await?.ok_or(ServiceError::RunNotReady)?, call).await
    }

    /// Waits up to `wait` for the job to start or end, or to have a version above `after`.
    pub async fn for_output(
        &self,
        caller: &Caller,
        id: &JobId,
        (wait, after): (Duration, Option<u64>),
        call: HarnessCall,
    ) -> Result<(Job, OutputSource), ServiceError> {
        let job = self.jobs.current(id)?;
        caller.require_for(Permission::ReadRuns, &job.run)?;
        let is_unstarted = |job: &Job| job.outcome.is_none() && job.delivery != Delivery::Accepted;
        let is_enough = |job: &Job| Ok(!is_unstarted(job) || after.is_some_and(|after| job.version > after));
        let mut job = self.jobs.wait_for(id, self.host.now() + wait, is_enough).await?;
        if let Some(accepted_at) = job.accepted_at.filter(|_| job.polling.is_followed && !wait.is_zero()) {
            job = self.jobs.wait_for(id, accepted_at + SHORT_JOB_TIME, |_| Ok(false)).await?;
        }
        let run = self.engine.read(|state| Ok(state.runs().run_in_memory(&job.run).cloned()))?;
        // The harness drops old jobs' output to make room, so a whole saved copy is the better source.
        let is_saved_whole = self.jobs.saved_output(&job)?.is_some_and(|output| output.is_whole());
        let source = match run.as_ref().and_then(|run| runner_that_has(&job, run)).filter(|_| !is_saved_whole) {
            Some(runner) => OutputSource::Harness(self.grant(caller, &job.run, runner, call).await?),
            None if is_unstarted(&job) => OutputSource::NotStarted,
            None => OutputSource::Saved,
        };
        Ok((job, source))
    }

    /// Keeps the run from idling out, and returns when the next renewal is due. Meanwhile it fails as soon as the token
    /// is revoked or expires, or the pod is lost or gone.
    pub async fn renew(&self, lease: &Lease) -> Result<(), ServiceError> {
        let caller = self.tokens.authenticate_hash(TokenHash(lease.token))?;
        let run = runs::current(&self.engine, &lease.run)?;
        let idle = leased_runner(&run, lease)?.spec.timeouts.idle;
        self.keep_alive(&caller, &run, idle)?;
        let held = self.wait_for(&run.id, RENEWAL_TIME.min(idle / 3), |run| leased_runner(run, lease).map(|_| None));
        self.tokens.while_valid(&caller, held).await?.map(|_: Option<()>| ())
    }

    async fn grant(
        &self,
        caller: &Caller,
        id: &RunId,
        runner: &Runner,
        call: HarnessCall,
    ) -> Result<Grant, ServiceError> {
        let connection = self.engine.read(|state| Ok(state.connections().get(runner.spec.connection).cloned()))?;
        let connection = connection.ok_or(ServiceError::NoConnection)?;
        connection.secrets()?;
        let backend = connection.backend().map_err(|cause| super::NoHarness::Unusable(cause.to_owned()))?;
        let name = runner.placement.name().to_owned();
        let job = call.job.map(|job| format!("job={}", encode_component(&backend.posted_id(&job))));
        let query = job.into_iter().chain(call.parameters).collect::<Vec<_>>().join("&");
        let target = if query.is_empty() { call.path } else { format!("{}?{query}", call.path) };
        let mut request = backend.harness_request(&name, call.method, &target).await?;
        request.headers.extend(call.needs_variables.then(|| self.variables_header(id)).transpose()?.flatten());
        runs::with_current(&self.engine, id, |run| self.keep_alive(caller, run, runner.spec.timeouts.idle))??;
        if let Some(kind) = call.event {
            let event = Event { run: Some(id.clone()), ..Event::by(&caller.actor(), self.host.now(), kind) };
            self.engine.commit(Vec::new(), &[event])?;
        }
        Ok(Grant { request, lease: Lease { token: caller.hash.0, run: id.clone(), name } })
    }

    fn variables_header(&self, id: &RunId) -> Result<Option<(String, String)>, ServiceError> {
        let Variables { mut env, secret_env } = self.engine.read(|state| Ok(state.variables(id)))??;
        env.extend(secret_env);
        let json = serde_json::to_vec(&env).ok().filter(|_| !env.is_empty());
        Ok(json.map(|json| (ENV_HEADER.to_owned(), BASE64_URL_SAFE_NO_PAD.encode(json))))
    }

    /// A token that may only read does not keep a pod running.
    fn keep_alive(&self, caller: &Caller, run: &Run, idle: Duration) -> Result<(), ServiceError> {
        let is_due = self.host.now().since(run.active_at) >= KEEPALIVE_INTERVAL.min(idle / 4);
        if is_due && run.idle_deadline().is_some() && caller.require(Permission::Dispatch).is_ok() {
            self.runs.keep_alive(caller, &run.id)?;
        }
        Ok(())
    }

    /// Calls `find` at each change of the run. `None` if it has found nothing in time.
    async fn wait_for<T>(
        &self,
        id: &RunId,
        time: Duration,
        find: impl Fn(&Run) -> Result<Option<T>, ServiceError>,
    ) -> Result<Option<T>, ServiceError> {
        let deadline = self.host.now() + time;
        loop {
            let (found, time_left) = (runs::with_current(&self.engine, id, &find)??, deadline.since(self.host.now()));
            if found.is_some() || time_left.is_zero() {
                return Ok(found);
            }
            self.host.within(time_left, self.engine.waiters.wait(id)).await;
        }
    }
}

/// The runner with this image, or else the default one, or else the latest. It is ready or on its way to that.
pub(super) fn usable_runner<'a>(run: &'a Run, image: Option<&str>) -> Result<&'a Runner, ServiceError> {
    unless_paused(run)?;
    let latest = run.current_runners().last().filter(|_| !run.is_released).ok_or(ServiceError::RunEnded)?;
    let wanted = run.current_runners().find(|runner| runner.spec.variant.image == image.unwrap_or(DEFAULT_IMAGE));
    let runner = wanted.or(image.is_none().then_some(latest));
    unless_lost(runner.ok_or_else(|| Invalid::at("image", "names no image variant that the run has a pod for"))?)
}

/// A pod that is only being deleted may still finish its answers.
fn leased_runner<'a>(run: &'a Run, lease: &Lease) -> Result<&'a Runner, ServiceError> {
    let runner = run.runners.iter().find(|runner| runner.placement.name() == lease.name);
    if runner.is_none_or(|runner| runner.placement.failure().is_some() || runner.placement.stage() == StageName::Gone) {
        unless_paused(run)?;
    }
    let runner = unless_lost(runner.ok_or(ServiceError::RunEnded)?)?;
    if runner.placement.stage() == StageName::Gone { Err(ServiceError::RunEnded) } else { Ok(runner) }
}

fn unless_paused(run: &Run) -> Result<(), ServiceError> {
    if run.is_paused() { Err(ServiceError::RunPaused(run.last_error())) } else { Ok(()) }
}

fn unless_lost(runner: &Runner) -> Result<&Runner, ServiceError> {
    let Some(failure) = runner.placement.failure() else { return Ok(runner) };
    Err(super::DispatchError::RunLost(failure.outcome.error.clone().unwrap_or_default()).into())
}

/// The runner whose harness took the job, if it can still be called.
fn runner_that_has<'a>(job: &Job, run: &'a Run) -> Option<&'a Runner> {
    run.runner(job.runner).filter(|runner| job.delivery == Delivery::Accepted && is_ready(runner))
}

fn is_ready(runner: &Runner) -> bool {
    runner.placement.stage() == StageName::Ready
}
