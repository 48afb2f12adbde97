//! The connection test: each thing that a job needs of a cluster, in the order in which it needs them.

mod admission;
mod permissions;
mod probe;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

pub use self::probe::Probe;
use super::pod_spec::{PodOrder, pod_manifest};
use crate::backend::{Check, TestResult};
use crate::config::ClusterConfig;
use crate::kube::{ApiCall, KubeClient, KubeError, Refusal};
use crate::outbound::{Budget, FailureCause, Lane, excerpt};

const CALL: Budget = Budget::new(Lane::Work, Duration::from_secs(10)).max_bytes(2 << 20);
/// A token that ends sooner than this gets advice.
const SHORT_LIFE: Duration = Duration::from_hours(7 * 24);

/// `order` is the pod to try: as a dry run and, with `probe`, for real.
pub async fn check_cluster(
    client: &KubeClient,
    cluster: &ClusterConfig,
    order: &PodOrder<'_>,
    probe: Option<Probe>,
) -> TestResult {
    let pod = pod_manifest(cluster, order);
    let may_go_on = |checks: &[Check]| !checks.iter().any(Check::blocks_jobs);

    let mut checks = vec![reach(client, &cluster.api_server_url).await];
    if may_go_on(&checks) {
        checks.push(identity(client).await);
    }
    if may_go_on(&checks) {
        checks.extend(permissions::check(client, &cluster.namespace).await);
        // Tried even if another verb is missing, so that one test shows all that is wrong.
        if permissions::may_create(&checks) {
            checks.push(admission::check(client, &cluster.namespace, &pod).await);
        }
    }
    if let Some(probe) = probe.filter(|_| may_go_on(&checks)) {
        checks.extend(probe.run(client, cluster, order.name, pod).await);
    }
    for check in &mut checks {
        check.message = client.redact(&check.message);
    }
    TestResult::of(checks, format!("{} takes jobs in the namespace {}", cluster.api_server_url, cluster.namespace))
}

async fn reach(client: &KubeClient, url: &str) -> Check {
    let answer = match client.send(ApiCall::get("/version".to_owned()), CALL).await {
        Ok(answer) => answer,
        Err(error @ KubeError::Credentials(_)) => return failure("identity", &error),
        Err(error) => return failure("reach", &error),
    };
    let body = serde_json::from_slice(&answer.body).unwrap_or_default();
    match (text(&body, "/gitVersion"), client.error_of(&answer)) {
        (Some(version), _) => Check::passed("reach", format!("Kubernetes {} answers at {url}", quote(client, version))),
        // It is an apiserver that objects, and the next checks say to what.
        (None, error) if error.is(401) || error.is(403) => {
            Check::passed("reach", format!("Kubernetes answers at {url}"))
        }
        (None, error) if error.is(404) => {
            failure("reach", &error).advising("Remove the path from apiServerUrl, unless a gateway needs it.")
        }
        (None, error) => failure("reach", &error),
    }
}

async fn identity(client: &KubeClient) -> Check {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let call = ApiCall::new(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews".to_owned()).json(&review);
    let expiry = client.token_expiry();
    let life_left = expiry.map(|expiry| expiry.since(client.outbound.host.now()));
    let user = match client.json::<Value>(call, CALL).await {
        Ok(review) => text(&review, "/status/userInfo/username").map(|user| quote(client, user)),
        Err(KubeError::Refused(status)) if status.refusal() == Refusal::Unauthenticated => {
            let message = match status.code {
                401 if life_left == Some(Duration::ZERO) => "the apiserver rejected the token, which has expired",
                401 => "the apiserver rejected the token",
                _ => "the request reached the apiserver without its token",
            };
            return Check::failed("identity", message, status.remedy());
        }
        // Kubernetes tells callers their name from 1.28 on.
        Err(error) if error.is(403) || error.is(404) => None,
        Err(error) => return failure("identity", &error),
    };
    let user = user.map_or_else(|| "the token is accepted".to_owned(), |user| format!("the token is that of {user}"));
    let Some(expiry) = expiry else { return Check::passed("identity", format!("{user}, and states no expiry")) };
    let check = Check::passed("identity", format!("{user}, and expires at {}", expiry.rfc3339()));
    if life_left < Some(SHORT_LIFE) {
        return check.advising("Rotate it before then, or use the token of deploy/rbac.yaml, which does not expire.");
    }
    check
}

fn failure(name: &str, error: &KubeError) -> Check {
    let cause = match error {
        KubeError::Credentials(_) => Some(FailureCause::Unknown),
        KubeError::Call(error) => FailureCause::of(error),
        KubeError::Refused(_) | KubeError::Foreign(_) => None,
    };
    Check { cause, ..Check::failed(name, error.to_string(), error.remedy()) }
}

fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

/// The cluster's words, made fit for a message.
fn quote(client: &KubeClient, words: &str) -> String {
    excerpt(&client.redact(words), 500)
}

fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}
