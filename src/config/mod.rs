//! What a workspace's connection may say, and its validation.

mod cluster;
mod limits;
pub mod manifest;

pub use cluster::{ClusterConfig, EksConfig, GitCredential, PodSecurity, Quantities, Resources, Shape, WarmPods};
pub use limits::PoolLimits;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::input::{Invalid, explain};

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
    /// The kinds `kubernetes` and `eks`.
    Cluster(ClusterConfig),
}

impl PoolConfig {
    /// Reads a document that was accepted earlier. It applies no rule or policy: those may have tightened since, and
    /// the connection's pods must still be tended.
    pub fn from_stored(document: Value) -> Result<Self, Invalid> {
        let kind = document.get("kind").and_then(Value::as_str).unwrap_or_default();
        let payload = document.get(kind).ok_or_else(|| Invalid::at(kind, "is required"))?;
        let eks = if kind == "eks" { Some(typed(payload)?) } else { None };
        let backend = BackendConfig::Cluster(ClusterConfig { eks, ..typed(payload)? });
        let limits = PoolLimits::read(payload)?;
        Ok(Self { document, backend, limits })
    }

    /// Equal for two configs that send the same kind of credentials to the same place, and so can share them.
    pub fn site(&self) -> String {
        match &self.backend {
            BackendConfig::Cluster(cluster) => cluster.site(),
        }
    }
}

fn typed<T: DeserializeOwned>(payload: &Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(payload).map_err(|error| explain(&error))
}
