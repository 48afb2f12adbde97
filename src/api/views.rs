//! The HTTP form of the lifecycle's small types. Their doc comments go into the OpenAPI document.

use domain::time::Timestamp;
use domain::{lifecycle as live, same_fields, same_variants};
use serde::Serialize;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Phase {
    /// Waiting for a slot.
    Queued,
    /// Its pod is starting.
    Pending,
    Ready,
    /// A persistent run that has its files and no pod. A resume, a job or a file call gives it one.
    Paused,
    /// A pod ended or never started. If the run had a pod, a new job needs `options.replaceLostPod`.
    Lost,
    /// Released, while its pods are being deleted.
    Terminating,
    Released,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// Waiting for a slot.
    Queued,
    /// Waiting for its pod.
    Starting,
    Running,
    Done,
    /// The harness said so, or the job cannot start.
    Failed,
    /// Its pod ended, or did not start in time. A new job may succeed.
    Lost,
    /// Stopped or released by a caller.
    Cancelled,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum WaitOn {
    Slot,
    Share,
    Drain,
    Quota,
    Volume,
    Repository,
    Node,
    Image,
    Harness,
    Cluster,
}

/// Why a job is not making progress. On a running job: why edgepool cannot get its current state.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Waiting {
    on: WaitOn,
    message: String,
    since: Timestamp,
    /// The position in the queue, from 1. If `on` is `share`, the position among this caller's runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<usize>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// Stable, such as `OOMKilled` or `QueueTimeout`. A kubelet's own reasons pass through, so the set is open.
    reason: String,
    message: String,
    /// Whether the same spec may succeed under a new job id. This job may have done part of its work.
    retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    /// The end of the log of the container that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_tail: Option<String>,
}

/// In the words of the scheduler or the kubelet.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Condition {
    /// `Scheduled`, `Ready`, `DisruptionTarget` or `Lost`.
    #[serde(rename = "type")]
    kind: String,
    /// `True`, `False` or `Unknown`.
    status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WaitingContainer {
    container: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    restart_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_terminated: Option<Termination>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Termination {
    exit_code: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_at: Option<Timestamp>,
}

same_variants!(Phase, live::Phase: Queued, Pending, Ready, Paused, Lost, Terminating, Released);
same_variants!(JobState, live::JobState: Queued, Starting, Running, Done, Failed, Lost, Cancelled);
same_variants!(WaitOn, live::WaitOn: Slot, Share, Drain, Quota, Volume, Repository, Node, Image, Harness, Cluster);
same_fields!(Failure, live::Failure: reason, message, retryable, exit_code, log_tail);
same_fields!(Condition, live::Condition: kind, status, reason, message);
same_fields!(WaitingContainer, live::WaitingContainer: container, reason, message);
same_fields!(Termination, live::Termination: exit_code, reason, message, finished_at);

impl From<live::Waiting> for Waiting {
    fn from(live::Waiting { on, message, since, position }: live::Waiting) -> Self {
        Self { on: on.into(), message, since, position }
    }
}

impl From<live::ContainerStatus> for ContainerStatus {
    fn from(live::ContainerStatus { name, restart_count, last_terminated }: live::ContainerStatus) -> Self {
        Self { name, restart_count, last_terminated: last_terminated.map(Into::into) }
    }
}
