//! Releasing every run, and giving up on pods. Removing the connection and deleting the workspace both need these.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use domain::ids::RunId;
use domain::time::Timestamp;
use host::Host;
use serde::Serialize;

use super::{Caller, ServiceError};
use crate::engine::{Engine, EngineError, State};
use crate::store::{self, Store, StoreError};

/// Longer than one call to the apiserver may take.
const TIME_TO_DELETE: Duration = Duration::from_secs(15);
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_PODS_LISTED: usize = 10_000;

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ObjectKind {
    Claim,
}

/// A pod or a claim that edgepool gave up deleting. It may still exist.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AbandonedPod {
    /// The name of the pod, or of the claim.
    pod: String,
    /// Absent for a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<ObjectKind>,
    /// Absent for a run in a manifest pool, whose jobs could not be released.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    at: Timestamp,
    /// Why it could not be deleted.
    message: String,
}

impl From<store::abandoned::AbandonedPod> for AbandonedPod {
    fn from(pod: store::abandoned::AbandonedPod) -> Self {
        let kind = pod.is_claim.then_some(ObjectKind::Claim);
        Self { pod: pod.name, kind, namespace: pod.namespace, run_id: pod.run, at: pod.at, message: pod.message }
    }
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ForcedRemoval {
    /// Those given up now, and in the last 7 days.
    abandoned_pods: Vec<AbandonedPod>,
    /// A command that deletes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    kubectl: Option<String>,
}

impl ForcedRemoval {
    fn new(abandoned_pods: Vec<AbandonedPod>) -> Self {
        let mut by_namespace = BTreeMap::<_, Vec<&str>>::new();
        for (namespace, it) in abandoned_pods.iter().filter_map(|it| Some((it.namespace.as_ref()?, it))) {
            by_namespace.entry((namespace, it.kind.map_or("pod", |_| "pvc"))).or_default().push(&it.pod);
        }
        let commands = by_namespace.iter().map(|((namespace, kind), names)| {
            format!("kubectl delete {kind} {} --namespace {namespace} --ignore-not-found", names.join(" "))
        });
        Self { kubectl: commands.reduce(|all, next| format!("{all}; {next}")), abandoned_pods }
    }
}

#[derive(Clone)]
pub(super) struct Removal {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
}

impl Removal {
    pub fn new(host: Rc<dyn Host>, store: Store, engine: Rc<Engine>) -> Self {
        Self { host, store, engine }
    }

    /// Releases every run and removes the connection. `then` follows with no other request in between.
    pub async fn disconnect(
        &self,
        caller: &Caller,
        why: &str,
        then: impl Fn(&mut State) -> Result<(), StoreError>,
    ) -> Result<(), ServiceError> {
        let release_batch = |state: &mut State| -> Result<bool, ServiceError> {
            let is_done = state.disconnect_some(&caller.actor(), why)?;
            if is_done {
                then(state)?;
            }
            Ok(is_done)
        };
        while !self.engine.update(release_batch)? {
            // Lets other requests run.
            self.host.sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// Waits until no deletion has made progress for 15 s, and then gives up on the pods that are left.
    pub async fn give_up(&self) -> Result<ForcedRemoval, ServiceError> {
        match self.wait_then_abandon().await {
            // A deleted workspace is erased once its last pod is gone.
            Err(EngineError::UnknownWorkspace) => Ok(ForcedRemoval::default()),
            abandoned => Ok(ForcedRemoval::new(abandoned?)),
        }
    }

    async fn wait_then_abandon(&self) -> Result<Vec<AbandonedPod>, EngineError> {
        let count_stuck = |state: &State| Ok(state.leftovers().filter(|(.., leftover)| leftover.is_stuck()).count());
        let (mut fewest, mut deadline) = (self.engine.read(count_stuck)?, self.host.now() + TIME_TO_DELETE);
        while fewest > 0 && self.host.now() < deadline {
            self.host.sleep(CHECK_INTERVAL).await;
            // Thousands of deletes take more than 15 s even on a healthy cluster, so progress restarts the wait.
            let stuck = self.engine.read(count_stuck)?;
            if stuck < fewest {
                (fewest, deadline) = (stuck, self.host.now() + TIME_TO_DELETE);
            }
        }
        self.engine.update(|state| {
            state.abandon_stuck_leftovers()?;
            Ok(domain::convert::each(self.store.abandoned_pods(self.host.now(), MAX_PODS_LISTED)?))
        })
    }
}
