//! The namespace's resource quotas, and whether a config's pods fit them.

use std::collections::BTreeMap;
use std::time::Duration;

use domain::lifecycle::PodVariant;
use host::outbound::{Budget, Lane};
use kube::fields::Fields;
use kube::quantity::Quantity;
use kube::{ApiCall, KubeClient, KubeError};
use serde_json::Value;

use super::{pod_template, warm_variants};
use crate::config::{ClusterConfig, Notice};

/// The answer only adds a notice, so a write waits no longer than this for it.
const TIME_LIMIT: Duration = Duration::from_secs(3);

pub struct Quotas(Value);

impl Quotas {
    pub async fn read(client: &KubeClient, namespace: &str) -> Result<Self, KubeError> {
        let deadline = Some(client.outbound.host.now() + TIME_LIMIT);
        let budget = Budget { deadline, ..Budget::new(Lane::Work, TIME_LIMIT).max_bytes(256 << 10) };
        client.json(ApiCall::get(format!("/api/v1/namespaces/{namespace}/resourcequotas")), budget).await.map(Self)
    }

    /// The amounts by resource, or none if there is no such quota.
    pub fn amounts_of(&self, name: &str) -> BTreeMap<String, Value> {
        let quota = self.0.items("/items").iter().find(|quota| quota.text("/metadata/name") == name);
        quota.into_iter().flat_map(amounts).map(|(resource, amount)| (resource.clone(), amount.clone())).collect()
    }

    /// It counts pods of the default size, and nothing else that the namespace may hold.
    pub fn notice(&self, cluster: &ClusterConfig, max_runs: usize) -> Option<Notice> {
        let pod = pod_template(cluster, &PodVariant::default(), Duration::ZERO);
        // A quota with scopes may not apply to our pods.
        let quotas =
            self.0.items("/items").iter().filter(|it| !it.has("/spec/scopes") && !it.has("/spec/scopeSelector"));
        let limits = quotas.flat_map(|quota| {
            amounts(quota).filter_map(|(resource, amount)| {
                let room = Quantity::parse(amount.as_str()?)?.0.checked_div(need_of(&pod, resource)?)?;
                Some((usize::try_from(room).ok()?, quota.text("/metadata/name"), resource, amount.as_str()?))
            })
        });
        let (room, name, resource, amount) = limits.min().filter(|(room, ..)| *room < max_runs)?;
        let warm_pods = warm_variants(cluster).len();
        let warm = if warm_pods > room { format!(" and the warm pool has {warm_pods}") } else { String::new() };
        let message = format!(
            "The ResourceQuota {name} has room for {room} of the pool's pods ({resource}: {amount}), but maxRuns is \
             {max_runs}{warm}. Further runs will wait for quota. Raise it, or lower maxRuns."
        );
        Some(Notice { code: "quota_too_small", message })
    }
}

fn amounts(quota: &Value) -> impl Iterator<Item = (&String, &Value)> {
    quota.pointer("/spec/hard").and_then(Value::as_object).into_iter().flatten()
}

/// What one pod counts against this resource of a quota, in thousandths.
fn need_of(pod: &Value, resource: &str) -> Option<u128> {
    let (kind, name) = match resource {
        "pods" | "count/pods" => return Some(1000),
        _ => resource.split_once('.').unwrap_or(("requests", resource)),
    };
    let amount = |owner: &Value| {
        let of = |kind: &str| owner.get("resources")?.get(kind)?.get(name)?.as_str();
        // Kubernetes makes a missing request equal to the limit.
        Some(Quantity::parse(of(kind).or_else(|| of("limits"))?)?.0)
    };
    let sidecars = pod.items("/spec/initContainers").iter().filter(|it| it.text("/restartPolicy") == "Always");
    let containers = pod.items("/spec/containers").iter().chain(sidecars);
    amount(pod.get("spec")?).or_else(|| Some(containers.filter_map(amount).sum()))
}
