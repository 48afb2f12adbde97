//! The repository cache: its claim, and whether a probe's pod gets its mirrors.

use std::time::Duration;

use domain::lifecycle::EffectResult;
use domain::time::Timestamp;
use http::Method;
use kube::ApiCall;
use kube::fields::Fields;
use kube::names::REPO_CACHE_CLAIM;
use protocol::SECRET_HEADER;
use protocol::repos::{PATH, Request};
use serde_json::Value;

use super::{CALL, ClusterTest, failure, quote};
use crate::backend::Check;
use crate::backend::kubernetes::repos::read_status;

const CLAIM: &str = "repo cache";
const MIRRORS: &str = "repos";
const SET_UP: &str = "Run the set-up with this config, as `edgepool connect --setup` does.";
/// A claim that the set-up has just made may be bound only at the controller's next pass, within 15 s.
const TIME_TO_BIND: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);

impl ClusterTest<'_> {
    pub(super) async fn check_cache_claim(&self) -> Check {
        let (host, namespace) = (&self.client.outbound.host, &self.cluster.namespace);
        let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{REPO_CACHE_CLAIM}");
        let deadline = host.now() + TIME_TO_BIND;
        let claim = loop {
            match self.client.json::<Value>(ApiCall::get(path.clone()), CALL).await {
                Ok(claim) if claim.text("/status/phase") == "Pending" && host.now() < deadline => {
                    host.sleep(PAUSE).await;
                }
                Ok(claim) => break claim,
                Err(error) if error.is(404) || error.is(403) => {
                    let message = format!("the claim {REPO_CACHE_CLAIM} is missing, or the token may not read it");
                    return Check::failed(CLAIM, message, SET_UP);
                }
                Err(error) => return failure(CLAIM, &error),
            }
        };
        let [phase, volume] = ["/status/phase", "/spec/volumeName"].map(|at| quote(&self.client, claim.text(at)));
        if phase == "Bound" {
            return Check::passed(CLAIM, format!("the claim {REPO_CACHE_CLAIM} is bound to {volume}"));
        }
        let remedy = format!("Delete the claim and the PersistentVolume {volume}, which keeps the mirrors. {SET_UP}");
        Check::failed(CLAIM, format!("the claim {REPO_CACHE_CLAIM} is {phase}, so no pod can start"), remedy)
    }

    pub(super) async fn check_mirrors(&self, deadline: Timestamp) -> Check {
        const REMEDY: &str =
            "Check the URL, its Secret, `repoCache.image`, and that no NetworkPolicy blocks the server.";
        let host = &self.client.outbound.host;
        loop {
            let call = ApiCall::new(Method::POST, self.proxy_path(PATH)).header(SECRET_HEADER, self.harness_secret);
            let answer = match self.client.send(call.json(&Request::default()), CALL).await {
                Ok(answer) => answer,
                Err(error) => return failure(MIRRORS, &error),
            };
            let failed = |message: &str| Check::failed(MIRRORS, quote(&self.client, message), REMEDY);
            return match read_status(&answer) {
                Some(EffectResult::ReposReady(ready)) if ready.notices.is_empty() => {
                    Check::passed(MIRRORS, "the pod's node has a fresh mirror of each repository")
                }
                Some(EffectResult::ReposReady(ready)) => failed(&ready.notices.join(" ")).optional(),
                Some(EffectResult::CannotStart(failure)) => failed(&failure.message),
                Some(EffectResult::Failed(_)) if host.now() < deadline => {
                    host.sleep(PAUSE).await;
                    continue;
                }
                Some(EffectResult::Failed(waiting)) => {
                    failed(&format!("the test's time is over, and {}", waiting.message))
                        .advising("A run's first clone on a node must end within `startTimeoutSeconds`.")
                        .optional()
                }
                _ => failure(MIRRORS, &self.client.error_of(&answer)),
            };
        }
    }
}
