//! Carries out effects on a manifest pool, and says what each answer means for the job.

use std::time::Duration;

use domain::ids::JobId;
use domain::lifecycle::{CallFailure, Effect, EffectRequest, EffectResult, Failure, JobOutcome, Report, WaitOn};
use host::outbound::{Budget, CallError, Lane, SUBREQUEST_REMEDY};
use http::Method;
use protocol::data::RUN_PATH;

use super::{PoolClient, PoolError};
use crate::backend::{BeginSend, lane_of, spec_unreadable};

/// The harness first ends the run's processes, and a folder can be large.
const REMOVE_TIME: Duration = Duration::from_secs(30);

impl PoolClient {
    pub(in crate::backend) async fn perform(
        &self,
        request: &EffectRequest,
        begin_send: BeginSend,
    ) -> Vec<EffectResult> {
        let (slot, lane) = (request.pod_name.as_str(), lane_of(request));
        match &request.effect {
            Effect::SendJob { .. } => {
                self.send_job(slot, lane, begin_send).await.unwrap_or_else(|it| vec![post_failure(&it)])
            }
            Effect::PollJob(job) => self.poll_job(slot, job, request.has_view, lane).await,
            Effect::ReleaseJob(job) => vec![self.release_job(slot, job, lane).await],
            Effect::StopJob(job) => match self.release_job(slot, job, lane).await {
                EffectResult::Done => vec![EffectResult::Done],
                // The job may end by itself while the pool fails to stop it.
                not_stopped => {
                    // A refusal counts as a failed call here, so that the next try waits for a backoff.
                    let not_stopped = match not_stopped {
                        EffectResult::ReleaseRefused { message, .. } => EffectResult::Failed(CallFailure::new(
                            WaitOn::Harness,
                            format!("the stop failed: {message}"),
                        )),
                        failed => failed,
                    };
                    let mut results = self.poll_job(slot, job, request.has_view, lane).await;
                    let is_reported = matches!(results.last(), Some(EffectResult::JobReported(_)));
                    results.extend(is_reported.then_some(not_stopped));
                    results
                }
            },
            Effect::RemoveFolder => vec![self.remove_folder(slot, lane).await],
            // A manifest pool has no pod.
            Effect::CreatePod
            | Effect::GetPod
            | Effect::ReadEvents
            | Effect::CheckHealth
            | Effect::SaveLog { .. }
            | Effect::DeletePod
            | Effect::CreateClaim
            | Effect::GetClaim
            | Effect::DeleteClaim => {
                vec![EffectResult::Done]
            }
        }
    }

    /// A `MaybeSent` job is never posted again, so the OAuth token and the call's permit come before `begin_send`.
    async fn send_job(&self, slot: &str, lane: Lane, begin_send: BeginSend) -> Result<Vec<EffectResult>, PoolError> {
        let ready = self.prepare_dispatch(lane).await?;
        let Some(spec) = begin_send.await else { return Ok(vec![spec_unreadable()]) };
        self.dispatch(slot, &spec, ready, lane).await
    }

    async fn poll_job(&self, slot: &str, job: &JobId, has_view: bool, lane: Lane) -> Vec<EffectResult> {
        let (reading, output_size) = match self.poll(slot, job.as_str(), lane).await {
            Ok(reading) => reading,
            Err(error) => return vec![poll_failure(&error, has_view)],
        };
        let mut report = match Report::parse(&serde_json::to_vec(&reading.view).unwrap_or_default()) {
            Ok(report) => report,
            Err(fault) => {
                return vec![EffectResult::Failed(CallFailure::new(WaitOn::Harness, format!("the view is {fault}")))];
            }
        };
        if reading.is_evicted {
            let error = report.outcome.and_then(|outcome| outcome.error).unwrap_or_default();
            report.outcome = Some(JobOutcome::lost("Evicted", &error));
        }
        output_size.into_iter().chain([EffectResult::JobReported(report)]).collect()
    }

    async fn remove_folder(&self, slot: &str, lane: Lane) -> EffectResult {
        let answer = async {
            let request = self.harness_request(slot, Method::DELETE, RUN_PATH).await.map_err(|it| it.to_string())?;
            self.http.outbound.call(request, Budget::new(lane, REMOVE_TIME)).await.map_err(|it| it.to_string())
        };
        let cause = match answer.await {
            // A harness without this route keeps no folders.
            Ok(answer) if answer.is_success() || answer.status == 404 => return EffectResult::Done,
            Ok(answer) => format!("the answer was HTTP {}", answer.status),
            Err(cause) => cause,
        };
        EffectResult::Failed(CallFailure::new(
            WaitOn::Harness,
            format!("the run's folder could not be removed: {cause}"),
        ))
    }

    async fn release_job(&self, slot: &str, job: &JobId, lane: Lane) -> EffectResult {
        match self.release(slot, job.as_str(), lane).await {
            Ok(()) => EffectResult::Done,
            // Such as a 409 for a job that has ended. Asking again would always get the same answer.
            Err(error) if error.is_final_refusal() => {
                EffectResult::ReleaseRefused { job: job.clone(), message: error.to_string() }
            }
            Err(error) => EffectResult::Failed(call_failure("release", &error)),
        }
    }
}

fn post_failure(error: &PoolError) -> EffectResult {
    let failure = call_failure("dispatch", error);
    let reason = if matches!(error, PoolError::Refused { .. }) { "HarnessRejected" } else { "PoolUnusable" };
    match (error.is_ambiguous(), error.is_transient()) {
        (true, _) => EffectResult::Failed(failure),
        (false, true) => EffectResult::NotSent(failure),
        (false, false) => EffectResult::JobEnded(JobOutcome::failed(Failure::permanent(reason, &failure.message))),
    }
}

fn poll_failure(error: &PoolError, has_view: bool) -> EffectResult {
    let failure = call_failure("poll", error);
    match error {
        _ if error.is_unknown_job() => EffectResult::JobNotFound(failure),
        // After a poll has worked, HTML in place of JSON is an outage. Before that, the URL is probably wrong.
        PoolError::Unreadable { .. } if has_view => EffectResult::Failed(failure),
        PoolError::Unreadable { .. } | PoolError::Call(CallError::TooLarge { .. }) => {
            let bad_answer = Some(Box::new(Failure::permanent("BadAnswer", &failure.message)));
            EffectResult::Failed(CallFailure { bad_answer, ..failure })
        }
        _ => EffectResult::Failed(failure),
    }
}

fn call_failure(operation: &str, error: &PoolError) -> CallFailure {
    let message = match error.root() {
        PoolError::Call(CallError::SubrequestLimit) => format!("the {operation} failed: {error}. {SUBREQUEST_REMEDY}"),
        _ => format!("the {operation} failed: {error}"),
    };
    CallFailure { retry_after: error.retry_after(), ..CallFailure::new(WaitOn::Harness, message) }
}
