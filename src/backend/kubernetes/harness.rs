//! The effects that go to the harness.
//!
//! The proxy's errors and the pod's answers look alike, and the pod is untrusted. So after any failure the pod is read
//! from the apiserver, and only that answer decides whether the pod or the token is at fault.

use std::time::Duration;

use domain::ids::JobId;
use domain::job_spec::RawObject;
use domain::lifecycle::{CallFailure, EffectRequest, EffectResult, Failure, JobOutcome, Report, WaitOn};
use domain::text::encode_component;
use host::outbound::{Answer, Budget, CallError, Lane};
use http::Method;
use kube::{KubeError, Status};
use protocol::{HEALTH_PATH, Health, JOB_PATH_PREFIX, JOBS_PATH, JobAccepted, channel, harness_job_id};
use serde::de::DeserializeOwned;

use super::pods::cluster_failure;
use super::proxy::{Exchange, HarnessCall, is_blocked, is_harness_refusal, is_harness_success};
use super::{CONTROL, Cluster};
use crate::backend::output::output_size;
use crate::backend::{BeginSend, cap_capabilities, lane_of, spec_unreadable};

/// A call to a pod that has just died hangs for 30 s, and a harness takes up to 6 s to stop a job.
const CALL_TIME: Duration = Duration::from_secs(10);
const HEALTH_CHECK_TIME: Duration = Duration::from_secs(3);
const MAX_PARSED_BYTES: usize = 64 << 10;

pub(super) fn call<'a>(request: &'a EffectRequest, method: Method, path: &'a str, time: Duration) -> HarnessCall<'a> {
    HarnessCall {
        pod_name: &request.pod_name,
        method,
        path,
        job: None,
        json: None,
        budget: Budget::new(lane_of(request), time),
    }
}

/// The reference harness adds the job's view to its answer to a stop.
fn ended_view_in(stopped: &Answer) -> Option<Report> {
    let fields: RawObject = serde_json::from_slice(&stopped.body).ok().filter(|_| is_harness_success(stopped))?;
    Report::parse(fields.get("view")?.get().as_bytes()).ok().filter(|report| report.outcome.is_some())
}

fn job_path(job: &JobId) -> String {
    format!("{JOB_PATH_PREFIX}{}", encode_component(&harness_job_id(job.as_str())))
}

impl Cluster {
    pub(super) async fn check_health(&self, request: &EffectRequest) -> Vec<EffectResult> {
        if self.channels.is_open(&request.pod_name) {
            return vec![EffectResult::Done];
        }
        let call = call(request, Method::GET, HEALTH_PATH, HEALTH_CHECK_TIME);
        let exchange = self.call_harness(&call).await;
        match &exchange {
            // A server without this route is listening too, and its answer to the job will say more.
            Ok(answer) if is_harness_success(answer) || is_harness_refusal(answer) => (!lists_channel(answer))
                .then_some(EffectResult::NoChannel)
                .into_iter()
                .chain([EffectResult::Done])
                .collect(),
            _ if is_not_listening(&exchange) => {
                vec![EffectResult::Failed(self.harness_failure(&call, &exchange))]
            }
            _ => self.diagnose(request, &exchange, "get", self.harness_failure(&call, &exchange)).await,
        }
    }

    pub(super) async fn send_job(
        &self,
        request: &EffectRequest,
        job: &JobId,
        is_first: bool,
        begin_send: BeginSend,
    ) -> Vec<EffectResult> {
        let has_channel = self.channels.is_open(&request.pod_name);
        let permit = if has_channel { None } else { Some(self.client.outbound.reserve(lane_of(request)).await) };
        let Some(spec) = begin_send.await else {
            drop(permit);
            // A job that may have been sent can still be polled without its spec.
            return if is_first { vec![spec_unreadable()] } else { self.poll_job(request, job).await };
        };
        let budget = Budget::new(if has_channel { lane_of(request) } else { Lane::Reserved }, CALL_TIME);
        let call = HarnessCall { job: Some(&spec), budget, ..call(request, Method::POST, JOBS_PATH, CALL_TIME) };
        let exchange = self.call_harness(&call).await;
        let refusal = match &exchange {
            Ok(answer) if is_harness_success(answer) => {
                let accepted = EffectResult::JobAccepted { capabilities: capabilities(answer) };
                return output_size(answer).into_iter().chain([accepted]).collect();
            }
            Err(KubeError::Call(error)) if matches!(error.status(), Some(200..300)) => {
                return vec![EffectResult::JobAccepted { capabilities: None }];
            }
            Err(error @ KubeError::Credentials(_)) => return vec![EffectResult::NotSent(cluster_failure(error))],
            Ok(answer) if is_blocked(answer) => {
                return vec![EffectResult::NotSent(self.harness_failure(&call, &exchange))];
            }
            // A harness answers 202 for a job that it knows, so a refusal shows that no earlier post started it. A 401
            // does not show that, because the secret is checked first.
            Ok(answer) if is_harness_refusal(answer) && (is_first || answer.status != 401) => {
                let hint = if answer.status == 404 { " (does its image serve this kind of job?)" } else { "" };
                Some(format!("the harness refused the job{hint}: {}", self.quote(&call, answer)))
            }
            _ => None,
        };
        let failure = self.harness_failure(&call, &exchange);
        // A spec can be 1 MiB, and the permit is what limits how many are in memory.
        drop((spec, permit));
        if let Some(message) = refusal {
            let outcome = JobOutcome::failed(Failure::permanent("HarnessRejected", &message));
            return self.if_pod_is_alive(request, EffectResult::JobEnded(outcome)).await;
        }
        let mut results = self.diagnose(request, &exchange, "create", failure).await;
        // RBAC stopped the only post, so the job certainly never started.
        if is_first && let Some(EffectResult::CannotStart(failure)) = results.last() {
            results.insert(0, EffectResult::JobEnded(JobOutcome::failed(failure.clone())));
        }
        results
    }

    pub(super) async fn poll_job(&self, request: &EffectRequest, job: &JobId) -> Vec<EffectResult> {
        let path = job_path(job);
        let call = call(request, Method::GET, &path, CALL_TIME);
        let exchange = self.call_harness(&call).await;
        let bad_answer = match &exchange {
            Ok(answer) if is_harness_success(answer) => match Report::parse(&answer.body) {
                Ok(report) => {
                    return output_size(answer).into_iter().chain([EffectResult::JobReported(report)]).collect();
                }
                Err(fault) => Some(("BadAnswer", format!("the harness's view of the job is {fault}"))),
            },
            Ok(answer) if is_unknown_job(answer) => {
                Some(("JobForgotten", "the pod lives, but its harness no longer knows the job".to_owned()))
            }
            Err(KubeError::Call(CallError::TooLarge { limit, .. })) => {
                Some(("BadAnswer", format!("the harness's view of the job is larger than {limit} bytes")))
            }
            _ => None,
        };
        let mut failure = self.harness_failure(&call, &exchange);
        if let Some((reason, message)) = bad_answer {
            failure.bad_answer = Some(Box::new(Failure::permanent(reason, &message)));
            failure.message = message;
        }
        self.diagnose(request, &exchange, "get", failure).await
    }

    pub(super) async fn stop_job(&self, request: &EffectRequest, job: &JobId) -> Vec<EffectResult> {
        let path = job_path(job);
        let stop = call(request, Method::DELETE, &path, CALL_TIME);
        let exchange = self.call_harness(&stop).await;
        let failure = self.harness_failure(&stop, &exchange);
        let Some(stopped) = exchange.as_ref().ok().filter(|it| is_harness_success(it) || is_harness_refusal(it)) else {
            return self.diagnose(request, &exchange, "delete", failure).await;
        };
        if let Some(report) = ended_view_in(stopped) {
            let results = [EffectResult::Done].into_iter().chain(output_size(stopped));
            return results.chain([EffectResult::JobReported(report)]).collect();
        }
        // Only the job's view confirms a stop. If the harness cannot stop jobs, this one may still end by itself.
        let view = self.call_harness(&call(request, Method::GET, &path, CALL_TIME)).await.ok();
        if is_unknown_job(stopped) && view.as_ref().is_some_and(is_unknown_job) {
            return self.if_pod_is_alive(request, EffectResult::JobNotFound(failure)).await;
        }
        let view = view.filter(is_harness_success);
        let report = view.as_ref().and_then(|view| Report::parse(&view.body).ok());
        let mut results = if is_harness_success(stopped) {
            vec![EffectResult::Done]
        } else {
            self.diagnose(request, &exchange, "delete", failure).await
        };
        results.extend(view.as_ref().and_then(output_size));
        results.extend(report.map(EffectResult::JobReported));
        results
    }

    /// Returns `result` only if the apiserver shows the pod alive. A dead pod's address may belong to another pod.
    pub(super) async fn if_pod_is_alive(&self, request: &EffectRequest, result: EffectResult) -> Vec<EffectResult> {
        match self.get_pod(request).await {
            Ok(EffectResult::PodSeen(seen)) if seen.failure.is_none() => vec![EffectResult::PodSeen(seen), result],
            Ok(dead) => vec![dead],
            Err(failure) => vec![EffectResult::Failed(failure)],
        }
    }

    /// After a failed call, asks the apiserver about the pod, and whether the token may use `verb` on the proxy.
    pub(super) async fn diagnose(
        &self,
        request: &EffectRequest,
        exchange: &Exchange,
        verb: &str,
        failure: CallFailure,
    ) -> Vec<EffectResult> {
        if let Err(error @ KubeError::Call(CallError::SubrequestLimit)) = exchange {
            return vec![EffectResult::NotSent(cluster_failure(error))];
        }
        let pod = match self.get_pod(request).await {
            Ok(pod) => pod,
            Err(outage) => {
                let retry_after = outage.retry_after.max(failure.retry_after);
                return vec![EffectResult::Failed(CallFailure { retry_after, ..outage })];
            }
        };
        let namespace = &self.config.namespace;
        let is_forbidden = exchange.as_ref().is_ok_and(|answer| answer.status == 403)
            && self.client.is_allowed(namespace, verb, "pods/proxy", CONTROL).await == Ok(false);
        if !is_forbidden {
            return vec![pod, EffectResult::Failed(failure)];
        }
        let message = format!(
            "RBAC does not let the token {verb} pods/proxy in namespace {namespace}. Grant the Role of deploy/rbac.yaml."
        );
        // This is blamed on the harness, not the cluster, so that a stop that RBAC forbids ends with the pod's deletion.
        let mut results = vec![pod, EffectResult::Failed(CallFailure::new(WaitOn::Harness, &message))];
        if verb != "delete" {
            results.push(EffectResult::CannotStart(Failure::permanent("PodRejected", &message)));
        }
        results
    }
}

/// The proxy answers so while the harness is not listening yet. That is normal, so the pod need not be read.
pub(super) fn is_not_listening(exchange: &Exchange) -> bool {
    exchange.as_ref().is_ok_and(|answer| matches!(answer.status, 400 | 503) && Status::parse(&answer.body).is_some())
}

fn is_unknown_job(answer: &Answer) -> bool {
    answer.status == 404 && is_harness_refusal(answer)
}

fn capabilities(answer: &Answer) -> Option<Vec<String>> {
    parse_if_small::<JobAccepted>(answer)?.capabilities.map(cap_capabilities)
}

fn lists_channel(answer: &Answer) -> bool {
    let features = parse_if_small::<Health>(answer).and_then(|health| health.features);
    features.unwrap_or_default().iter().any(|name| name == channel::FEATURE)
}

/// Parsed JSON takes many times the memory of its text.
fn parse_if_small<T: DeserializeOwned>(answer: &Answer) -> Option<T> {
    serde_json::from_slice(Some(&answer.body).filter(|body| body.len() <= MAX_PARSED_BYTES)?).ok()
}
