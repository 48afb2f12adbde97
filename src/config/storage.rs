//! Where a pool's persistent runs keep their files.

use serde::Deserialize;

/// Lets runs be persistent: each gets a PersistentVolumeClaim as its working directory.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Of each claim, such as `10Gi`.
    pub size: String,
    /// The claims' StorageClass. Without it, they get the cluster's default.
    pub class_name: Option<String>,
    /// Where the claim is mounted, and so the jobs' working directory.
    #[serde(default = "default_mount_path")]
    pub mount_path: String,
    /// With this many runs paused, no caller can pause another or open a new persistent one.
    #[serde(default = "default_max_paused_runs")]
    pub max_paused_runs: usize,
    /// A run that stays paused for this long is released, and its files are deleted.
    #[serde(default = "default_max_paused_seconds")]
    pub max_paused_seconds: u64,
}

fn default_mount_path() -> String {
    "/work".to_owned()
}

fn default_max_paused_runs() -> usize {
    100
}

fn default_max_paused_seconds() -> u64 {
    7 * 24 * 3600
}
