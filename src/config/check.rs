//! Validates a caller's config against the schema and then the deployment's policy, and gives the form to store.

use std::collections::BTreeMap;

use domain::ids::WorkspaceId;
use domain::input::{Invalid, Issue, trim};
use kube::TRUSTED_ROUTES;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::rules::{Findings, Rule};
use super::{BackendConfig, PoolConfig, api_server, builtin, consistency, fields, manifest, repos, spot, texts};
use crate::config::Settings;

/// The config and its sealed secrets share one SQL row, and every pod's manifest repeats much of the config.
const MAX_CONFIG_BYTES: usize = 256 * 1024;

/// Something that was accepted, but is worth knowing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Notice {
    /// A stable code to branch on.
    pub code: &'static str,
    pub message: String,
}

#[derive(Debug)]
pub struct Checked {
    pub config: PoolConfig,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// Holds the path of the field that named the kind.
    #[error("{0}: names no kind of pool that is installed")]
    UnknownBackend(&'static str),
    #[error("{0}")]
    CustomTls(Invalid),
    #[error("{invalid}")]
    UnsafeUrl { invalid: Invalid, remedy: &'static str },
    #[error("{0}")]
    BindingNotAllowed(Invalid),
    #[error("these secrets are missing: {}", .0.join(", "))]
    MissingSecrets(Vec<String>),
    #[error("the stored secrets were not kept, as the address that they go to has changed; missing: {}", .0.join(", "))]
    SecretsNotKept(Vec<String>),
}

impl ConfigError {
    pub fn issues(&self) -> Vec<Issue> {
        match self {
            Self::Invalid(invalid)
            | Self::CustomTls(invalid)
            | Self::UnsafeUrl { invalid, .. }
            | Self::BindingNotAllowed(invalid) => invalid.0.clone(),
            Self::UnknownBackend(path) => vec![Issue::new(*path, "names no kind of pool that is installed")],
            Self::MissingSecrets(keys) | Self::SecretsNotKept(keys) => {
                keys.iter().map(|key| Issue::new(format!("secrets.{key}"), "is required")).collect()
            }
        }
    }
}

/// Checks the `config` of a request; every path in the result starts with `config`. Secrets are checked apart, by
/// [`PoolConfig::check_secrets`].
pub fn check(given: &Value, settings: &Settings, workspace: &WorkspaceId) -> Result<Checked, ConfigError> {
    if given.to_string().len() > MAX_CONFIG_BYTES {
        return Err(Invalid::at("config", format!("must be at most {MAX_CONFIG_BYTES} bytes as JSON")).into());
    }
    let kind = kind_of(given)?;
    let path = format!("config.{kind}");
    let payload = || given.get(kind).ok_or_else(|| Invalid::at(&path, "is required, and holds the kind's fields"));
    let mut findings = Findings::default();
    let payload = match kind {
        "kubernetes" | "gke" => clean_cluster(payload()?, &fields::KUBERNETES, &path, &mut findings),
        "eks" => clean_cluster(payload()?, &fields::EKS, &path, &mut findings),
        "aks" => clean_cluster(payload()?, &fields::AKS, &path, &mut findings),
        "manifest" => manifest::fields::clean(payload()?, &path, &mut findings),
        _ => return Err(ConfigError::UnknownBackend("config.kind")),
    };
    findings.ensure_valid()?;
    for key in keys(given).filter(|key| !["kind", kind].contains(key)) {
        findings.notice("unknown_key", format!("config.{key:.100} was ignored. The kind's fields go in {path}."));
    }
    let document = json!({"kind": kind, kind: payload});
    let config = PoolConfig::from_stored(document).map_err(|invalid| invalid.under(&path))?;
    match &config.backend {
        BackendConfig::Cluster(cluster) => {
            consistency::check(cluster, &config.limits, &path, &mut findings);
            builtin::review(cluster, &path, &mut findings);
            repos::review(cluster, &path, &mut findings);
            spot::review(cluster, &path, &mut findings);
            findings.ensure_valid()?;
            check_route(cluster, config.payload(), &path, &mut findings)?;
            if let Some(Err(fault)) = cluster.binding.as_ref().map(|name| settings.check_binding(name, workspace)) {
                return Err(ConfigError::BindingNotAllowed(Invalid::at(format!("{path}.binding"), fault)));
            }
        }
        BackendConfig::Manifest(manifest) => {
            manifest::fields::review(manifest, &path, &mut findings);
            findings.ensure_valid()?;
            manifest.check_urls(&settings.url_policy, &path)?;
        }
    }
    Ok(Checked { config, notices: findings.notices })
}

/// A notice for each key of a request's body that is not among the known ones.
pub fn unknown_keys(body: &BTreeMap<String, Box<RawValue>>, known: &[&str]) -> Vec<Notice> {
    let mut findings = Findings::default();
    body.keys().filter(|key| !known.contains(&key.as_str())).for_each(|key| findings.unknown_key("", key, known));
    findings.notices
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str))
}

fn kind_of(given: &Value) -> Result<&str, Invalid> {
    if !given.is_object() {
        return Err(Invalid::at("config", r#"must be an object, as in {"kind": "kubernetes", "kubernetes": {...}}"#));
    }
    let kind = given.get("kind").and_then(Value::as_str).map(trim);
    let kind = kind.ok_or_else(|| Invalid::at("config.kind", r#"is required, as text such as "kubernetes""#))?;
    texts::slug(kind).map(|()| kind).map_err(|fault| Invalid::at("config.kind", fault))
}

fn clean_cluster(payload: &Value, rule: &Rule, path: &str, findings: &mut Findings) -> Value {
    let mut cleaned = findings.clean(path, payload, rule);
    if let Some(Value::String(url)) = cleaned.get_mut("apiServerUrl") {
        url.truncate(url.trim_end_matches('/').len());
    }
    cleaned
}

/// Refuses an unsafe `apiServerUrl` and custom TLS, and adds a notice if a deployed Worker cannot reach the URL.
fn check_route(
    cluster: &super::ClusterConfig,
    payload: &Value,
    path: &str,
    findings: &mut Findings,
) -> Result<(), ConfigError> {
    let at = format!("{path}.apiServerUrl");
    let url = api_server::check_url(&cluster.api_server_url).map_err(|fault| ConfigError::UnsafeUrl {
        invalid: Invalid::at(&at, fault.to_string()),
        remedy: "Give the apiserver's https URL. This prints it: \
                 kubectl config view --minify -o jsonpath='{.clusters[0].cluster.server}'",
    })?;
    let custom_tls = [
        ("caCertPem", "cannot be honoured, as a Worker's fetch trusts only public certificate authorities"),
        ("insecureSkipTlsVerify", "cannot be honoured, as a Worker's fetch always verifies the certificate"),
    ];
    let asked = custom_tls.iter().filter(|(key, _)| payload.get(key).is_some_and(|value| *value != false));
    let issues: Vec<_> = asked.map(|(key, fault)| Issue::new(format!("{path}.{key}"), *fault)).collect();
    if !issues.is_empty() {
        return Err(ConfigError::CustomTls(Invalid(issues)));
    }
    if let Some(why) = api_server::why_unreachable(&url).filter(|_| cluster.binding.is_none()) {
        findings.notice(
            "unreachable_from_edge",
            format!("{at} {why}, so a deployed Worker cannot reach it. {TRUSTED_ROUTES}"),
        );
    }
    if url.path().ends_with("/api") || url.path().ends_with("/api/v1") {
        findings.notice("api_path_in_url", format!("edgepool adds /api/v1 to {at}, which seems to hold it already."));
    }
    Ok(())
}
