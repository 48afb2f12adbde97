//! What a workspace's connection may say, and its validation.

pub mod api_server;
pub mod builtin;
mod check;
mod cluster;
mod consistency;
mod fields;
pub mod kubeconfig;
mod limits;
pub mod location;
pub mod manifest;
mod repos;
mod rules;
#[cfg(test)]
pub mod schema;
pub mod secrets;
mod settings;
mod spot;
mod storage;
#[cfg(test)]
mod tests;
mod texts;

use std::collections::BTreeSet;

pub use check::{Checked, ConfigError, Notice, check, unknown_keys};
pub use cluster::{ClusterConfig, GitCredential, PodSecurity, Quantities, Resources, WarmPods};
use kube::Identity;
pub use kube::TRUSTED_ROUTES;
pub use limits::PoolLimits;
use manifest::Manifest;
pub use repos::{Repo, RepoCache};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use settings::Settings;
pub use storage::Storage;

use domain::input::Invalid;

/// A checked `{kind, <kind>: {...}}` object.
#[derive(Clone, Debug)]
pub struct PoolConfig {
    /// As it is stored and shown: trimmed, without unknown keys and without defaults.
    pub document: Value,
    pub backend: BackendConfig,
    pub limits: PoolLimits,
}

#[derive(Clone, Debug)]
pub enum BackendConfig {
    /// The kinds `kubernetes`, `eks`, `gke` and `aks`.
    Cluster(ClusterConfig),
    Manifest(Manifest),
}

/// What the connection routes need to know of any kind.
pub struct Summary<'a> {
    pub provider_id: &'a str,
    pub label: &'a str,
    pub base_url: &'a str,
    /// The secrets that it cannot work without.
    pub secret_keys: Vec<&'a str>,
    /// Equal for two configs whose secrets go to the same places.
    pub destinations: String,
}

impl PoolConfig {
    /// Reads a document that was accepted earlier. It applies no rule or policy: those may have tightened since, and
    /// the connection's pods must still be polled and deleted.
    pub fn from_stored(document: Value) -> Result<Self, Invalid> {
        let kind = document.get("kind").and_then(Value::as_str).unwrap_or_default();
        let payload = document.get(kind).ok_or_else(|| Invalid::at(kind, "is required"))?;
        let cluster = |identity| typed(payload).map(|it| BackendConfig::Cluster(ClusterConfig { identity, ..it }));
        let backend = match kind {
            "manifest" => BackendConfig::Manifest(typed(payload)?),
            "eks" => cluster(Identity::Eks(typed(payload)?))?,
            "gke" => cluster(Identity::Gke)?,
            "aks" => cluster(Identity::Aks(typed(payload)?))?,
            _ => cluster(Identity::Token)?,
        };
        let limits = PoolLimits::read(payload)?;
        Ok(Self { document, backend, limits })
    }

    pub fn kind(&self) -> &str {
        self.document.get("kind").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn cluster(&self) -> Option<&ClusterConfig> {
        if let BackendConfig::Cluster(cluster) = &self.backend { Some(cluster) } else { None }
    }

    pub fn storage(&self) -> Option<&Storage> {
        self.cluster()?.storage.as_ref()
    }

    pub fn prefers_mirror_nodes(&self) -> bool {
        self.cluster().and_then(ClusterConfig::used_repo_cache).is_some_and(|cache| cache.prefer_nodes != Some(false))
    }

    /// The stored object under the kind's name.
    pub fn payload(&self) -> &Value {
        self.document.get(self.kind()).unwrap_or(&Value::Null)
    }

    /// The names of the fields that were set, changed or removed.
    pub fn fields_changed_from(&self, earlier: Option<&Self>) -> Vec<String> {
        let (old, new) = (earlier.map_or(&Value::Null, Self::payload), self.payload());
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(serde_json::Map::keys);
        let changed: BTreeSet<_> = keys.filter(|key| old.get(key) != new.get(key)).cloned().collect();
        let kind = earlier.is_some_and(|earlier| earlier.kind() != self.kind()).then(|| "kind".to_owned());
        kind.into_iter().chain(changed).collect()
    }

    pub fn summary(&self) -> Summary<'_> {
        match &self.backend {
            BackendConfig::Cluster(cluster) => Summary {
                provider_id: self.kind(),
                label: &cluster.label,
                base_url: &cluster.api_server_url,
                secret_keys: cluster.secret_keys(),
                destinations: cluster.destinations(),
            },
            BackendConfig::Manifest(manifest) => Summary {
                provider_id: &manifest.provider_id,
                label: &manifest.label,
                base_url: &manifest.base_url,
                secret_keys: manifest.secret_keys(),
                destinations: manifest.site(),
            },
        }
    }

    /// A cluster's addresses, namespace and kind of access, or a manifest's URLs. Configs of one site share secrets.
    pub fn site(&self) -> String {
        match &self.backend {
            BackendConfig::Cluster(cluster) => cluster.site(),
            BackendConfig::Manifest(manifest) => manifest.site(),
        }
    }
}

/// Its error has no path, because the rules have already reported each bad field.
fn typed<T: DeserializeOwned>(object: &Value) -> Result<T, Invalid> {
    T::deserialize(object).map_err(|error| Invalid::at("", format!("cannot be read: {error}")))
}
