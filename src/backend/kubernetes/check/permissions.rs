//! Asks the apiserver about each verb of the Role, without using any.

use futures_util::future::join_all;
use kube::{ApiCall, KubeClient, Refusal};
use serde_json::Value;

use super::{CALL, failure};
use crate::backend::Check;
use crate::config::ClusterConfig;

struct Permission {
    verb: &'static str,
    resource: &'static str,
    /// What goes wrong without it.
    consequence: &'static str,
    required: bool,
}

const fn needed(verb: &'static str, resource: &'static str, consequence: &'static str) -> Permission {
    Permission { verb, resource, consequence, required: true }
}

const PERMISSIONS: [Permission; 10] = [
    needed("create", "pods", "no run can get a pod"),
    needed("get", "pods", "a pod's state cannot be read"),
    needed("list", "pods", "pods cannot be followed or swept"),
    needed("delete", "pods", "pods would be left behind"),
    Permission { required: false, ..needed("watch", "pods", "pods are polled, and changes show later") },
    needed("create", "pods/proxy", "no job can be sent to its pod"),
    needed("get", "pods/proxy", "no job's state can be read"),
    needed("delete", "pods/proxy", "a job cannot be stopped without losing its pod"),
    Permission { required: false, ..needed("get", "pods/log", "there are no logs, and failures lack their log tail") },
    Permission { required: false, ..needed("list", "events", "a missing Secret and some evictions are not named") },
];

const OF_STORAGE: [Permission; 4] = [
    needed("create", CLAIMS, "no persistent run can start"),
    needed("get", CLAIMS, "no paused run can resume"),
    needed("list", CLAIMS, "claims cannot be swept"),
    needed("delete", CLAIMS, "claims would be left behind"),
];
const CLAIMS: &str = "persistentvolumeclaims";

pub async fn check(client: &KubeClient, cluster: &ClusterConfig) -> Vec<Check> {
    let namespace = &cluster.namespace;
    let permissions = || PERMISSIONS.iter().chain(OF_STORAGE.iter().filter(|_| cluster.storage.is_some()));
    let reviews = join_all(
        permissions().map(|permission| client.is_allowed(namespace, permission.verb, permission.resource, CALL)),
    )
    .await;
    let allowed = match reviews.into_iter().collect::<Result<Vec<bool>, _>>() {
        Ok(allowed) => allowed,
        // A cluster may forbid the question and still allow the verbs.
        Err(error) if error.is(403) => {
            let remedy = "Bind the ClusterRole system:basic-user to the token's user, to have its permissions checked.";
            return vec![failure("permissions", &error).advising(remedy).optional()];
        }
        Err(error) => return vec![failure("permissions", &error)],
    };
    let mut checks = Vec::new();
    if !allowed.contains(&true) {
        checks.push(nothing_allowed(client, namespace).await);
    }
    checks.extend(permissions().zip(allowed).map(|(permission, allowed)| check_of(permission, namespace, allowed)));
    checks
}

pub fn may_create(checks: &[Check]) -> bool {
    !checks.iter().any(|check| check.blocks_jobs() && matches!(check.name.as_str(), "create pods" | "permissions"))
}

fn check_of(permission: &Permission, namespace: &str, allowed: bool) -> Check {
    let Permission { verb, resource, consequence, required } = *permission;
    let name = format!("{verb} {resource}");
    let check = if allowed {
        Check::passed(&name, format!("the token may {name}"))
    } else {
        Check::failed(
            &name,
            format!("the token lacks the permission to {name} in the namespace {namespace}, so {consequence}"),
            format!("Add the verb `{verb}` on `{resource}` to its Role there, as in deploy/rbac.yaml."),
        )
    };
    Check { required, ..check }
}

/// To a token with a namespaced Role, a namespace that is missing looks the same as one that is someone else's.
async fn nothing_allowed(client: &KubeClient, namespace: &str) -> Check {
    let (finding, remedy) =
        match client.json::<Value>(ApiCall::get(format!("/api/v1/namespaces/{namespace}")), CALL).await {
            Ok(_) => (
                "exists, but the token has no permission on its pods",
                "Bind the Role of deploy/rbac.yaml to the token's user there.".to_owned(),
            ),
            Err(error) if error.is(404) => ("does not exist", Refusal::NoNamespace.remedy().to_owned()),
            Err(_) => (
                "does not exist, or the token has no permission in it",
                format!(
                    "Check the name with `kubectl get namespace {namespace}`. If it exists, bind the Role of \
                 deploy/rbac.yaml to the token's user there."
                ),
            ),
        };
    Check::failed("namespace", format!("the namespace {namespace} {finding}"), remedy)
}
