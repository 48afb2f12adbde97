//! Starting the effects that a committed step asked for, and taking in their outcomes.

use std::time::Duration;

use serde_json::json;

use super::{Engine, PodKey};
use crate::backend::{Assignment, JobOrder};
use crate::run::{Effect, Ending, Event, Failure, Pod, Run, Stage, Trouble, WARM_POD_AGE, WaitOn};
use crate::store::StoreError;

impl Engine {
    /// Also aborts the effects that the run's pods have abandoned, whose outcomes therefore never arrive.
    pub(super) fn start_effects(
        &mut self,
        run: &Run,
        effects: Vec<(u32, Effect)>,
        mut new_order: Option<JobOrder>,
    ) -> Result<(), StoreError> {
        for pod in run.pods.iter().filter(|pod| pod.activity.in_flight.is_none()) {
            self.effects.swap_remove(&PodKey { run: run.number, pod: pod.number });
        }
        for (number, effect) in effects {
            let Some(pod) = run.pod(number) else { continue };
            let key = PodKey { run: run.number, pod: number };
            let (workspace, connection) = (self.workspace.clone(), self.connection(pod.connection));
            let task = self.assign(run, pod, effect, &mut new_order)?;
            let work = async move {
                let backend = connection.as_ref().map_or(Err("its connection is gone"), |it| it.backend());
                let events = match (backend, task) {
                    (Ok(backend), Ok(task)) => Box::pin(backend.perform(&task)).await,
                    (Err(cause), _) => vec![Event::NotSent(Trouble::new(WaitOn::Cluster, cause))],
                    (_, Err(failure)) => vec![Event::JobEnded(Ending::failed(failure))],
                };
                if let Some(workspace) = workspace.upgrade() {
                    workspace.in_background(|engine| engine.finish(key, events));
                }
            };
            self.effects.insert(key, self.host.spawn_owned(work));
        }
        Ok(())
    }

    /// The inner error ends the effect's job.
    fn assign(
        &self,
        run: &Run,
        pod: &Pod,
        effect: Effect,
        new_order: &mut Option<JobOrder>,
    ) -> Result<Result<Assignment, Failure>, StoreError> {
        let mut order = None;
        if let Effect::Send { job, is_first } = &effect {
            order = match new_order.take_if(|order| order.job == *job) {
                None => self.store.spec(job)?.and_then(|sealed| self.vault.open_order(job, &sealed).ok()),
                at_hand => at_hand,
            };
            if order.is_none() && *is_first {
                let message =
                    "the job's spec was sealed with a key that SECRETS_KEY no longer lists; it was never sent";
                return Ok(Err(Failure::retryable("SpecUnreadable", message)));
            }
        }
        let time_warm = if run.id.is_none() { WARM_POD_AGE + pod.limits.start_timeout } else { Duration::ZERO };
        let connection = self.connection(pod.connection);
        let has_view = pod.jobs.iter().any(|job| Some(&job.id) == effect.job() && job.view_digest.is_some());
        Ok(Ok(Assignment {
            effect,
            pod_name: pod.name.clone(),
            uid: pod.uid.clone(),
            run: run.id.clone(),
            shape: pod.shape.clone(),
            lifetime: pod.limits.max_lifetime + time_warm,
            harness_secret: connection.map(|connection| connection.harness_secret(&pod.name)).unwrap_or_default(),
            is_suspect: pod.activity.retry.trouble.is_some(),
            has_view,
            order,
        }))
    }

    fn finish(&mut self, key: PodKey, events: Vec<Event>) -> Result<(), StoreError> {
        let mut quota_message = None;
        for event in &events {
            match event {
                Event::QuotaExceeded(message) => quota_message = Some(message.clone()),
                Event::Trouble(trouble) | Event::NotSent(trouble) => self.log_trouble(key, trouble),
                _ => {}
            }
        }
        self.change_pod(key, |pod, run, step| pod.finish(events, run, step))?;
        quota_message.map_or(Ok(()), |message| self.wait_for_quota(key, message))
    }

    /// Only the first failure in a row is logged, and a harness's not at all while it starts.
    fn log_trouble(&self, key: PodKey, trouble: &Trouble) {
        let Some(((run, pod), workspace)) = self.runs.get(&key.run).zip(self.pod(key)).zip(self.workspace.upgrade())
        else {
            return;
        };
        if pod.activity.retry.failures == 0 && (trouble.on != WaitOn::Harness || pod.stage != Stage::Starting) {
            // A harness's words may quote the spec of another job than the one that was being sent.
            let message = (trouble.on != WaitOn::Harness).then_some(&trouble.message);
            workspace.log("trouble", json!({"runId": run.id, "pod": pod.name, "on": trouble.on, "message": message}));
        }
    }
}
