//! The effects that concern the pod itself, and so need only the apiserver.

use std::time::Duration;

use domain::lifecycle::{CallFailure, EffectResult, Failure, WaitOn};
use host::outbound::{Budget, CallError, Lane};
use http::Method;
use kube::pod::Pod;
use kube::{ApiCall, KubeError, Refusal};
use serde::de::IgnoredAny;
use serde_json::json;

use super::observe::observe;
use super::pod_spec::{NewPod, pod_manifest};
use super::{CONTROL, Cluster, builtin, pods_path};
use crate::config::builtin::NoCatalog;
use domain::lifecycle::EffectRequest;

/// Admission webhooks can be slow, and a create that times out leaves a name to watch for five minutes.
pub(super) const CREATE: Budget = Budget::new(Lane::Control, Duration::from_secs(30));

impl Cluster {
    pub(super) async fn create_pod(&self, request: &EffectRequest) -> EffectResult {
        let config = match builtin::resolve(&self.config, &self.client.outbound).await {
            Ok(config) => config,
            Err(why @ NoCatalog::Unreadable(_)) => {
                return EffectResult::NotSent(CallFailure::new(WaitOn::Image, why.to_string()));
            }
            Err(why) => return EffectResult::CannotStart(Failure::permanent("InvalidImage", &why.to_string())),
        };
        let pod = NewPod {
            name: &request.pod_name,
            owner_label: &self.owner_label,
            run: request.run.as_ref(),
            variant: &request.variant,
            harness_secret: &self.harness_secret(&request.pod_name),
            lifetime: request.lifetime,
            claim: request.claim.as_ref(),
            preferred_nodes: &request.preferred_nodes,
        };
        let call = ApiCall::new(Method::POST, pods_path(&self.config.namespace)).json(&pod_manifest(&config, &pod));
        match self.client.json(call, CREATE).await {
            Ok(pod) => EffectResult::PodSeen(Box::new(observe(&pod))),
            Err(error) => refused_create(&error),
        }
    }

    pub(super) async fn get_pod(&self, request: &EffectRequest) -> Result<EffectResult, CallFailure> {
        match self.client.json::<Pod>(ApiCall::get(self.pod_path(&request.pod_name)), CONTROL).await {
            Ok(pod) if self.is_ours(&pod, request) => Ok(EffectResult::PodSeen(Box::new(observe(&pod)))),
            Ok(_) => Ok(EffectResult::PodNotFound),
            Err(error) if is_missing(&error) => Ok(EffectResult::PodNotFound),
            Err(error) => Err(cluster_failure(&error)),
        }
    }

    pub(super) async fn delete_pod(&self, request: &EffectRequest) -> Result<EffectResult, CallFailure> {
        let only_this_pod = json!({"preconditions": {"uid": request.uid}});
        let call = ApiCall::new(Method::DELETE, self.pod_path(&request.pod_name)).json(&only_this_pod);
        match self.client.json::<IgnoredAny>(call, CONTROL).await {
            Ok(_) => Ok(EffectResult::Done),
            Err(error) if is_missing(&error) => Ok(EffectResult::PodNotFound),
            // If the UID precondition failed, the name now belongs to another pod and ours is gone.
            Err(error) if error.is(409) => match self.get_pod(request).await? {
                EffectResult::PodNotFound => Ok(EffectResult::PodNotFound),
                _ => Err(cluster_failure(&error)),
            },
            Err(error) => Err(cluster_failure(&error)),
        }
    }

    fn is_ours(&self, pod: &Pod, request: &EffectRequest) -> bool {
        match &request.uid {
            Some(uid) => pod.metadata.uid == *uid,
            None => self.has_our_label(&pod.metadata),
        }
    }
}

/// Only the apiserver's 404 counts. A gateway that cannot find the cluster answers 404 too.
pub(super) fn is_missing(error: &KubeError) -> bool {
    matches!(error, KubeError::Refused(status) if status.code == 404 && status.reason == "NotFound")
}

/// Returns [`EffectResult::Failed`] if the pod may have been created despite the error.
pub(super) fn refused_create(error: &KubeError) -> EffectResult {
    let failure = cluster_failure(error);
    let status = match error {
        KubeError::Refused(status) => status,
        KubeError::Foreign(foreign) if foreign.hopeless.is_some() || (300..500).contains(&foreign.status) => {
            return EffectResult::NotSent(failure);
        }
        KubeError::Credentials(_) | KubeError::Call(CallError::SubrequestLimit) => {
            return EffectResult::NotSent(failure);
        }
        KubeError::Foreign(_) | KubeError::Call(_) => return EffectResult::Failed(failure),
    };
    match status.refusal() {
        Refusal::QuotaFull => EffectResult::QuotaExceeded(status.message.clone()),
        // These go away with a new token or a short wait.
        Refusal::Unauthenticated => EffectResult::NotSent(failure),
        _ if status.code == 429 || status.reason == "Conflict" => EffectResult::NotSent(failure),
        _ if ["failed calling webhook", "status unknown for quota"]
            .iter()
            .any(|words| status.message.contains(words)) =>
        {
            EffectResult::NotSent(failure)
        }
        Refusal::Busy => EffectResult::Failed(failure),
        _ if matches!(status.code, 408 | 409) => EffectResult::Failed(failure),
        _ => EffectResult::CannotStart(Failure::permanent("PodRejected", &failure.message)),
    }
}

pub(super) fn cluster_failure(error: &KubeError) -> CallFailure {
    let message = format!("{}. {}", error.to_string().trim_end_matches('.'), error.remedy());
    let (retry_after, hopeless) = match error {
        KubeError::Refused(status) => (status.retry_after, None),
        KubeError::Foreign(foreign) => (foreign.retry_after, foreign.hopeless),
        KubeError::Credentials(_) | KubeError::Call(_) => (None, None),
    };
    let unreachable = hopeless.map(|reason| Box::new(Failure::permanent(reason, &message)));
    CallFailure { retry_after, unreachable, ..CallFailure::new(WaitOn::Cluster, message) }
}
