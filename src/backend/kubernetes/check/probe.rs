//! A real pod, called through the pod proxy and deleted: the only way to learn whether the control plane reaches pods.

use std::any::Any;
use std::time::Duration;

use futures_channel::oneshot;
use http::Method;
use serde_json::Value;

use super::{CALL, admission, failure, pods_path, quote, text};
use crate::backend::Check;
use crate::config::ClusterConfig;
use crate::kube::{ApiCall, KubeClient, KubeError, Status};
use crate::outbound::{Budget, CallError, Lane, backoff};

const NAME: &str = "pod";
/// A firewall that drops packets would otherwise hold the call for the apiserver's 30 s.
const GREETING: Budget = Budget::new(Lane::Suspect, Duration::from_secs(4)).max_bytes(64 << 10);
/// Calls that may fail after the kubelet has found the pod ready.
const STRIKES: u32 = 2;
const PAUSE: Duration = Duration::from_millis(250);
/// An unanswered create can land after a delete has found nothing.
const LATE_CREATE_TIME: Duration = Duration::from_mins(5);

pub struct Probe {
    /// How long the pod has to answer.
    pub patience: Duration,
    /// Dropped once the pod is dealt with.
    pub guard: Box<dyn Any>,
}

impl Probe {
    /// Runs in a task of its own, so that a caller who leaves cannot leave the pod behind.
    pub(super) async fn run(self, client: &KubeClient, cluster: &ClusterConfig, name: &str, pod: Value) -> Vec<Check> {
        let visit = Visit {
            client: client.clone(),
            pods: pods_path(&cluster.namespace),
            name: name.to_owned(),
            port: cluster.harness_port,
            access: cluster.access,
        };
        let (sender, checks) = oneshot::channel();
        client.outbound.host.spawn(Box::pin(async move {
            let create = ApiCall::new(Method::POST, visit.pods.clone()).json(&pod);
            let created = visit.client.json::<Value>(create, CALL).await;
            let checks = match &created {
                Ok(_) => visit.until_it_answers(self.patience).await,
                Err(error) => vec![admission::refused(NAME, error)],
            };
            let was_refused = matches!(&created, Err(KubeError::Refused(status)) if status.code < 500);
            let is_gone = was_refused || visit.delete(created.is_ok()).await;
            sender.send(checks).ok();
            if !is_gone {
                visit.keep_deleting(created.is_ok()).await;
            }
            drop(self.guard);
        }));
        checks.await.unwrap_or_else(|_| vec![Check::failed(NAME, "the probe was interrupted", "Test again.")])
    }
}

struct Visit {
    client: KubeClient,
    pods: String,
    name: String,
    port: u16,
    access: bool,
}

impl Visit {
    async fn until_it_answers(&self, patience: Duration) -> Vec<Check> {
        let host = &self.client.outbound.host;
        let (began, mut strikes) = (host.now(), 0);
        loop {
            let read = self.client.json::<Value>(ApiCall::get(format!("{}/{}", self.pods, self.name)), CALL).await;
            let (obstacle, is_final) = match read.map(|pod| (progress(&pod), pod)) {
                Err(error) => (failure(NAME, &error), error.is(404)),
                Ok((Some((finding, remedy, is_final)), _)) => {
                    (Check::failed(NAME, quote(&self.client, &finding), remedy), is_final)
                }
                Ok((None, pod)) => match self.greet().await {
                    Ok(health) => return self.success(host.now().since(began), &health),
                    Err(obstacle) => {
                        strikes += u32::from(is_ready(&pod));
                        (obstacle, strikes >= STRIKES)
                    }
                },
            };
            let waited = host.now().since(began);
            if is_final {
                return vec![obstacle];
            } else if waited >= patience {
                return vec![Check {
                    message: format!("after {} s, {}", waited.as_secs(), obstacle.message),
                    ..obstacle
                }];
            }
            host.sleep(PAUSE.max(waited / 10)).await;
        }
    }

    /// The body of the harness's `/health`.
    async fn greet(&self) -> Result<Value, Check> {
        let port = self.port;
        let firewall = |cause: &str| {
            Check::failed(
                NAME,
                format!("the pod runs, but the control plane cannot reach its port {port}: {cause}"),
                format!(
                    "Let the control plane reach pods on TCP port {port}: in the nodes' firewall or security group, and \
                     in any NetworkPolicy of the namespace."
                ),
            )
        };
        let call = ApiCall::get(format!("{}/{}:{port}/proxy/health", self.pods, self.name));
        let answer = match self.client.send(call, GREETING).await {
            Ok(answer) if answer.is_success() => return Ok(serde_json::from_slice(&answer.body).unwrap_or_default()),
            Ok(answer) => answer,
            Err(KubeError::Call(hung @ CallError::Hung(_))) => return Err(firewall(&hung.to_string())),
            Err(error) => return Err(failure(NAME, &error)),
        };
        Err(match Status::parse(&answer.body) {
            Some(status) if status.message.contains("connection refused") => Check::failed(
                NAME,
                format!("the pod runs, but its port {port} refuses connections"),
                "Use an image whose harness listens on `harnessPort` on all addresses, or set `harnessImage`. If it \
                 does, look for a firewall that rejects the control plane.",
            ),
            Some(status) if answer.status >= 500 => firewall(&quote(&self.client, &status.message)),
            Some(_) => failure(NAME, &self.client.error_of(&answer)),
            None => Check::failed(
                NAME,
                format!("the pod's /health answered HTTP {}", answer.status),
                "Check that the server on `harnessPort` is a harness, and that no sidecar or proxy turns requests away.",
            ),
        })
    }

    fn success(&self, took: Duration, health: &Value) -> Vec<Check> {
        let message = format!("a pod answered through the pod proxy, {:.1} s after it was created", took.as_secs_f64());
        [Check::passed(NAME, message)].into_iter().chain(self.access.then(|| self.access_check(health))).collect()
    }

    /// The pod proxy passes on every header but `Authorization`.
    fn access_check(&self, health: &Value) -> Check {
        let check = match health.get("accessHeaders").and_then(Value::as_array) {
            Some(names) if names.is_empty() => {
                Check::passed("access", "no header of Cloudflare Access reaches the pod")
            }
            Some(names) => {
                let names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
                Check::failed(
                    "access",
                    format!(
                        "these headers of Cloudflare Access reach the pod: {}",
                        quote(&self.client, &names.join(", "))
                    ),
                    "Remove them between the tunnel and the apiserver, as deploy/tunnel-access.yaml does. Then replace \
                     the service token.",
                )
            }
            None => Check::failed(
                "access",
                "it is unknown whether the Access service token reaches the pod, as this harness does not report that",
                "Test once with the reference harness's image as `image`.",
            ),
        };
        check.optional()
    }

    /// Whether the pod is dealt with. Its name is random and used once, so no other pod can have it.
    async fn delete(&self, was_created: bool) -> bool {
        let call = ApiCall::new(Method::DELETE, format!("{}/{}?gracePeriodSeconds=1", self.pods, self.name));
        self.client.json::<Value>(call, CALL).await.err().is_none_or(|error| was_created && error.is(404))
    }

    async fn keep_deleting(&self, was_created: bool) {
        let host = &self.client.outbound.host;
        let deadline = host.now() + LATE_CREATE_TIME;
        for failures in 1.. {
            host.sleep(backoff(failures, host.random::<1>()[0], None)).await;
            if self.delete(was_created).await || host.now() >= deadline {
                return;
            }
        }
    }
}

fn items<'a>(pod: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> {
    pod.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

fn is_ready(pod: &Value) -> bool {
    items(pod, "/status/conditions").any(|it| text(it, "/type") == Some("Ready") && text(it, "/status") == Some("True"))
}

/// What keeps the pod from being called, what to do about it, and whether waiting is pointless.
fn progress(pod: &Value) -> Option<(String, &'static str, bool)> {
    let words = |it: &Value| ["/reason", "/message"].map(|key| text(it, key).unwrap_or_default()).join(": ");
    let containers = || items(pod, "/status/initContainerStatuses").chain(items(pod, "/status/containerStatuses"));
    if matches!(text(pod, "/status/phase"), Some("Failed" | "Succeeded")) {
        let ended = containers().filter_map(|it| it.pointer("/state/terminated")).last();
        let finding = ended.map_or_else(
            || words(pod.get("status").unwrap_or(pod)),
            |it| format!("exit code {}: {}", it.get("exitCode").unwrap_or(&Value::Null), words(it)),
        );
        return Some((
            format!("the pod ended: {finding}"),
            "Check that the image runs a harness, or set `harnessImage`.",
            true,
        ));
    }
    if let Some(waiting) = containers().find_map(|it| it.pointer("/state/waiting")) {
        let is_final = text(waiting, "/reason").is_some_and(|it| it.contains("Err") || it.contains("Invalid"));
        return Some((
            format!("the pod waits: {}", words(waiting)),
            "Check `image` and `imagePullSecretName`.",
            is_final,
        ));
    }
    let unplaced = items(pod, "/status/conditions").find(|it| text(it, "/status") == Some("False")).map(words);
    text(pod, "/status/podIP").is_none().then(|| {
        let finding = format!("the pod has no node: {}", unplaced.unwrap_or_default());
        (finding, "Check `resources`, `nodeSelector` and `tolerations` against the nodes.", false)
    })
}
