//! How many runs a pool takes, how long each stage may last, and what is kept of them. The same for every kind.

use std::time::Duration;

use domain::input::Invalid;
use domain::lifecycle::Timeouts;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolLimits {
    pub max_runs: usize,
    pub max_queued_runs: usize,
    pub timeouts: Timeouts,
    pub records_commands: bool,
}

/// The limits, as optional keys of any kind's payload.
#[derive(Deserialize)]
#[cfg_attr(test, derive(serde::Serialize, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct LimitSettings {
    /// The most pods at once.
    max_runs: usize,
    /// Runs that may wait for a slot. A full queue answers 429.
    max_queued_runs: usize,
    /// How long a run may wait for a slot, for quota or for a node.
    queue_timeout_seconds: u64,
    /// How long a pod may take to become ready once it has a node.
    start_timeout_seconds: u64,
    /// How long a run is kept with no job running and no dispatch or keepalive.
    idle_timeout_seconds: u64,
    /// How long a pod may run: its `activeDeadlineSeconds`.
    max_lifetime_seconds: u64,
    /// How long ended runs and jobs stay readable.
    retention_seconds: u64,
    /// Keeps each `exec` job's command for as long as the job, encrypted and with its secrets masked.
    record_commands: bool,
}

impl Default for LimitSettings {
    fn default() -> Self {
        Self {
            max_runs: 100,
            max_queued_runs: 1000,
            queue_timeout_seconds: 3600,
            start_timeout_seconds: 300,
            idle_timeout_seconds: 1800,
            max_lifetime_seconds: 21_600,
            retention_seconds: 604_800,
            record_commands: false,
        }
    }
}

impl From<LimitSettings> for PoolLimits {
    fn from(settings: LimitSettings) -> Self {
        Self {
            max_runs: settings.max_runs,
            max_queued_runs: settings.max_queued_runs,
            records_commands: settings.record_commands,
            timeouts: Timeouts {
                queue: Duration::from_secs(settings.queue_timeout_seconds),
                start: Duration::from_secs(settings.start_timeout_seconds),
                idle: Duration::from_secs(settings.idle_timeout_seconds),
                max_lifetime: Duration::from_secs(settings.max_lifetime_seconds),
                retention: Duration::from_secs(settings.retention_seconds),
            },
        }
    }
}

impl Default for PoolLimits {
    fn default() -> Self {
        LimitSettings::default().into()
    }
}

impl PoolLimits {
    pub(super) fn read(payload: &Value) -> Result<Self, Invalid> {
        super::typed::<LimitSettings>(payload).map(Self::from)
    }
}
