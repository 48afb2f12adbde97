//! Claims: the apiserver's answers, and the finalizer that keeps one while a pod uses it.

use domain::time::Timestamp;
use serde_json::{Value, json};

use super::apiserver::{selector, status};
use super::wire::{Call, Verb};
use super::{Cluster, Pod};
use crate::machine::Served;

pub const NO_CLASS: &str = "storageclass.storage.k8s.io \"fast\" not found";

pub struct Claim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub manifest: Value,
    pub is_bound: bool,
    /// Somebody else's finalizer keeps it.
    pub is_held: bool,
    pub created_at: Timestamp,
    /// When the first delete from edgepool arrived.
    pub delete_received_at: Option<Timestamp>,
    pub terminating_since: Option<Timestamp>,
    pub gone_at: Option<Timestamp>,
}

impl Claim {
    pub fn is_mounted_by(&self, pod: &Pod) -> bool {
        pod.namespace == self.namespace && pod.claim_name() == Some(&self.name)
    }

    fn json(&self) -> Value {
        let mut metadata = json!({"name": self.name, "uid": self.uid, "labels": self.manifest["metadata"]["labels"]});
        metadata["deletionTimestamp"] = self.terminating_since.map(Timestamp::rfc3339).into();
        json!({"metadata": metadata, "status": {"phase": if self.is_bound { "Bound" } else { "Pending" }}})
    }
}

impl Pod {
    pub fn claim_name(&self) -> Option<&str> {
        let volumes = self.manifest["spec"]["volumes"].as_array()?;
        let mut claims = volumes.iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        // The repository cache's claim is the set-up's, and is not modelled.
        claims.find(|name| *name != "edgepool-repos")
    }
}

impl Cluster {
    /// The claims that exist now, by their number.
    pub fn live_claims(&self) -> Vec<usize> {
        self.state().claims.iter().enumerate().filter(|(_, claim)| claim.gone_at.is_none()).map(|(id, _)| id).collect()
    }

    /// Creates a claim directly, as another client of the cluster would.
    pub fn add_claim(&self, namespace: &str, manifest: Value) -> usize {
        let mut state = self.state();
        let claim = Claim {
            namespace: namespace.to_owned(),
            name: manifest["metadata"]["name"].as_str().unwrap().to_owned(),
            uid: format!("claim-uid-{}", state.claims.len()),
            manifest,
            is_bound: !state.lacks_storage_class,
            is_held: false,
            created_at: self.clock.now(),
            delete_received_at: None,
            terminating_since: None,
            gone_at: None,
        };
        state.claims.push(claim);
        state.claims.len() - 1
    }

    pub fn terminate_claim(&self, id: usize) {
        self.state().claims[id].terminating_since.get_or_insert(self.clock.now());
        self.finalize_claims();
    }

    /// Removes the terminating claims that no pod on a node uses.
    pub fn finalize_claims(&self) {
        let state = &mut *self.state();
        for claim in state.claims.iter_mut().filter(|claim| claim.terminating_since.is_some() && !claim.is_held) {
            if !state
                .pods
                .iter()
                .any(|pod| pod.gone_at.is_none() && pod.placed_at.is_some() && claim.is_mounted_by(pod))
            {
                claim.gone_at.get_or_insert(self.clock.now());
            }
        }
    }

    /// Whether the scheduler may place a pod, as far as its claim goes.
    pub(super) fn has_usable_claim(&self, pod: usize) -> bool {
        let state = self.state();
        let (pod, mut claims) = (&state.pods[pod], state.claims.iter());
        pod.claim_name().is_none()
            || claims.any(|it| it.is_mounted_by(pod) && it.is_bound && it.terminating_since.is_none())
    }

    pub(super) fn has_unbound_claim(&self, pod: usize) -> bool {
        let state = self.state();
        state.claims.iter().any(|it| it.is_mounted_by(&state.pods[pod]) && !it.is_bound && it.gone_at.is_none())
    }

    pub(super) fn claim_events(&self, call: &Call, name: &str) -> Served {
        let is_unbound = self.find_claim(&call.namespace, name).is_some_and(|id| !self.state().claims[id].is_bound);
        let event = json!({"involvedObject": {"name": name}, "reason": "ProvisioningFailed", "message": NO_CLASS});
        Served::json(200, &json!({"items": Vec::from_iter(is_unbound.then_some(event))}))
    }

    pub(super) fn answer_about_claims(&self, call: &Call, body: impl FnOnce() -> Value) -> Served {
        let id = match (call.verb, self.find_claim(&call.namespace, &call.claim)) {
            (Verb::ListClaims, _) => {
                let (state, selector) = (self.state(), selector(call));
                let is_listed = |claim: &&Claim| {
                    let labels = &claim.manifest["metadata"]["labels"];
                    claim.gone_at.is_none()
                        && claim.namespace == call.namespace
                        && selector.iter().all(|(key, value)| labels[key] == *value)
                };
                let items: Value = state.claims.iter().filter(is_listed).map(Claim::json).collect();
                return Served::json(200, &json!({"metadata": {}, "items": items}));
            }
            (Verb::CreateClaim, Some(_)) => return status(409, "AlreadyExists", "the claim already exists"),
            (Verb::CreateClaim, None) => self.add_claim(&call.namespace, body()),
            (_, None) => {
                return status(404, "NotFound", &format!("persistentvolumeclaims \"{}\" not found", call.claim));
            }
            (Verb::DeleteClaim, Some(id)) => {
                if call.precondition.as_ref() != Some(&self.state().claims[id].uid) {
                    return status(409, "Conflict", "the UID in the precondition does not match the UID in record");
                }
                self.state().claims[id].delete_received_at.get_or_insert(self.clock.now());
                self.terminate_claim(id);
                id
            }
            (_, Some(id)) => id,
        };
        Served::json(200, &self.state().claims[id].json())
    }

    fn find_claim(&self, namespace: &str, name: &str) -> Option<usize> {
        self.state().claims.iter().position(|it| it.gone_at.is_none() && it.namespace == namespace && it.name == name)
    }
}
