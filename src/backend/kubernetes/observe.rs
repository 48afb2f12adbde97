//! Reading a pod's status: whether it has failed and why, or what keeps it from starting.

use std::time::Duration;

use domain::lifecycle::{Failure, JobOutcome, PodFailure, PodObservation, StartBlocker, WaitOn};
use domain::text::excerpt;
use domain::time::Timestamp;
use kube::names::HARNESS_CONTAINER;
use kube::pod::{self, Pod, Terminated};

use super::pod_status::{MAX_TEXT_CHARS, shorten, status};
use crate::config::builtin::{PULL_REMEDY, is_builtin_image};

/// Covers the kubelet's first two retries, after 10 s and 20 s more.
const BLOCKER_GRACE: Duration = Duration::from_secs(40);
/// While sidecars shut down, the kubelet shows the harness's exit before it says that it evicted the pod.
const EVICTION_REPORT_TIME: Duration = Duration::from_secs(2);

pub fn observe(pod: &Pod) -> PodObservation {
    let (failure, blocker) = match pod_failure(pod) {
        Some(failure) if may_have_hidden_cause(pod, &failure) => {
            let message = failure.outcome.error.clone().unwrap_or_default();
            (
                None,
                Some(StartBlocker {
                    on: WaitOn::Harness,
                    message,
                    failure: Some(failure),
                    grace: Some(EVICTION_REPORT_TIME),
                }),
            )
        }
        Some(failure) => (Some(failure), None),
        None => (None, blocker(pod)),
    };
    PodObservation {
        uid: pod.metadata.uid.clone(),
        version: pod.metadata.resource_version.parse().ok(),
        status: status(pod),
        has_address: pod.status.pod_ip.as_ref().is_some_and(|ip| !ip.is_empty())
            && harness(pod).is_none_or(|harness| harness.state.waiting.is_none()),
        is_deleting: pod.metadata.deletion_timestamp.is_some(),
        failure,
        blocker,
    }
}

fn may_have_hidden_cause(pod: &Pod, failure: &PodFailure) -> bool {
    !pod.has_finished() && failure.outcome.reason() == Some("HarnessExited")
}

fn harness(pod: &Pod) -> Option<&pod::ContainerStatus> {
    pod.status.container_statuses.iter().find(|status| status.name == HARNESS_CONTAINER)
}

/// The pod's reason is checked before the harness's exit, because a harness that is told to stop always exits with 0.
fn pod_failure(pod: &Pod) -> Option<PodFailure> {
    let exit = harness(pod).and_then(|harness| harness.state.terminated.as_ref());
    let lost = |reason: &str, message: &str| {
        Some(JobOutcome::lost_to(Failure::retryable(reason, message).exit_code(exit.map(|exit| exit.exit_code))).into())
    };
    let pod_reason = pod.status.reason.as_deref().filter(|reason| !reason.is_empty());
    if pod_reason == Some("DeadlineExceeded") || exit.is_some_and(|exit| is_past_deadline(pod, exit)) {
        return lost("DeadlineExceeded", "the pod reached its deadline, which maxLifetimeSeconds sets");
    }
    if let Some(reason) = pod_reason.filter(|_| pod.has_finished()) {
        return lost(reason, pod.status.message.as_deref().unwrap_or("the kubelet ended the pod"));
    }
    if let Some(exit) = exit.filter(|exit| is_out_of_memory(exit)) {
        return Some(container_ended(pod, HARNESS_CONTAINER, exit));
    }
    let disruption = pod.condition("DisruptionTarget").filter(|condition| condition.status == "True");
    if pod.metadata.deletion_timestamp.is_some() || (disruption.is_some() && (pod.has_finished() || exit.is_some())) {
        let reason = match disruption.and_then(|condition| condition.reason.as_deref()) {
            Some("DeletionByTaintManager" | "DeletionByPodGC") => "NodeLost",
            Some(_) => "Evicted",
            None => "PodDeleted",
        };
        let message = disruption.and_then(|condition| condition.message.as_deref());
        return lost(reason, message.unwrap_or("the pod was deleted, and not by edgepool"));
    }
    let failed_init = pod.status.init_container_statuses.iter().find_map(|status| {
        let is_sidecar = pod.container(&status.name).is_some_and(|container| container.restart_policy.is_some());
        Some((&status.name, status.state.terminated.as_ref().filter(|exit| exit.exit_code != 0 && !is_sidecar)?))
    });
    if let Some((name, exit)) = failed_init {
        return Some(container_ended(pod, name, exit));
    }
    if let Some(exit) = exit {
        return Some(container_ended(pod, HARNESS_CONTAINER, exit));
    }
    if pod.has_finished() {
        return lost("PodFailed", pod.status.message.as_deref().unwrap_or("the pod ended, and gave no cause"));
    }
    pod.statuses()
        .filter_map(|status| waiting_blocker(pod, status))
        .find_map(|blocker| blocker.failure.filter(|_| blocker.grace == Some(Duration::ZERO)))
}

fn is_past_deadline(pod: &Pod, exit: &Terminated) -> bool {
    let start = pod.status.start_time.as_deref().and_then(Timestamp::from_rfc3339);
    let deadline = start.zip(pod.spec.active_deadline_seconds).map(|(start, limit)| start + Duration::from_secs(limit));
    deadline
        .zip(exit.finished_at.as_deref().and_then(Timestamp::from_rfc3339))
        .is_some_and(|(deadline, end)| end >= deadline)
}

/// Under cgroup v1 the reason also sticks to a container that outlived the kill of one of its children.
fn is_out_of_memory(exit: &Terminated) -> bool {
    exit.reason.as_deref() == Some("OOMKilled") && exit.exit_code != 0
}

fn container_ended(pod: &Pod, name: &str, exit: &Terminated) -> PodFailure {
    let is_harness = name == HARNESS_CONTAINER;
    let who = if is_harness { "the harness".to_owned() } else { format!("init container {name}") };
    let (code, reason) = (exit.exit_code, exit.reason.as_deref().unwrap_or("no reason"));
    let with_code = |failure: Failure| failure.exit_code(Some(code));
    let outcome = if is_out_of_memory(exit) {
        let message = format!("{who} was killed for lack of memory (exit code {code}); {}", memory_limit(pod, name));
        JobOutcome::lost_to(with_code(Failure::retryable("OOMKilled", &message)))
    } else if matches!(reason, "StartError" | "ContainerCannotRun") {
        let message = format!("{who} could not be started: {}", exit.message.as_deref().unwrap_or(reason));
        JobOutcome::failed(with_code(Failure::permanent("ContainerConfig", &message)))
    } else {
        let kind = if is_harness { "HarnessExited" } else { "InitContainerFailed" };
        JobOutcome::lost_to(with_code(Failure::retryable(kind, &format!("{who} exited with code {code} ({reason})"))))
    };
    PodFailure { outcome, container: (!is_harness).then(|| name.to_owned()) }
}

fn memory_limit(pod: &Pod, name: &str) -> String {
    let own = pod.container(name).and_then(|container| container.resources.limits.get("memory"));
    match (own, pod.spec.resources.limits.get("memory")) {
        (Some(own), Some(shared)) => format!("its memory limit is {own}, and the pod's is {shared}"),
        (Some(own), None) => format!("its memory limit is {own}"),
        (None, Some(shared)) => format!("the pod's memory limit is {shared}"),
        (None, None) => "it has no memory limit, so the node ran out".to_owned(),
    }
}

fn blocker(pod: &Pod) -> Option<StartBlocker> {
    if let Some(unplaced) = pod.condition("PodScheduled").filter(|condition| condition.status == "False") {
        // The scheduler says this of every new claim until it is provisioned, in words that read as a fault.
        if unplaced.message.as_ref().is_some_and(|text| text.contains("unbound immediate PersistentVolumeClaims")) {
            let message = "the pod is waiting for its claim to get a volume".to_owned();
            return Some(StartBlocker { on: WaitOn::Volume, message, failure: None, grace: None });
        }
        let message = shorten(unplaced.message.as_ref().or(unplaced.reason.as_ref())).unwrap_or_default();
        return Some(StartBlocker { on: WaitOn::Node, message, failure: None, grace: None });
    }
    pod.statuses().find_map(|status| waiting_blocker(pod, status))
}

fn waiting_blocker(pod: &Pod, status: &pod::ContainerStatus) -> Option<StartBlocker> {
    // Once the harness runs, a failing sidecar blocks nothing. It only shows in the pod's status.
    if harness(pod).is_some_and(|harness| harness.state.waiting.is_none()) {
        return None;
    }
    let waiting = status.state.waiting.as_ref()?;
    let (name, reason) = (&status.name, waiting.reason.as_deref()?);
    let detail = waiting.message.as_deref().unwrap_or_default();
    let says = |words: &[&str]| words.iter().any(|word| detail.to_ascii_lowercase().contains(word));
    let image = pod.container(name).map_or("", |container| &container.image);
    let mut message = excerpt(&format!("container {name} ({image}): {reason}: {detail}"), MAX_TEXT_CHARS);
    if cannot_pull_builtin(pod, status) {
        message = format!("{}. {PULL_REMEDY}", message.trim_end_matches('.'));
    }
    let permanent = |reason| JobOutcome::failed(Failure::permanent(reason, &message));
    let (outcome, grace) = match reason {
        "InvalidImageName" | "ErrInvalidImageName" | "ErrImageNeverPull" => {
            (permanent("InvalidImage"), Some(Duration::ZERO))
        }
        "ErrImagePull" | "ImagePullBackOff" | "ImageInspectError" | "RegistryUnavailable" => {
            if says(&["not found", "manifest unknown", "denied", "unauthorized", "forbidden"]) {
                (permanent("ImagePull"), Some(BLOCKER_GRACE))
            } else {
                // A retry of a large pull shows as the last error until it succeeds, so it gets the start timeout.
                (JobOutcome::failed(Failure::retryable("ImagePull", &message)), None)
            }
        }
        "CreateContainerConfigError" if says(&["runasnonroot", "non-root policy"]) => {
            (permanent("ContainerConfig"), Some(Duration::ZERO))
        }
        "CreateContainerConfigError"
        | "CreateContainerError"
        | "RunContainerError"
        | "PostStartHookError"
        | "PreStartHookError"
        | "CrashLoopBackOff" => (permanent("ContainerConfig"), Some(BLOCKER_GRACE)),
        _ => return None,
    };
    let failure = PodFailure { outcome, container: (name != HARNESS_CONTAINER).then(|| name.clone()) };
    Some(StartBlocker { on: WaitOn::Image, message, failure: Some(failure), grace })
}

pub fn cannot_pull_builtin(pod: &Pod, status: &pod::ContainerStatus) -> bool {
    let reason = status.state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    matches!(reason, Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "RegistryUnavailable"))
        && pod.container(&status.name).is_some_and(|container| is_builtin_image(&container.image))
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::lifecycle::JobState;

    fn recorded(name: &str) -> PodObservation {
        let path = format!("{}/tests/fixtures/pod-{name}.json", env!("CARGO_MANIFEST_DIR"));
        observe(&serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
    }

    #[test]
    fn each_recorded_end_is_named() {
        for (name, state, reason, exit_code, words) in [
            ("oom-killed", JobState::Lost, "OOMKilled", Some(137), "its memory limit is"),
            ("level-resources-oom-killed", JobState::Lost, "OOMKilled", Some(137), "the pod's memory limit is"),
            ("deadline-exceeded", JobState::Lost, "DeadlineExceeded", Some(0), "maxLifetimeSeconds"),
            ("evicted", JobState::Lost, "Evicted", Some(137), "exceeds the limit"),
            ("evicted-by-api", JobState::Lost, "Evicted", None, "Eviction API"),
            ("terminating", JobState::Lost, "PodDeleted", None, "deleted"),
            ("exit-3", JobState::Lost, "HarnessExited", Some(3), "code 3"),
            ("succeeded", JobState::Lost, "HarnessExited", Some(0), "code 0"),
            ("start-error", JobState::Failed, "ContainerConfig", Some(128), "could not be started"),
            ("invalid-image-name", JobState::Failed, "InvalidImage", None, "InvalidImageName"),
            ("err-image-never-pull", JobState::Failed, "InvalidImage", None, "ErrImageNeverPull"),
            ("config-error-run-as-non-root", JobState::Failed, "ContainerConfig", None, "non-root policy"),
        ] {
            let outcome = recorded(name).failure.unwrap_or_else(|| panic!("{name} has no failure")).outcome;
            let failure = outcome.failure.unwrap();
            assert_eq!(
                (outcome.state, failure.reason.as_str(), failure.exit_code),
                (state, reason, exit_code),
                "{name}"
            );
            assert!(failure.message.contains(words), "{name}: {}", failure.message);
        }
    }

    #[test]
    fn what_may_heal_is_a_blocker_and_no_failure() {
        for (name, on, words) in [
            ("unschedulable", WaitOn::Node, "Insufficient"),
            ("err-image-pull", WaitOn::Image, "ErrImagePull"),
            ("image-pull-back-off", WaitOn::Image, "ImagePullBackOff"),
            ("config-error-missing-secret", WaitOn::Image, "not found"),
        ] {
            let PodObservation { failure, blocker, has_address, .. } = recorded(name);
            let blocker = blocker.unwrap();
            assert_eq!((failure, blocker.on, has_address), (None, on, false), "{name}");
            assert!(blocker.message.contains(words), "{name}: {}", blocker.message);
        }
    }

    #[test]
    fn no_problem_of_a_sidecar_ends_a_running_harness() {
        for reason in ["ErrImagePull", "InvalidImageName", "CrashLoopBackOff"] {
            let pod = serde_json::json!({"metadata": {"name": "a", "uid": "1"}, "status": {
                "initContainerStatuses": [{"name": "side", "state": {"waiting": {"reason": reason, "message": "denied"}}}],
                "containerStatuses": [{"name": HARNESS_CONTAINER, "state": {"running": {}}}],
            }});
            let seen = observe(&serde_json::from_value(pod).unwrap());
            assert_eq!((seen.failure, seen.blocker, seen.status.waiting.len()), (None, None, 1), "{reason}");
        }
    }

    #[test]
    fn a_failed_pull_names_a_remedy_if_it_is_of_the_builtin_harness() {
        for (tag, has_remedy) in [("builtin-1d", true), ("1", false)] {
            let pod = serde_json::json!({
                "metadata": {"name": "a", "uid": "1"},
                "spec": {"initContainers": [{"name": "i", "image": format!("pool.test/edgepool-harness:{tag}")}]},
                "status": {"initContainerStatuses": [{"name": "i", "state": {"waiting": {"reason": "ErrImagePull"}}}]},
            });
            let blocker = observe(&serde_json::from_value(pod).unwrap()).blocker.unwrap();
            assert_eq!(blocker.failure.unwrap().outcome.error.unwrap().contains("`edgepool image`"), has_remedy);
        }
    }

    #[test]
    fn a_healthy_pod_has_neither() {
        for (name, has_address) in [("created", false), ("ready", true)] {
            let seen = recorded(name);
            assert_eq!((seen.failure, seen.blocker, seen.has_address), (None, None, has_address), "{name}");
        }
    }
}
