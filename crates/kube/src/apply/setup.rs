//! What a pool needs in its cluster: the files of `deploy/`, fitted to one config.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use domain::input::Invalid;
use serde_json::{Value, json};

use super::documents;
use super::failure::{Failure, FailureCode};
use super::object::Object;
use super::plan::{Options, Plan};
use super::policy::{ExistingResource, Policy, ProbePolicy};
use super::report::ApplyReport;
use super::run::run_in;
use super::session::{Cancellation, Session};
use crate::fields::Fields;
use crate::yaml;
use crate::{KubeClient, names, quantity};

const FILES: [&str; 3] = [
    include_str!("../../../../deploy/rbac.yaml"),
    include_str!("../../../../deploy/network-policy.yaml"),
    include_str!("../../../../deploy/quota.yaml"),
];
const REPO_CACHE_FILE: &str = include_str!("../../../../deploy/repo-cache.yaml");
/// How the Role's two optional rules begin. The file has them as comments.
const STORAGE_RULE: &str = r#"- { apiGroups: [""], resources: [persistentvolumeclaims], verbs:"#;
const REPOS_RULE: &str = r#"- { apiGroups: [""], resources: [persistentvolumeclaims], resourceNames:"#;
pub const QUOTA_NAME: &str = "edgepool";
const TOKEN_SECRET: &str = "edgepool-token";
const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
const TIMEOUT: Duration = Duration::from_mins(2);
const TOKEN_POLL: Duration = Duration::from_millis(250);

pub struct PoolObjects {
    pub yaml: String,
    /// The quota that may exist could not be read, so it must not be changed.
    pub preserves_quota: bool,
    namespace: String,
    objects: Vec<Object>,
}

/// What a connection's config decides about the objects.
pub struct PoolNeeds<'a> {
    pub namespace: &'a str,
    pub harness_port: u16,
    /// Whether the pods meet the `restricted` Pod Security level.
    pub is_restricted: bool,
    pub has_storage: bool,
    pub has_repos: bool,
    /// The most pods at once, warm ones included.
    pub max_pods: usize,
}

impl PoolObjects {
    /// `quota` overrides the default, which allows twice as many pods as the config can have at once.
    pub fn new(needs: &PoolNeeds, quota: &BTreeMap<String, Value>) -> Result<Self, Invalid> {
        let mut hard = BTreeMap::new();
        hard.insert("pods".to_owned(), (needs.max_pods * 2).to_string());
        for (resource, amount) in quota {
            hard.insert(
                resource.clone(),
                check_quota(resource, amount).map_err(|fault| Invalid::at(resource, fault).under("quota"))?,
            );
        }
        let hard: Vec<_> =
            hard.iter().map(|(resource, amount)| format!("{}: {}", scalar(resource), json!(amount))).collect();
        let level = if needs.is_restricted { "restricted" } else { "baseline" };
        let namespace = needs.namespace;
        let mut yaml = FILES.join("---\n");
        if needs.has_storage {
            yaml = yaml.replace(&format!("# {STORAGE_RULE}"), STORAGE_RULE);
        }
        if needs.has_repos {
            let cache = REPO_CACHE_FILE.replace("-runners\n", &format!("-{namespace}\n"));
            yaml = format!("{}---\n{cache}", yaml.replace(&format!("# {REPOS_RULE}"), REPOS_RULE));
        }
        let yaml = yaml
            .replace(": runners\n", &format!(": {}\n", scalar(namespace)))
            .replace("-n runners ", &format!("-n {namespace} "))
            .replace("/enforce: baseline", &format!("/enforce: {level}"))
            .replace("port: 8080", &format!("port: {}", needs.harness_port))
            .replace("pods: \"200\"", &hard.join("\n    "));
        Ok(Self {
            objects: documents::from_yaml(&yaml)?,
            yaml,
            preserves_quota: false,
            namespace: namespace.to_owned(),
        })
    }

    /// Also returns the ServiceAccount's token, unless this is a dry run or something failed.
    pub async fn apply(
        self,
        client: KubeClient,
        dry_run: bool,
        cancellation: Cancellation,
    ) -> (ApplyReport, Option<String>) {
        let session = Session::new(client, TIMEOUT, cancellation);
        let mut objects = self.objects;
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        // An existing namespace keeps its PodSecurity level, which may be stricter. The apply reports a failure to read it.
        let existing = session.find(&path).await.ok().flatten().unwrap_or_default();
        let level = existing.pointer("/metadata/labels").and_then(|labels| labels.get(ENFORCE_LABEL));
        if let Some((namespace, level)) = objects.first_mut().zip(level) {
            *namespace = namespace.edited(|manifest| {
                let label = manifest.pointer_mut("/metadata/labels").and_then(|labels| labels.get_mut(ENFORCE_LABEL));
                if let Some(label) = label.filter(|label| *label != level) {
                    session
                        .warn(&format!("its PodSecurity level stays {level}, where a new namespace would get {label}"));
                    level.clone_into(label);
                }
            });
        }
        let with_policy = |object: Object| {
            let recreate = object.kind() == "RoleBinding";
            let is_preserved = self.preserves_quota && object.kind() == "ResourceQuota";
            let existing = if is_preserved { ExistingResource::Warn } else { ExistingResource::Patch };
            (object, Policy::Probe(ProbePolicy { recreate, ..ProbePolicy::new(existing) }))
        };
        // Pods are refused until the quota has counted its usage.
        let options = Options { dry_run, wait: true, poll_interval: Some(TOKEN_POLL), ..Options::default() };
        let plan = Plan { steps: objects.into_iter().map(with_policy).collect(), options };
        let mut report = run_in(session.clone(), &plan).await;
        if dry_run || !report.ok {
            return (report, None);
        }
        match issued_token(&session, &format!("{path}/secrets/{TOKEN_SECRET}")).await {
            Ok(token) => (report, Some(token)),
            Err(failure) => {
                let mut results = plan.steps.iter().zip(&mut report.results);
                if let Some(((secret, _), result)) = results.find(|((object, _), _)| object.name() == TOKEN_SECRET) {
                    (result.ready, result.error) = (Some(false), Some(failure.redacted(&secret.key(), &[])));
                }
                (ApplyReport { ok: false, ..report }, None)
            }
        }
    }
}

async fn issued_token(session: &Session, path: &str) -> Result<String, Failure> {
    let wait = async {
        loop {
            match session.find(path).await {
                Ok(secret) => {
                    let token =
                        BASE64_STANDARD.decode(secret.unwrap_or_default().text("/data/token")).unwrap_or_default();
                    if let Some(token) = String::from_utf8(token).ok().filter(|token| !token.is_empty()) {
                        return Ok(token);
                    }
                }
                Err(failure) if failure.is_retryable() => {}
                Err(failure) => return Err(failure),
            }
            session.sleep(TOKEN_POLL).await?;
        }
    };
    wait.await.map_err(|mut failure: Failure| {
        if failure.code == FailureCode::DeploymentTimeout {
            "Kubernetes put no token into it in time; check that the cluster's token controller runs"
                .clone_into(&mut failure.message);
        }
        failure
    })
}

fn check_quota(resource: &str, amount: &Value) -> Result<String, String> {
    if !names::is_qualified_name(resource) {
        return Err("is not a resource's name, such as pods or requests.cpu".to_owned());
    }
    let amount = match amount {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return Err(r#"must be an amount, as in {"pods": 50, "requests.memory": "64Gi"}"#.to_owned()),
    };
    // A whole pool may have more cores than any one node, so `cpu` gets only the general check.
    let unit = resource.trim_start_matches("requests.").trim_start_matches("limits.");
    quantity::check(if unit == "cpu" { "" } else { unit }, &amount).map(|()| amount)
}

/// Quotes a name that YAML would read as something else, such as `no` or `2026`.
fn scalar(name: &str) -> String {
    let quoted = json!(name).to_string();
    let reads_back = yaml::documents(name).is_ok_and(|read| read.first().is_some_and(|one| one.json.get() == quoted));
    if reads_back && name.starts_with(|first: char| first.is_ascii_alphabetic()) { name.to_owned() } else { quoted }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(namespace: &str) -> PoolNeeds<'_> {
        PoolNeeds {
            namespace,
            harness_port: 8080,
            is_restricted: false,
            has_storage: false,
            has_repos: false,
            max_pods: 100,
        }
    }

    fn yaml_of(needs: &PoolNeeds, quota: Value) -> Result<String, Invalid> {
        PoolObjects::new(needs, &serde_json::from_value(quota).unwrap()).map(|objects| objects.yaml)
    }

    #[test]
    fn the_default_config_gives_the_files_as_they_are() {
        assert_eq!(yaml_of(&needs("runners"), json!({})).unwrap(), FILES.join("---\n"));
    }

    #[test]
    fn every_setting_reaches_its_object() {
        for namespace in ["ci", "no", "2026", "null", "1e3"] {
            let needs = PoolNeeds { harness_port: 9000, is_restricted: true, max_pods: 5, ..needs(namespace) };
            let text = yaml_of(&needs, json!({"requests.cpu": 8000, "limits.memory": " 64Gi"})).unwrap();
            assert!(!text.contains("runners"), "{text}");
            let objects = documents::from_yaml(&text).unwrap();
            let of = |kind| objects.iter().find(|object| object.kind() == kind).unwrap().manifest();
            assert!(objects.iter().all(|object| object.namespace().unwrap_or(object.name()) == namespace));
            assert_eq!(objects[0].manifest()["metadata"]["labels"][ENFORCE_LABEL], "restricted");
            assert_eq!(of("RoleBinding")["subjects"][0]["namespace"], namespace);
            assert_eq!(of("Secret")["metadata"]["name"], TOKEN_SECRET);
            assert_eq!(of("NetworkPolicy")["spec"]["ingress"], json!([{"ports": [{"port": 9000}]}]));
            assert_eq!(
                of("NetworkPolicy")["spec"]["podSelector"]["matchLabels"][names::MANAGED_BY_LABEL],
                names::MANAGER
            );
            assert_eq!(
                of("ResourceQuota")["spec"]["hard"],
                json!({"pods": "10", "requests.cpu": "8000", "limits.memory": "64Gi"})
            );
        }
    }

    #[test]
    fn rules_for_claims_and_the_cache_come_only_when_the_config_needs_them() {
        for (has_storage, has_repos) in [(false, false), (true, false), (false, true), (true, true)] {
            let text = yaml_of(&PoolNeeds { has_storage, has_repos, ..needs("2026") }, json!({})).unwrap();
            assert!(!text.contains("runners"), "{text}");
            let objects = documents::from_yaml(&text).unwrap();
            let of = |kind| objects.iter().find(|object| object.kind() == kind).map(Object::manifest);
            let role = of("Role").unwrap();
            let rules = role.items("/rules").iter().filter(|rule| rule["resources"][0] == "persistentvolumeclaims");
            let expected = [
                has_storage.then(|| json!([["create", "get", "list", "delete"], null])),
                has_repos.then(|| json!([["get"], [names::REPO_CACHE_CLAIM]])),
            ];
            assert!(rules.map(|it| json!([it["verbs"], it["resourceNames"]])).eq(expected.into_iter().flatten()));
            assert_eq!(of("ResourceQuota").unwrap()["spec"]["hard"], json!({"pods": "200"}));
            let cache = of("PersistentVolume").zip(of("PersistentVolumeClaim"));
            assert_eq!(cache.is_some(), has_repos);
            if let Some((volume, claim)) = cache {
                assert_eq!(claim["metadata"], json!({"name": names::REPO_CACHE_CLAIM, "namespace": "2026"}));
                assert_eq!(volume["spec"]["claimRef"], claim["metadata"]);
                assert_eq!(volume["metadata"]["name"], claim["spec"]["volumeName"]);
                assert_eq!(volume["spec"]["hostPath"]["path"], "/var/lib/edgepool/repos-2026");
            }
        }
    }

    #[test]
    fn a_bad_quota_is_named() {
        let fault = |quota| yaml_of(&needs("a"), quota).unwrap_err().to_string();
        assert!(fault(json!({"limits.memory": "64GB"})).ends_with("did you mean 64Gi?"));
        assert!(fault(json!({"hard": {"pods": 1}})).starts_with("quota.hard: must be an amount"));
        assert!(fault(json!({"a: b\n": 1})).contains("is not a resource's name"));
    }
}
