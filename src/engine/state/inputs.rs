//! The changes that follow from what the engine's own tasks report.

use std::collections::BTreeSet;

use domain::job_spec::JobSpec;
use domain::lifecycle::{Delivery, Effect, EffectResult, Owner, Pod, Report, RunnerId, Stage, WaitOn};
use domain::time::Timestamp;
use futures_channel::oneshot;
use host::{Log, Statement};
use protocol::harness_job_id;
use serde_json::json;

use super::State;
use crate::backend::kubernetes::{JobEnd, WatchUpdate};
use crate::engine::channels::ChannelUpdate;
use crate::engine::{Connection, Input, cleanup};
use crate::store::{StoreError, mirror_nodes};

impl State {
    /// Drops the input if it comes from a cancelled effect, or from the watch of a connection that is gone.
    pub(in crate::engine) fn handle(&mut self, input: Input) -> Result<(), StoreError> {
        match input {
            Input::EffectDone { effect, results } => {
                self.executor.runner_of(effect).map_or(Ok(()), |runner| self.finish_effect(runner, results))
            }
            Input::BeginSend { effect, reply } => {
                self.executor.runner_of(effect).map_or(Ok(()), |runner| self.begin_send(runner, reply))
            }
            Input::Watch { connection, site, update } => {
                let connection = self.connections.get(connection).filter(|known| known.site == site).cloned();
                connection.map_or(Ok(()), |connection| self.on_watch_update(&connection, update))
            }
            Input::Channel { pod, update } => {
                self.live.index().pod_named(&pod).map_or(Ok(()), |id| self.on_channel_update(id, &pod, update))
            }
            Input::OutputFetched { id, from, result } => self.outputs.on_fetched(id, from, result),
            Input::BucketDeleted(result) => self.outputs.chunks.on_bucket_deleted(result),
            Input::WebhookAnswered { webhook, event, result } => self.webhooks.on_answer(&webhook, event, result),
            Input::Timer => Ok(()),
        }
    }

    fn finish_effect(&mut self, id: RunnerId, results: Vec<EffectResult>) -> Result<(), StoreError> {
        let Some(owner) = self.live.get(id.owner)? else { return Ok(()) };
        log_failures(&self.log, &owner, id.runner, &results);
        let quota_message = results.iter().find_map(|result| match result {
            EffectResult::QuotaExceeded(message) => Some(message.clone()),
            _ => None,
        });
        let mut change = self.live.edit(owner.clone());
        change.other_writes.extend(self.note_output_size(&owner, id, &results).unwrap_or_default());
        if matches!(results.first(), Some(EffectResult::ReposReady(_)))
            && let Some(node) = owner.pod(id.runner).and_then(|pod| pod.status.node.as_ref())
        {
            change.other_writes.extend(mirror_nodes::remember(node, change.step.now));
        }
        change.after.finish_effect(id.runner, results, &mut change.step);
        self.commit(change)?;
        let (Some(message), now) = (quota_message, self.host.now()) else { return Ok(()) };
        if matches!(*owner, Owner::WarmPod(_)) {
            self.warm_pool.back_off(message, now);
            return self.retire_warm_pod(id.owner);
        }
        self.scheduler.note_quota_refusal(message, now, self.host.random::<1>()[0]);
        // A warm pod may be using the quota that this run needs.
        self.live.index().warm_pods().last().copied().map_or(Ok(()), |warm| self.retire_warm_pod(warm))
    }

    fn note_output_size(&mut self, owner: &Owner, id: RunnerId, results: &[EffectResult]) -> Option<Vec<Statement>> {
        let size =
            results.iter().find_map(|it| if let EffectResult::OutputSize(size) = it { Some(*size) } else { None })?;
        let job = owner.run()?.job(owner.calls(id.runner)?.in_flight.as_ref()?.job()?)?;
        let has_ended =
            results.iter().any(|it| matches!(it, EffectResult::JobReported(Report { outcome: Some(_), .. })));
        Some(self.outputs.note_size(id, &job.id, size, has_ended))
    }

    /// The spec is decrypted only once its post may leave, so only a few specs, of up to 1 MiB, are in memory.
    fn begin_send(&mut self, id: RunnerId, reply: oneshot::Sender<Option<JobSpec>>) -> Result<(), StoreError> {
        let owner = self.live.get(id.owner)?;
        let effect = owner.as_ref().and_then(|owner| owner.calls(id.runner)?.in_flight.as_ref());
        let Some(job) = effect.and_then(Effect::job) else { return Ok(()) };
        let spec = self.store.spec(job)?.and_then(|sealed| self.vault.open_spec(job, &sealed).ok());
        if spec.is_some() {
            self.change(id.owner, |owner, _| {
                if let Some(runner) = owner.run_mut().and_then(|run| run.runner_mut(id.runner)) {
                    runner.begin_send();
                }
            })?;
        }
        reply.send(spec).ok();
        Ok(())
    }

    fn on_channel_update(&mut self, id: RunnerId, name: &str, update: ChannelUpdate) -> Result<(), StoreError> {
        match update {
            // Every change looks up whether the channel is open.
            ChannelUpdate::Opened => self.change(id.owner, |_, _| ()),
            ChannelUpdate::JobEnded(end) => self.on_job_end(id, *end),
            ChannelUpdate::Refused => self.change_pod(id, |pod, _, _| pod.tracking.lacks_channel = true),
            ChannelUpdate::Closed { failures } => {
                let owner = self.live.get(id.owner)?;
                let pod = owner.iter().flat_map(|owner| owner.pods()).find(|(runner, ..)| *runner == id.runner);
                if let Some(connection) = pod.and_then(|(_, spec, _)| self.connections.get(spec.connection)) {
                    self.channels.retry(name, connection, failures);
                }
                self.change(id.owner, |_, _| ())
            }
        }
    }

    fn on_job_end(&mut self, id: RunnerId, end: JobEnd) -> Result<(), StoreError> {
        let mut jobs = self.live.runner(id).filter(|it| it.placement.is_active()).into_iter().flat_map(|it| &it.jobs);
        let job = jobs.find(|job| harness_job_id(job.id.as_str()) == end.job && job.delivery != Delivery::Unsent);
        let (Some(job), Some(owner)) = (job.map(|job| job.id.clone()), self.live.get(id.owner)?) else { return Ok(()) };
        let mut change = self.live.edit(owner);
        change
            .other_writes
            .extend(end.output_size.iter().flat_map(|size| self.outputs.note_size(id, &job, *size, true)));
        if let Some(runner) = change.after.run_mut().and_then(|run| run.runner_mut(id.runner)) {
            if let Some(job) = runner.job_mut(&job).filter(|job| job.delivery == Delivery::MaybeSent) {
                job.capabilities = end.capabilities;
            }
            runner.take_report(&job, end.report, &mut change.step);
        }
        self.commit(change)?;
        end.output_size
            .zip(end.frames)
            .map_or(Ok(()), |(size, frames)| self.outputs.save_whole(id, &job, size, &frames))
    }

    fn on_watch_update(&mut self, connection: &Connection, update: WatchUpdate) -> Result<(), StoreError> {
        match update {
            WatchUpdate::Seen { name, pod: seen } => {
                let Some(id) = self.live.index().pod_named(&name) else {
                    let change = cleanup::adopt_stray(&mut self.live, connection, name, *seen);
                    return self.commit(change);
                };
                let known_version = self.live.pod(id).and_then(|pod| pod.tracking.seen_version);
                if known_version.is_some() && known_version == seen.version {
                    return Ok(());
                }
                self.change_pod(id, |pod, _, step| pod.observe(*seen, step))
            }
            WatchUpdate::Removed { name, last } => {
                let Some(id) = self.live.index().pod_named(&name) else { return Ok(()) };
                self.change_pod(id, |pod, spec, step| pod.observe_removal(*last, spec, step))
            }
            WatchUpdate::Claim { name, .. } if self.live.index().has_claim(&name) => Ok(()),
            WatchUpdate::Claim { name, uid } => {
                let change = cleanup::adopt_stray_claim(&mut self.live, connection, name, uid);
                self.commit(change)
            }
            WatchUpdate::Listed { names, began } => self.recheck_unlisted(&connection.site, &names, began),
        }
    }

    /// A list can miss a new pod, so GET the pod before treating it as gone.
    fn recheck_unlisted(&mut self, site: &str, names: &BTreeSet<String>, began: Timestamp) -> Result<(), StoreError> {
        let is_on_site = |connection| self.connections.get(connection).is_some_and(|it| it.site == site);
        let is_unlisted = |pod: &Pod| {
            pod.uid.is_some() && pod.stage != Stage::Gone && pod.tracking.seen_at < began && !names.contains(&pod.name)
        };
        let unlisted = self.live.in_memory().flat_map(|owner| {
            let pods = owner.pods().filter(|(_, spec, pod)| is_on_site(spec.connection) && is_unlisted(pod));
            pods.map(|(runner, ..)| RunnerId { owner: owner.number(), runner })
        });
        for id in unlisted.collect::<Vec<_>>() {
            self.change_pod(id, |pod, _, _| pod.request_recheck())?;
        }
        Ok(())
    }
}

/// Of several failed calls in a row, only the first is logged. A starting harness's are normal, and are not.
fn log_failures(log: &Log, owner: &Owner, runner: u32, results: &[EffectResult]) {
    let is_first = owner.calls(runner).is_some_and(|calls| calls.retry.failures == 0);
    let is_starting = owner.pod(runner).is_some_and(|pod| pod.stage == Stage::Starting);
    for result in results {
        match result {
            EffectResult::ReleaseRefused { job, message } => {
                log.write("release_refused", json!({"jobId": job, "message": message}));
            }
            EffectResult::Failed(failure) | EffectResult::NotSent(failure)
                if is_first && !(is_starting && matches!(failure.on, WaitOn::Harness | WaitOn::Repository)) =>
            {
                // A harness's message is left out, because it may quote any job's spec.
                let message = (failure.on != WaitOn::Harness).then_some(&failure.message);
                let (run, pod) = (owner.run().map(|run| &run.id), owner.name_of(runner));
                log.write("trouble", json!({"runId": run, "pod": pod, "on": failure.on.as_str(), "message": message}));
            }
            _ => {}
        }
    }
}
