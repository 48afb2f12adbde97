//! What keeps a probe's pod from being called, and what to do about it.

use domain::lifecycle::{PodEvents, PodFailure, StartBlocker, WaitOn};
use kube::pod::Pod;

use super::probe::NAME;
use super::{CALL, ClusterTest};
use crate::backend::kubernetes::events::read_events;
use crate::backend::kubernetes::observe::{cannot_pull_builtin, observe};
use crate::backend::{Check, CheckReason};
use crate::config::builtin::PULL_REMEDY;

/// The failed check, and whether waiting is pointless. `None` if the pod can be called.
pub fn why_not_started(pod: &Pod) -> Option<(Check, bool)> {
    if let Some(status) = pod.statuses().find(|status| cannot_pull_builtin(pod, status)) {
        let cause = status.state.waiting.as_ref().and_then(|waiting| waiting.message.as_deref()).unwrap_or_default();
        return Some((
            Check::failed(NAME, format!("the node cannot pull the built-in harness: {cause}"), PULL_REMEDY),
            true,
        ));
    }
    let seen = observe(pod);
    if let Some(pod_failure) = seen.failure {
        return Some((explain(pod_failure), true));
    }
    let waiting = match seen.blocker {
        // A blocker with a grace period clears only if someone changes the cluster, so the test does not wait for it.
        Some(StartBlocker { failure: Some(failure), grace, .. }) => return Some((explain(failure), grace.is_some())),
        Some(StartBlocker { on: WaitOn::Volume, message, .. }) => Check::failed(
            NAME,
            message,
            "`kubectl describe pvc` in the namespace shows which claim is not bound, and why.",
        ),
        Some(StartBlocker { message, .. }) => Check::failed(
            NAME,
            format!("no node takes the pod: {message}"),
            "Check `resources`, `nodeSelector` and `tolerations`. If an autoscaler is adding a node, test again.",
        ),
        None if seen.has_address => return None,
        None => Check::failed(
            NAME,
            "the pod has not started",
            "Test again if its image is large. Otherwise `kubectl get events` in the namespace has the cause, such as a \
             volume that cannot be mounted.",
        ),
    };
    Some((waiting.because(CheckReason::NotStarted), false))
}

impl ClusterTest<'_> {
    /// As [`why_not_started`], for the causes that only the pod's Events hold.
    pub(super) async fn blocker_in_events(&self) -> Option<(Check, bool)> {
        let failed = |cause, remedy| Check::failed(NAME, format!("the pod has not started: {cause}"), remedy);
        match read_events(&self.client, &self.cluster.namespace, self.pod_name, CALL).await.ok()? {
            PodEvents::MissingVolume(cause) => {
                let remedy =
                    "Create it in the namespace, or correct its name in `gitCredentials`, `repos` or `volumes`.";
                Some((failed(cause, remedy), true))
            }
            PodEvents::Blocked(cause) => {
                let remedy = "Check the volume or the node's network that the message names, and test again.";
                Some((failed(cause, remedy).because(CheckReason::NotStarted), false))
            }
            _ => None,
        }
    }
}

fn explain(PodFailure { outcome, container }: PodFailure) -> Check {
    let error = outcome.error.as_deref().unwrap_or_default();
    let failed = |remedy| Check::failed(NAME, format!("the pod failed: {error}"), remedy);
    // In containerd's and CRI-O's words: the image has no command, or lacks the program that it names.
    let has_no_program = container.is_none()
        && ["no command specified", "executable file", "exec: "].iter().any(|words| error.contains(words));
    match outcome.reason() {
        Some("InvalidImage" | "ImagePull") => {
            failed("Check `image`, and for a private registry `imagePullSecretName`.")
        }
        reason if reason == Some("HarnessExited") || has_no_program => {
            failed("Use an image that runs a harness, or set `harnessImage` to `builtin`.")
                .because(CheckReason::NoHarness)
        }
        Some("OOMKilled") => failed("Raise the memory limit in `resources`."),
        Some("ContainerConfig" | "InitContainerFailed") => {
            failed("Correct that container in the config or in its image.")
        }
        _ => failed("Look for the cause with `kubectl get events` in the namespace."),
    }
}
