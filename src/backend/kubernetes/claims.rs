//! The effects that concern a persistent run's claim, and the list that finds strays.

use std::time::Duration;

use domain::lifecycle::{
    CallFailure, ClaimRequest, Effect, EffectRequest, EffectResult, Failure, PodObservation, StartBlocker, WaitOn,
};
use domain::text::{encode_component, excerpt};
use http::Method;
use kube::ApiCall;
use kube::claim::Claim;
use kube::pod::Pod;
use serde::de::IgnoredAny;
use serde_json::json;

use super::events::list_events;
use super::pod_spec::claim_manifest;
use super::pod_status::MAX_TEXT_CHARS;
use super::pods::{CREATE, cluster_failure, is_missing, refused_create};
use super::{CONTROL, Cluster, WatchUpdate};

const LIST_INTERVAL: Duration = Duration::from_mins(5);
/// The reasons of the Events that say why a claim has no volume, the most telling first.
const UNBOUND_REASONS: [&str; 3] = ["ProvisioningFailed", "FailedBinding", "ExternalProvisioning"];
const ROLE_REMEDY: &str = "Persistent runs need create, get, list and delete on persistentvolumeclaims: \
    run the set-up again, with `edgepool connect --setup`";

impl Cluster {
    pub(super) async fn perform_on_claim(&self, request: &EffectRequest, claim: &ClaimRequest) -> EffectResult {
        match request.effect {
            Effect::CreateClaim => self.create_claim(request, claim).await,
            Effect::DeleteClaim => self.delete_claim(claim).await.unwrap_or_else(EffectResult::Failed),
            _ => self.get_claim(claim).await.unwrap_or_else(EffectResult::Failed),
        }
    }

    /// It may be repeated, as the name stays the same.
    async fn create_claim(&self, request: &EffectRequest, claim: &ClaimRequest) -> EffectResult {
        let manifest = claim_manifest(&self.config, &claim.name, &self.owner_label, request.run.as_ref());
        let error = match self.client.json(ApiCall::new(Method::POST, self.claims_path()).json(&manifest), CREATE).await
        {
            Ok(created) => return seen(created),
            Err(error) => error,
        };
        match refused_create(&error) {
            _ if error.is(409) => match self.read_claim(claim).await {
                Ok(Some(found)) => seen(found),
                Ok(None) => EffectResult::NotSent(cluster_failure(&error)),
                Err(failure) => EffectResult::NotSent(failure),
            },
            // A full quota for storage must not hold up the pods that need none.
            EffectResult::QuotaExceeded(message) => EffectResult::NotSent(CallFailure::new(WaitOn::Quota, message)),
            EffectResult::CannotStart(Failure { message, .. }) => {
                let is_role = error.is(403) && error.to_string().contains("cannot create resource");
                let message = if is_role { format!("{error}. {ROLE_REMEDY}") } else { message };
                EffectResult::CannotStart(Failure::permanent("ClaimRejected", &message))
            }
            other => other,
        }
    }

    async fn get_claim(&self, claim: &ClaimRequest) -> Result<EffectResult, CallFailure> {
        if let Some(pod) = &claim.unseen_pod {
            match self.client.json::<Pod>(ApiCall::get(self.pod_path(pod)), CONTROL).await {
                Err(error) if is_missing(&error) => {}
                Err(error) => return Err(cluster_failure(&error)),
                Ok(_) => {
                    let message =
                        format!("the run's earlier pod {pod} is still there, and two pods never share a claim");
                    return Err(CallFailure::new(WaitOn::Volume, message));
                }
            }
        }
        Ok(self.read_claim(claim).await?.map_or(EffectResult::ClaimNotFound, seen))
    }

    async fn delete_claim(&self, claim: &ClaimRequest) -> Result<EffectResult, CallFailure> {
        let only_this_claim = json!({"preconditions": {"uid": claim.uid}});
        let call = ApiCall::new(Method::DELETE, self.claim_path(claim)).json(&only_this_claim);
        match self.client.json::<IgnoredAny>(call, CONTROL).await {
            Ok(_) => Ok(EffectResult::Done),
            Err(error) if is_missing(&error) => Ok(EffectResult::ClaimNotFound),
            // If the UID precondition failed, the name now belongs to another claim.
            Err(error) if error.is(409) => match self.read_claim(claim).await? {
                Some(found) if Some(&found.metadata.uid) == claim.uid.as_ref() => Err(cluster_failure(&error)),
                other => Ok(other.map_or(EffectResult::ClaimNotFound, seen)),
            },
            Err(error) => Err(cluster_failure(&error)),
        }
    }

    /// For a pod that has no node. The scheduler says only that its claim is unbound, and the claim's Events say why.
    pub(super) async fn explain_unbound(&self, claim: &ClaimRequest, pod: &PodObservation) -> Option<EffectResult> {
        if self.read_claim(claim).await.ok()?.is_some_and(|found| found.status.phase == "Bound") {
            return Some(EffectResult::ClaimUnbound(None));
        }
        let subject = ("PersistentVolumeClaim", claim.name.as_str());
        let events = list_events(&self.client, &self.config.namespace, subject, CONTROL).await.unwrap_or_default();
        let event = UNBOUND_REASONS.iter().find_map(|reason| events.iter().rfind(|event| event.reason == *reason));
        let of_event = event.map(|event| format!("{}: {}", event.reason, self.client.redact(&event.message)));
        let is_about_claim =
            |it: &&StartBlocker| it.on == WaitOn::Volume || it.message.to_lowercase().contains("persistentvolumeclaim");
        let of_scheduler = pod.blocker.as_ref().filter(is_about_claim).map(|blocker| blocker.message.clone());
        Some(EffectResult::ClaimUnbound(of_event.or(of_scheduler).map(|reason| excerpt(&reason, MAX_TEXT_CHARS))))
    }

    /// Reports each claim that has the workspace's label, again and again. It returns at once without `storage`.
    pub async fn list_claims(&self, report: &dyn Fn(WatchUpdate)) {
        let take = |Claim { metadata, .. }| {
            if self.has_our_label(&metadata) {
                report(WatchUpdate::Claim { name: metadata.name, uid: metadata.uid });
            }
        };
        while self.config.storage.is_some() {
            // A failure only delays the removal of strays until the next list.
            self.list_labelled(&self.claims_path(), take).await.ok();
            self.client.outbound.host.sleep(LIST_INTERVAL).await;
        }
    }

    /// `None` also for a claim of that name that is somebody else's.
    async fn read_claim(&self, claim: &ClaimRequest) -> Result<Option<Claim>, CallFailure> {
        let is_ours = |it: &Claim| Some(&it.metadata.uid) == claim.uid.as_ref() || self.has_our_label(&it.metadata);
        match self.client.json::<Claim>(ApiCall::get(self.claim_path(claim)), CONTROL).await {
            Ok(found) => Ok(Some(found).filter(is_ours)),
            Err(error) if is_missing(&error) => Ok(None),
            Err(error) => Err(cluster_failure(&error)),
        }
    }

    fn claims_path(&self) -> String {
        format!("/api/v1/namespaces/{}/persistentvolumeclaims", self.config.namespace)
    }

    fn claim_path(&self, claim: &ClaimRequest) -> String {
        format!("{}/{}", self.claims_path(), encode_component(&claim.name))
    }
}

fn seen(Claim { metadata, .. }: Claim) -> EffectResult {
    EffectResult::ClaimSeen { uid: metadata.uid, is_deleting: metadata.deletion_timestamp.is_some() }
}
