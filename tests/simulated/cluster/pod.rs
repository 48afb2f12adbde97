//! A pod's real state, and the status that the apiserver shows, which can lag behind it.

use std::collections::BTreeMap;

use domain::time::Timestamp;
use serde_json::{Value, json};

use super::harness::Harness;

/// How a new pod's start goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boot {
    Normal,
    /// The harness listens only some seconds after its container started.
    ListensLate,
    NeverListens,
    PullFailsOnce,
    PullFails,
    InvalidImage,
    MissingSecret,
    /// A Secret that it mounts does not exist. This and the next three show only as `ContainerCreating`.
    MissingVolume,
    /// The Secret appears after 5 s, and then the pull takes a minute.
    VolumeAppears,
    NoSandbox,
    SlowPull,
    InitKilled,
    /// The kubelet refuses the pod that the scheduler sent it.
    Rejected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Death {
    OutOfMemory,
    Exit(i32),
    /// The harness exits, but an injected sidecar keeps the pod in the phase `Running`.
    ExitBesideSidecar,
    /// By the kubelet.
    Evicted,
    /// By the kubelet, which says so only in an Event.
    OverStorageLimit,
    /// Through the eviction API.
    Drained,
    /// By someone else's `kubectl delete`.
    Deleted,
    /// The pod collector fails the pod of a node that is gone, then deletes it.
    NodeRemoved,
    /// Deleted with no grace period.
    Vanished,
    Deadline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Created,
    Unschedulable { has_unbound_claim: bool },
    Waiting { reason: &'static str, message: &'static str },
    Running,
    InitKilled,
    Rejected,
    Ended(Death),
}

pub const NO_ROOM: &str = "0/1 nodes are available: 1 Insufficient cpu.";
const UNBOUND_CLAIM: &str = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.";

pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub manifest: Value,
    pub boot: Boot,
    pub stage: Stage,
    pub harness: Harness,
    pub created_at: Timestamp,
    pub placed_at: Option<Timestamp>,
    /// When its processes ended, which the stage shows later.
    pub death: Option<(Timestamp, Death)>,
    /// When the apiserver first showed that it has ended, or is being deleted.
    pub end_shown_at: Option<Timestamp>,
    /// When the first delete from edgepool arrived.
    pub delete_received_at: Option<Timestamp>,
    pub terminating_since: Option<Timestamp>,
    pub gone_at: Option<Timestamp>,
    pub sidecar_restarts: u32,
    /// The reason and the message of each of its Events.
    pub events: Vec<(&'static str, &'static str)>,
    /// The object as it was last published.
    pub json: String,
    spec_json: String,
}

impl Pod {
    pub fn new(namespace: &str, uid: String, manifest: Value, boot: Boot, harness: Harness, now: Timestamp) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: manifest["metadata"]["name"].as_str().unwrap().to_owned(),
            spec_json: short_spec(&manifest["spec"]).to_string(),
            uid,
            manifest,
            boot,
            stage: Stage::Created,
            harness,
            created_at: now,
            placed_at: None,
            death: None,
            end_shown_at: None,
            delete_received_at: None,
            terminating_since: None,
            gone_at: None,
            sidecar_restarts: 0,
            events: Vec::new(),
            json: String::new(),
        }
    }

    /// Whether a quota counts it.
    pub fn is_active(&self) -> bool {
        self.gone_at.is_none() && matches!(self.phase(), "Pending" | "Running")
    }

    pub fn has_address(&self) -> bool {
        match self.stage {
            Stage::Created | Stage::Unschedulable { .. } | Stage::Rejected => false,
            Stage::Waiting { reason, .. } => reason != "ContainerCreating",
            Stage::Running | Stage::InitKilled | Stage::Ended(_) => true,
        }
    }

    pub fn matches(&self, selector: &BTreeMap<String, String>) -> bool {
        selector.iter().all(|(key, value)| self.manifest["metadata"]["labels"][key] == *value)
    }

    pub fn phase(&self) -> &'static str {
        match self.stage {
            Stage::Created | Stage::Unschedulable { .. } | Stage::Waiting { .. } => "Pending",
            Stage::Running | Stage::Ended(Death::ExitBesideSidecar) => "Running",
            Stage::Ended(Death::Exit(0) | Death::OverStorageLimit | Death::Deleted | Death::Drained) => "Succeeded",
            Stage::InitKilled | Stage::Rejected | Stage::Ended(_) => "Failed",
        }
    }

    pub fn render(&mut self, version: u64) {
        let labels = &self.manifest["metadata"]["labels"];
        let mut metadata = json!({"name": self.name, "namespace": self.namespace, "uid": self.uid, "labels": labels});
        metadata["resourceVersion"] = version.to_string().into();
        metadata["creationTimestamp"] = date(self.created_at).into();
        if let Some(since) = self.terminating_since {
            metadata["deletionTimestamp"] = date(since).into();
        }
        let node = if self.placed_at.is_some() { r#""nodeName":"node-1","# } else { "" };
        let (spec, status) = (self.spec_json.strip_prefix('{').unwrap(), self.status());
        self.json = format!(
            r#"{{"kind":"Pod","apiVersion":"v1","metadata":{metadata},"spec":{{{node}{spec},"status":{status}}}"#
        );
    }

    fn status(&self) -> Value {
        let mut status = json!({"phase": self.phase()});
        if let Some((reason, message)) = self.failure() {
            (status["reason"], status["message"]) = (reason.into(), message.into());
        }
        if self.has_address() {
            status["podIP"] = "10.244.0.9".into();
        }
        match self.stage {
            Stage::Created | Stage::Rejected => {}
            Stage::Unschedulable { has_unbound_claim } => {
                let message = if has_unbound_claim { UNBOUND_CLAIM } else { NO_ROOM };
                status["conditions"] =
                    json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]);
            }
            _ => self.add_containers(&mut status),
        }
        status
    }

    fn add_containers(&self, status: &mut Value) {
        let ready = if self.stage == Stage::Running { "True" } else { "False" };
        let mut conditions =
            vec![json!({"type": "Ready", "status": ready}), json!({"type": "PodScheduled", "status": "True"})];
        let disruption = match self.death {
            Some((_, Death::Drained)) => Some(("EvictionByEvictionAPI", "Eviction API: evicting")),
            Some((_, Death::NodeRemoved)) if self.stage == Stage::Ended(Death::NodeRemoved) => {
                Some(("DeletionByPodGC", "PodGC: node no longer exists"))
            }
            _ => None,
        };
        conditions.extend(disruption.map(
            |(reason, message)| json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "message": message}),
        ));
        status["conditions"] = conditions.into();

        let mut containers = vec![container("executor", self.harness_state())];
        if self.stage == Stage::Ended(Death::ExitBesideSidecar) {
            containers.insert(0, container("injected-proxy", json!({"running": {}})));
        }
        status["containerStatuses"] = containers.into();
        if self.stage == Stage::InitKilled {
            status["initContainerStatuses"] = json!([container("setup", terminated(137, "Error"))]);
        } else if self.sidecar_restarts > 0 {
            let mut sidecar = container("effector", json!({"running": {}}));
            (sidecar["restartCount"], sidecar["lastState"]) = (self.sidecar_restarts.into(), terminated(2, "Error"));
            status["initContainerStatuses"] = json!([sidecar]);
        }
    }

    fn harness_state(&self) -> Value {
        match self.stage {
            Stage::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
            Stage::InitKilled => json!({"waiting": {"reason": "PodInitializing"}}),
            Stage::Ended(Death::OutOfMemory) => terminated(137, "OOMKilled"),
            Stage::Ended(Death::Evicted) => terminated(137, "ContainerStatusUnknown"),
            Stage::Ended(
                Death::Exit(0) | Death::OverStorageLimit | Death::Deleted | Death::Drained | Death::Deadline,
            ) => terminated(0, "Completed"),
            Stage::Ended(Death::Exit(code)) => terminated(code, "Error"),
            Stage::Ended(Death::ExitBesideSidecar) => terminated(1, "Error"),
            // Without its node, no kubelet reports that the container ended.
            _ => json!({"running": {}}),
        }
    }

    fn failure(&self) -> Option<(&'static str, &'static str)> {
        match self.stage {
            Stage::Rejected => Some(("OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu")),
            Stage::Ended(Death::Evicted) => Some(("Evicted", "The node was low on resource: memory.")),
            Stage::Ended(Death::Deadline) => {
                Some(("DeadlineExceeded", "Pod was active on the node longer than the specified deadline"))
            }
            _ => None,
        }
    }
}

/// Only the fields that edgepool reads back. Parsing whole specs would take most of the simulation's time.
fn short_spec(spec: &Value) -> Value {
    let harness = &spec["containers"][0];
    let resources = harness.get("resources").cloned().unwrap_or_else(|| json!({}));
    let env = harness.get("env").cloned().unwrap_or_else(|| json!([]));
    let image = harness["image"].as_str().unwrap_or_default();
    let container = json!({"name": "executor", "image": image, "resources": resources, "env": env});
    json!({"activeDeadlineSeconds": spec["activeDeadlineSeconds"], "containers": [container]})
}

fn container(name: &str, state: Value) -> Value {
    let mut status = json!({"name": name, "ready": state["running"].is_object(), "restartCount": 0, "lastState": {}});
    status["state"] = state;
    status
}

fn terminated(code: i32, reason: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason}})
}

fn date(time: Timestamp) -> String {
    chrono::DateTime::from_timestamp_millis(time.0).unwrap().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
