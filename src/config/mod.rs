//! What a workspace's connection may say, and its validation.

use std::time::Duration;

use serde_json::Value;

use crate::input::Invalid;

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

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    /// Without a trailing slash.
    pub api_server_url: String,
    pub namespace: String,
    pub image: String,
    pub harness_port: u16,
    pub binding: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolLimits {
    pub max_runs: usize,
    pub max_queued_runs: usize,
    pub queue_timeout: Duration,
    pub start_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_lifetime: Duration,
    pub retention: Duration,
}

impl Default for PoolLimits {
    fn default() -> Self {
        Self {
            max_runs: 100,
            max_queued_runs: 1000,
            queue_timeout: Duration::from_hours(1),
            start_timeout: Duration::from_mins(5),
            idle_timeout: Duration::from_mins(30),
            max_lifetime: Duration::from_hours(6),
            retention: Duration::from_hours(7 * 24),
        }
    }
}

impl PoolConfig {
    /// Reads a document that was accepted earlier.
    pub fn from_stored(document: Value) -> Result<Self, Invalid> {
        let text = |key: &str| {
            let value = document.get("kubernetes").and_then(|payload| payload.get(key)?.as_str());
            value.map(str::to_owned).ok_or_else(|| Invalid::at(key, "is required"))
        };
        let cluster = ClusterConfig {
            api_server_url: text("apiServerUrl")?,
            namespace: text("namespace")?,
            image: text("image")?,
            harness_port: 8080,
            binding: None,
        };
        Ok(Self { document, backend: BackendConfig::Cluster(cluster), limits: PoolLimits::default() })
    }

    /// Equal for two configs that send the same kind of credentials to the same place, and so can share them.
    pub fn site(&self) -> String {
        let BackendConfig::Cluster(cluster) = &self.backend;
        format!("{} {}", cluster.api_server_url, cluster.namespace)
    }
}
