//! Following, keeping and releasing a run.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::{Caller, Workspace, WorkspaceError};
use crate::backend::kubernetes::LogQuery;
use crate::host::ByteStream;
use crate::ids::RunId;
use crate::input::Invalid;
use crate::kube::KubeError;
use crate::run::{Hosting, Job, JobState, Phase, Pod, Run, Stage};

/// A caller's disconnect often goes unseen, so even a followed log ends. `sinceTime` resumes it.
const LOG_STREAM_TIME: Duration = Duration::from_mins(15);

impl Workspace {
    pub fn run(self: &Rc<Self>, caller: &Caller, id: &RunId) -> Result<Run, WorkspaceError> {
        caller.require_run(id)?;
        self.peek(|engine| engine.find_run(id))??.ok_or(WorkspaceError::UnknownRun)
    }

    /// Holds until `is_enough`, or for `time`.
    pub async fn await_run(
        self: &Rc<Self>,
        caller: &Caller,
        id: &RunId,
        time: Duration,
        is_enough: impl Fn(&Run) -> bool,
    ) -> Result<Run, WorkspaceError> {
        let deadline = self.host.now() + time;
        loop {
            let run = self.run(caller, id)?;
            if is_enough(&run) || self.host.now() >= deadline {
                return Ok(run);
            }
            self.next_change(id, deadline).await;
        }
    }

    /// Newest first, from below the run number `before`. A pinned token sees its own run only.
    pub fn runs(
        &self,
        caller: &Caller,
        phase: Option<Phase>,
        before: u64,
        limit: usize,
    ) -> Result<Vec<Run>, WorkspaceError> {
        let Some(pinned) = caller.pinned_run() else { return Ok(self.store.runs(phase, before, limit)?) };
        let is_wanted = |run: &Run| run.number < before && phase.is_none_or(|phase| phase == run.phase());
        Ok(self.store.run(pinned)?.into_iter().filter(is_wanted).collect())
    }

    /// The run's latest jobs, newest first.
    pub fn jobs_of(self: &Rc<Self>, run: &RunId, limit: usize) -> Result<Vec<Job>, WorkspaceError> {
        // A place in the queue is not stored.
        let placed = |job: Job| if job.state == JobState::Queued { self.current_job(&job.id) } else { Ok(job) };
        self.store.jobs_of(run, limit)?.into_iter().map(placed).collect()
    }

    /// Restarts the idle clock. It revives nothing.
    pub fn keep_alive(self: &Rc<Self>, caller: &Caller, id: &RunId) -> Result<Run, WorkspaceError> {
        let run = self.run(caller, id)?;
        if run.pods.iter().any(Pod::is_open) {
            self.with_engine(|engine| Ok(engine.change(run.number, |run, step| run.active_at = step.now)?))?;
        }
        self.run(caller, id)
    }

    /// Returns whether the run is known.
    pub fn release(self: &Rc<Self>, caller: &Caller, id: &RunId) -> Result<bool, WorkspaceError> {
        caller.require_run(id)?;
        self.with_engine(|engine| {
            let Some(run) = engine.find_run(id)? else { return Ok(false) };
            let mut change = engine.begin(run);
            change.run.release("its run was released", &mut change.step);
            engine.commit(change)?;
            Ok(true)
        })
    }

    /// The log of the run's latest pod, of the given image variant if there is one. `None` before its start.
    pub async fn logs(
        self: &Rc<Self>,
        run: &Run,
        image: Option<&str>,
        query: &LogQuery,
    ) -> Result<Option<ByteStream>, WorkspaceError> {
        let latest = |variant: &str| run.pods.iter().rfind(|pod| pod.shape.variant == variant);
        let pod = match image {
            Some(variant) => latest(variant),
            None => latest(crate::config::DEFAULT_VARIANT).or(run.pods.last()),
        };
        let pod = pod.ok_or_else(|| Invalid::at("image", "names no image variant that the run has a pod for"))?;
        if pod.hosting != Hosting::Pod {
            return Err(WorkspaceError::NoLogs);
        }
        if pod.placed_at.is_none() {
            return Ok(None);
        }
        if pod.stage != Stage::Gone
            && let Some(connection) = self.peek(|engine| engine.connection(pod.connection))?
        {
            let backend = connection.backend().map_err(|cause| KubeError::Credentials(cause.to_owned()))?;
            match backend.cluster().ok_or(WorkspaceError::NoLogs)?.logs(&pod.name, query).await {
                Ok(Some(body)) => return Ok(Some(body.take_until(self.host.sleep(LOG_STREAM_TIME)).boxed_local())),
                Ok(None) if pod.is_open() => return Ok(None),
                Err(error) if error.is(400) => {
                    return Err(Invalid::at("container", "names no container of the pod").into());
                }
                Err(error) if pod.is_open() && !error.is(404) => return Err(error.into()),
                Ok(None) | Err(_) => {}
            }
        }
        // Only one container's tail is saved: the one that explains the pod's end.
        let saved_from = pod.loss.as_ref().and_then(|loss| loss.container.as_deref());
        let saved_from = saved_from.unwrap_or(crate::kube::names::HARNESS_CONTAINER);
        let saved = self.store.saved_log(run.number, pod.number)?;
        let text =
            saved.filter(|_| query.container.as_ref().is_none_or(|wanted| wanted == saved_from)).unwrap_or_default();
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let skipped =
            lines.len().saturating_sub(query.tail_lines.and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX));
        let tail: String = lines.into_iter().skip(skipped).collect();
        Ok(Some(stream::iter([Ok(tail.into_bytes())]).boxed_local()))
    }
}
