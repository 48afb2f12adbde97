//! The first check of a pod that has mirrors. It takes the place of the health check, so it adds no round trip.

use std::time::Duration;

use domain::lifecycle::source::{CHECKOUT_FAILED, CLONE_FAILED, REF_NOT_FOUND, ReposReady};
use domain::lifecycle::{CallFailure, EffectRequest, EffectResult, Failure, WaitOn};
use domain::text::excerpt;
use host::outbound::Answer;
use http::Method;
use protocol::repos::{Checkout, PATH, Reason, Request, Status};
use serde_json::json;

use super::Cluster;
use super::harness::{call, is_not_listening};
use super::proxy::{HarnessCall, is_harness_refusal, is_harness_success};

/// The harness holds the first request for up to a second.
const CALL_TIME: Duration = Duration::from_secs(4);
/// These are stored with the run, and the pod is untrusted.
const MAX_NOTICES: usize = 20;
const MAX_MESSAGE_CHARS: usize = 500;

impl Cluster {
    /// A claimed warm pod has its mirrors already.
    pub(super) fn waits_for_repos(&self, request: &EffectRequest) -> bool {
        request.is_starting && !self.config.repos.is_empty() && (request.source.is_some() || !request.was_warm)
    }

    pub(super) async fn check_repos(&self, request: &EffectRequest) -> Vec<EffectResult> {
        let checkout = request.source.as_ref().map(|source| Checkout {
            repo: source.repo.clone(),
            git_ref: source.git_ref.clone(),
            fetches_again: request.was_warm,
            is_persistent: request.claim.is_some(),
        });
        let body = json!(Request { checkout });
        let call = HarnessCall { json: Some(&body), ..call(request, Method::POST, PATH, CALL_TIME) };
        let exchange = self.call_over_http(&call).await;
        match exchange.as_ref().ok().and_then(read_status) {
            Some(ready @ EffectResult::ReposReady(_)) => vec![ready, EffectResult::Done],
            Some(failed @ EffectResult::CannotStart(_)) => self.if_pod_is_alive(request, failed).await,
            Some(waiting) => vec![waiting],
            None if is_not_listening(&exchange) => vec![EffectResult::Failed(self.harness_failure(&call, &exchange))],
            None => self.diagnose(request, &exchange, "create", self.harness_failure(&call, &exchange)).await,
        }
    }
}

/// `None` if the answer is not the harness's.
pub fn read_status(answer: &Answer) -> Option<EffectResult> {
    if answer.status == 404 && is_harness_refusal(answer) {
        let message = "the harness is too old for repos; set harnessImage to builtin, or to a newer image";
        return Some(EffectResult::CannotStart(Failure::permanent(CLONE_FAILED, message)));
    }
    let shorten = |text: &String| excerpt(text, MAX_MESSAGE_CHARS);
    Some(match serde_json::from_slice(&answer.body).ok().filter(|_| is_harness_success(answer))? {
        Status::Waiting { message } => EffectResult::Failed(CallFailure::new(WaitOn::Repository, shorten(&message))),
        Status::Ready { commit, notices } => EffectResult::ReposReady(ReposReady {
            commit: commit.filter(|id| id.len() <= 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit())),
            notices: notices.iter().take(MAX_NOTICES).map(shorten).collect(),
        }),
        Status::Failed { reason, message } => EffectResult::CannotStart(match reason {
            Reason::Clone => Failure::retryable(CLONE_FAILED, &message),
            Reason::UnknownRef => Failure::permanent(REF_NOT_FOUND, &message),
            Reason::Checkout => Failure::permanent(CHECKOUT_FAILED, &message),
        }),
    })
}
