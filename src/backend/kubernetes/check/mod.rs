//! The connection test: each thing that a job needs of a cluster, in the order in which it needs them.

mod admission;
mod permissions;
mod probe;
mod repos;
mod round_trip;
mod start;
mod transport;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

pub use self::probe::ProbeCreate;
use super::builtin;
use super::pod_spec::{NewPod, pod_manifest};
use super::quota::Quotas;
use crate::backend::{Check, NotTried, TestResult};
use crate::config::ClusterConfig;
use crate::config::builtin::NoCatalog;
use domain::text::excerpt;
use host::outbound::{Budget, FailureCause, Lane};
use kube::fields::Fields;
use kube::{ApiCall, KubeClient, KubeError, Refusal};

const CALL: Budget = Budget::new(Lane::Work, Duration::from_secs(10)).max_bytes(2 << 20);
/// A token that ends sooner than this gets advice.
const SHORT_LIFE: Duration = Duration::from_hours(7 * 24);

/// One test, with what it has found so far.
pub struct ClusterTest<'a> {
    client: KubeClient,
    cluster: &'a ClusterConfig,
    pod_name: &'a str,
    harness_secret: &'a str,
    pod: Value,
    round_trip: Option<Duration>,
    checks: Vec<Check>,
}

impl<'a> ClusterTest<'a> {
    /// Makes every check that changes nothing in the cluster. `pod` is the one to try.
    pub async fn begin(client: KubeClient, cluster: &'a ClusterConfig, pod: &NewPod<'a>) -> Self {
        let checks = vec![reach(&client, &cluster.api_server_url).await];
        let resolved = builtin::resolve(cluster, &client.outbound).await;
        let manifest = pod_manifest(resolved.as_deref().unwrap_or(cluster), pod);
        let (pod_name, harness_secret) = (pod.name, pod.harness_secret);
        let mut test = Self { client, cluster, pod_name, harness_secret, pod: manifest, round_trip: None, checks };
        if test.has_passed_so_far() {
            test.checks.push(identity(&test.client).await);
        }
        if test.has_passed_so_far() {
            test.round_trip = round_trip::measure(&test.client).await;
            test.checks.extend(test.round_trip.map(round_trip::check));
            test.checks.extend(permissions::check(&test.client, cluster).await);
            if !cluster.repos.is_empty() {
                test.checks.push(test.check_cache_claim().await);
            }
            // Tried even if another verb is missing, so that one test shows all that is wrong.
            if permissions::may_create(&test.checks) {
                test.checks.push(admission::check(&test.client, &cluster.namespace, &test.pod).await);
            }
        }
        if cluster.builtin_registry().is_some() {
            test.checks.push(builtin_harness(resolved.as_deref()));
        }
        test
    }

    pub fn has_passed_so_far(&self) -> bool {
        !self.checks.iter().any(Check::blocks_jobs)
    }

    pub async fn result(mut self, max_runs: usize, was_probed: bool) -> TestResult {
        let (mut notices, mut not_tried) = (Vec::new(), images_not_tried(self.cluster, was_probed));
        // The round trip is measured once the token is known to work.
        if self.round_trip.is_some() {
            match Quotas::read(&self.client, &self.cluster.namespace).await {
                Ok(quotas) => notices.extend(quotas.notice(self.cluster, max_runs)),
                Err(error) => {
                    let cause = quote(&self.client, &error.to_string());
                    let message = format!("maxRuns was not compared with the namespace's quota, as {cause}");
                    not_tried.push(NotTried { name: "quota", message });
                }
            }
        }
        for check in &mut self.checks {
            check.message = self.client.redact(&check.message);
        }
        let ClusterConfig { api_server_url, namespace, .. } = self.cluster;
        let round_trip_ms = self.round_trip.and_then(|time| time.as_millis().try_into().ok());
        let doubt = if was_probed { "" } else { ", though the image was not tried" };
        let success = format!("{api_server_url} takes jobs in the namespace {namespace}{doubt}");
        TestResult { round_trip_ms, notices, not_tried, ..TestResult::of(self.checks, success) }
    }
}

fn images_not_tried(cluster: &ClusterConfig, was_probed: bool) -> Vec<NotTried> {
    let image = (!was_probed).then(|| {
        let message = "No pod was started, so it is unknown whether the image can be pulled and has a harness. A test \
            with `probe` starts one.";
        NotTried { name: "image", message: message.to_owned() }
    });
    let has_variants =
        cluster.image_ui.is_some() || cluster.image_deploy.is_some() || !cluster.image_variants.is_empty();
    let variants = has_variants.then(|| NotTried {
        name: "image variants",
        message: "A test starts no pod of imageUi, imageDeploy or imageVariants.".to_owned(),
    });
    image.into_iter().chain(variants).collect()
}

async fn reach(client: &KubeClient, url: &str) -> Check {
    let answer = match client.send(ApiCall::get("/version".to_owned()), CALL).await {
        Ok(answer) => answer,
        Err(error @ KubeError::Credentials(_)) => return failure("identity", &error),
        Err(error) => return failure("reach", &error),
    };
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    match (Some(body.text("/gitVersion")).filter(|version| !version.is_empty()), client.error_of(&answer)) {
        (Some(version), _) => Check::passed("reach", format!("Kubernetes {} answers at {url}", quote(client, version))),
        // A 401 or 403 from the apiserver shows that it is reachable. The next checks report the token's problem.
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
        Ok(review) => Some(quote(client, review.text("/status/userInfo/username"))).filter(|user| !user.is_empty()),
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
    if client.fetches_tokens() {
        return Check::passed("identity", format!("{user}, and is renewed before it expires"));
    }
    let Some(expiry) = expiry else { return Check::passed("identity", format!("{user}, and states no expiry")) };
    let check = Check::passed("identity", format!("{user}, and expires at {}", expiry.rfc3339()));
    if life_left < Some(SHORT_LIFE) {
        return check.advising("Rotate it before then, or use the token of deploy/rbac.yaml, which does not expire.");
    }
    check
}

fn builtin_harness(resolved: Result<&ClusterConfig, &NoCatalog>) -> Check {
    match resolved {
        Ok(config) => {
            let image = config.harness_image.as_deref().unwrap_or_default();
            Check::passed("harness", format!("the built-in harness is {image}"))
        }
        Err(why @ NoCatalog::Unreadable(_)) => Check::failed("harness", why.to_string(), "Test again."),
        Err(why) => Check::failed("harness", why.to_string(), "Or name an image with the harness as `harnessImage`."),
    }
}

fn failure(name: &str, error: &KubeError) -> Check {
    let cause = match error {
        KubeError::Credentials(_) => Some(FailureCause::Unknown),
        KubeError::Call(error) => FailureCause::of(error),
        KubeError::Refused(_) | KubeError::Foreign(_) => None,
    };
    Check { cause, ..Check::failed(name, error.to_string(), error.remedy()) }
}

/// The cluster's words, made fit for a message.
fn quote(client: &KubeClient, words: &str) -> String {
    excerpt(&client.redact(words), 500)
}
