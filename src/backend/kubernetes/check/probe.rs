//! A real pod, called through the pod proxy: the only way to learn whether the control plane reaches pods.

use std::time::Duration;

use domain::lifecycle::{EffectResult, PodObservation};
use host::outbound::{Budget, CallError, Lane};
use http::Method;
use kube::pod::Pod;
use kube::{ApiCall, KubeError, Status};
use protocol::{HEALTH_PATH, Health};

use super::start::why_not_started;
use super::{CALL, ClusterTest, admission, failure, quote};
use crate::backend::kubernetes::observe::observe;
use crate::backend::kubernetes::pods::refused_create;
use crate::backend::kubernetes::{overlay, pod_path, pods_path};
use crate::backend::{Check, CheckReason};

pub const NAME: &str = "pod";
/// A firewall that drops packets would otherwise hold the call for the apiserver's 30 s.
const HEALTH_CHECK: Budget = Budget::new(Lane::Suspect, Duration::from_secs(4)).max_bytes(64 << 10);
/// Calls that may fail after the kubelet has found the pod ready.
const MAX_FAILED_CHECKS: u32 = 2;
const PAUSE: Duration = Duration::from_millis(250);
/// The Events of a pod that has not started are read after this long, and again when the time is over.
const READ_EVENTS_AFTER: Duration = Duration::from_secs(10);

/// What came of a probe's create.
pub enum ProbeCreate {
    Created(Box<PodObservation>),
    Refused,
    /// It got no answer, so the pod may still appear.
    Unconfirmed,
}

impl ClusterTest<'_> {
    /// Creates the pod, and waits up to `limit` for it to answer. The caller must delete it.
    pub async fn probe(&mut self, limit: Duration) -> ProbeCreate {
        let create = ApiCall::new(Method::POST, pods_path(&self.cluster.namespace)).json(&self.pod);
        match self.client.json::<Pod>(create, CALL).await {
            Ok(pod) => {
                let deadline = self.client.outbound.host.now() + limit;
                let checks = self.until_it_answers(limit).await;
                self.checks.extend(checks);
                if !self.cluster.repos.is_empty() && self.has_passed_so_far() {
                    self.checks.push(self.check_mirrors(deadline).await);
                }
                ProbeCreate::Created(Box::new(observe(&pod)))
            }
            Err(error) => {
                self.checks.push(admission::refused(NAME, &error));
                if matches!(refused_create(&error), EffectResult::Failed(_)) {
                    ProbeCreate::Unconfirmed
                } else {
                    ProbeCreate::Refused
                }
            }
        }
    }

    fn pod_path(&self) -> String {
        pod_path(&self.cluster.namespace, self.pod_name)
    }

    pub(super) fn proxy_path(&self, path: &str) -> String {
        format!("{}:{}/proxy{path}", self.pod_path(), self.cluster.harness_port)
    }

    async fn until_it_answers(&self, limit: Duration) -> Vec<Check> {
        let host = &self.client.outbound.host;
        let (began, mut failed_checks) = (host.now(), 0);
        let mut running_since = None;
        let mut events_due = READ_EVENTS_AFTER.min(limit);
        loop {
            let read = self.client.json::<Pod>(ApiCall::get(self.pod_path()), CALL).await;
            let (mut blocker, mut is_final) = match read.map(|pod| (why_not_started(&pod), pod)) {
                Err(error) => (failure(NAME, &error), error.is(404)),
                Ok((Some((blocker, is_final)), _)) => {
                    (Check { message: quote(&self.client, &blocker.message), ..blocker }, is_final)
                }
                Ok((None, pod)) => match self.check_health().await {
                    Ok(health) => return self.success(host.now().since(began), &health).await,
                    Err(blocker) => {
                        running_since.get_or_insert(host.now());
                        failed_checks += u32::from(pod.condition("Ready").is_some_and(|ready| ready.status == "True"));
                        (blocker, failed_checks >= MAX_FAILED_CHECKS)
                    }
                },
            };
            let waited = host.now().since(began);
            if blocker.reason == Some(CheckReason::NotStarted) && waited >= events_due {
                events_due = limit;
                (blocker, is_final) = self.blocker_in_events().await.unwrap_or((blocker, is_final));
            }
            if is_final {
                return vec![blocker];
            } else if waited >= limit {
                let message = format!("after {} s, {}", waited.as_secs(), blocker.message);
                // If the pull took most of the time, the image's own harness may still be starting.
                let started_late = running_since.is_some_and(|since| host.now().since(since) < limit / 2);
                let reason = if started_late { Some(CheckReason::NotStarted) } else { blocker.reason };
                return vec![Check { message, reason, ..blocker }];
            }
            host.sleep(PAUSE.max(waited / 10)).await;
        }
    }

    /// The body of the harness's `/health`.
    async fn check_health(&self) -> Result<Health, Check> {
        let port = self.cluster.harness_port;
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
        let call = ApiCall::get(self.proxy_path(HEALTH_PATH));
        let answer = match self.client.send(call, HEALTH_CHECK).await {
            Ok(answer) if answer.is_success() => return Ok(serde_json::from_slice(&answer.body).unwrap_or_default()),
            Ok(answer) => answer,
            Err(KubeError::Call(hung @ CallError::Hung(_))) => return Err(firewall(&hung.to_string())),
            Err(error) => return Err(failure(NAME, &error)),
        };
        Err(match Status::parse(&answer.body) {
            _ if overlay::is_refusal(&answer) => Check::failed(
                NAME,
                "the pod runs, but the control plane refuses to call it: Address is not allowed",
                overlay::REMEDY,
            ),
            Some(status) if status.message.contains("connection refused") => Check::failed(
                NAME,
                format!("the pod runs, but its port {port} refuses connections"),
                "Use an image whose harness listens on `harnessPort` on all addresses, or set `harnessImage` to \
                 `builtin`. If it does, look for a firewall that rejects the control plane.",
            )
            .because(CheckReason::NoHarness),
            Some(status) if answer.status >= 500 => firewall(&quote(&self.client, &status.message)),
            Some(_) => failure(NAME, &self.client.error_of(&answer)),
            None => Check::failed(
                NAME,
                format!("the pod's /health answered HTTP {}", answer.status),
                "Check that the server on `harnessPort` is a harness, and that no sidecar or proxy turns requests away.",
            )
            .because(CheckReason::NoHarness),
        })
    }

    async fn success(&self, took: Duration, health: &Health) -> Vec<Check> {
        let has_routes = health.features.iter().flatten().any(|feature| feature == protocol::probe::FEATURE);
        let untested = if has_routes { "" } else { "; its harness has no routes for testing streams and WebSockets" };
        let seconds = took.as_secs_f64();
        let message = format!("a pod answered through the pod proxy, {seconds:.1} s after it was created{untested}");
        [Check::passed(NAME, message)]
            .into_iter()
            .chain(self.cluster.access.then(|| self.access_check(health)))
            .chain(self.check_transport(has_routes).await)
            .collect()
    }

    /// The pod proxy passes on every header but `Authorization`.
    fn access_check(&self, health: &Health) -> Check {
        let check = match &health.access_headers {
            Some(names) if names.is_empty() => {
                Check::passed("access", "no header of Cloudflare Access reaches the pod")
            }
            Some(names) => Check::failed(
                "access",
                format!("these headers of Cloudflare Access reach the pod: {}", quote(&self.client, &names.join(", "))),
                "Remove them between the tunnel and the apiserver, as deploy/tunnel-access.yaml does. Then replace \
                     the service token.",
            ),
            None => Check::failed(
                "access",
                "it is unknown whether the Access service token reaches the pod, as this harness does not report that",
                "Test once with `harnessImage` set to `builtin`.",
            ),
        };
        check.optional()
    }
}
