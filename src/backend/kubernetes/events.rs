//! Reading a pod's Events, for the causes that its status leaves out.

use std::time::Duration;

use domain::lifecycle::{EffectRequest, EffectResult, PodEvents};
use domain::text::{encode_component, excerpt};
use host::outbound::Budget;
use kube::event::{Event, EventList};
use kube::{ApiCall, KubeClient, KubeError};

use super::pod_status::MAX_TEXT_CHARS;
use super::pods::cluster_failure;
use super::{CONTROL, Cluster};

/// A failed pod's jobs wait for this read, so it includes the wait for a free connection.
const TIME_AFTER_FAILURE: Duration = Duration::from_secs(4);
const UNREADABLE: &str = "The pod's Events may have the cause, but they could not be read";

impl Cluster {
    pub(super) async fn events_of_starting_pod(&self, request: &EffectRequest) -> EffectResult {
        match read_events(&self.client, &self.config.namespace, &request.pod_name, CONTROL).await {
            Ok(events) => EffectResult::EventsRead(events),
            Err(error) => EffectResult::Failed(cluster_failure(&error)),
        }
    }

    /// It is tried once, as the pod's status already gives a cause.
    pub(super) async fn events_of_failed_pod(&self, request: &EffectRequest) -> PodEvents {
        let read = read_events(&self.client, &self.config.namespace, &request.pod_name, CONTROL);
        match self.client.outbound.host.within(TIME_AFTER_FAILURE, read).await {
            Some(Ok(events)) => events,
            Some(Err(error)) => PodEvents::Unreadable(format!("{UNREADABLE}: {error}")),
            None => PodEvents::Unreadable(format!("{UNREADABLE} in time")),
        }
    }
}

/// Fails only where another try may succeed. A pod's name is used once, so it is enough to select by.
pub(super) async fn read_events(
    client: &KubeClient,
    namespace: &str,
    pod_name: &str,
    budget: Budget,
) -> Result<PodEvents, KubeError> {
    let events = match list_events(client, namespace, ("Pod", pod_name), budget).await {
        Ok(events) => events,
        Err(error) if error.is(403) => {
            return Ok(PodEvents::Unreadable(format!(
                "{UNREADABLE}: add the verb `list` on `events` to the token's Role, as in deploy/rbac.yaml"
            )));
        }
        // A gateway may pass only the paths of pods.
        Err(KubeError::Foreign(foreign)) if matches!(foreign.status, 403 | 404) => {
            return Ok(PodEvents::Unreadable(format!("{UNREADABLE}: {foreign}")));
        }
        Err(error) => return Err(error),
    };
    Ok(interpret(&events, |event| excerpt(&client.redact(&event.message), MAX_TEXT_CHARS)))
}

pub(super) async fn list_events(
    client: &KubeClient,
    namespace: &str,
    (kind, name): (&str, &str),
    budget: Budget,
) -> Result<Vec<Event>, KubeError> {
    let selector = encode_component(&format!("involvedObject.kind={kind},involvedObject.name={name}"));
    let call = ApiCall::get(format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector}"));
    let mut events = client.json::<EventList>(call, budget).await?.items;
    // A gateway may have dropped the selector.
    events.retain(|event| event.involved_object.name == name);
    Ok(events)
}

/// The kubelet mounts volumes, then makes the sandbox, then pulls images. So a later step shows that the earlier ones
/// have succeeded, whatever their Events said. Timestamps could not show that, as they are in whole seconds.
fn interpret(events: &[Event], words: impl Fn(&Event) -> String) -> PodEvents {
    let latest = |reasons: &[&str]| {
        events.iter().filter(|event| reasons.contains(&event.reason.as_str())).max_by_key(|event| &event.last_timestamp)
    };
    let with_reason = |event: &Event| format!("{}: {}", event.reason, words(event));
    if let Some(event) = latest(&["Evicted", "Preempting"]) {
        PodEvents::Evicted(words(event))
    } else if latest(&["Pulling", "Pulled", "Created", "Started"]).is_some() {
        PodEvents::SetUp
    } else if let Some(event) = latest(&["FailedCreatePodSandBox"]) {
        PodEvents::Blocked(with_reason(event))
    } else if let Some(event) = events.iter().find(|event| is_missing_volume(event)) {
        PodEvents::MissingVolume(with_reason(event))
    } else {
        latest(&["FailedMount", "FailedAttachVolume", "FailedMapVolume", "NetworkNotReady"])
            .map_or(PodEvents::Nothing, |event| PodEvents::Blocked(with_reason(event)))
    }
}

/// Other failures of a mount, such as "failed to sync secret cache", pass by themselves.
fn is_missing_volume(event: &Event) -> bool {
    let says = |words: &str| event.message.contains(words);
    let lacks_object = (says(": secret \"") || says(": configmap \"")) && says("\" not found");
    event.reason == "FailedMount" && (lacks_object || says("references non-existent"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MISSING: (&str, &str) = ("FailedMount", r#"MountVolume.SetUp failed for volume "v" : secret "s" not found"#);
    const NO_KEY: (&str, &str) =
        ("FailedMount", r#"MountVolume.SetUp failed for volume "v" : configmap references non-existent config key: k"#);
    const SLOW: (&str, &str) =
        ("FailedMount", r#"MountVolume.SetUp failed for volume "v" : failed to sync secret cache"#);
    const NO_ADDRESS: (&str, &str) = ("FailedCreatePodSandBox", "failed to assign an IP address to container");
    const PULLING: (&str, &str) = ("Pulling", "Pulling image");

    #[test]
    fn the_kubelet_s_furthest_step_decides() {
        let quoted = |(reason, message): (&str, &str)| format!("{reason}: {message}");
        for (events, expected) in [
            (vec![("FailedScheduling", "0/1 nodes are available"), ("Scheduled", "")], PodEvents::Nothing),
            (vec![SLOW], PodEvents::Blocked(quoted(SLOW))),
            (vec![MISSING, SLOW], PodEvents::MissingVolume(quoted(MISSING))),
            (vec![NO_KEY], PodEvents::MissingVolume(quoted(NO_KEY))),
            (vec![NO_ADDRESS, MISSING], PodEvents::Blocked(quoted(NO_ADDRESS))),
            (vec![PULLING, MISSING, NO_ADDRESS], PodEvents::SetUp),
            (vec![PULLING, ("Evicted", "over its limit")], PodEvents::Evicted("over its limit".to_owned())),
        ] {
            let event = |(reason, message): (&str, &str)| Event {
                reason: reason.to_owned(),
                message: message.to_owned(),
                ..Event::default()
            };
            let events: Vec<_> = events.into_iter().map(event).collect();
            assert_eq!(interpret(&events, |event| event.message.clone()), expected);
        }
    }
}
