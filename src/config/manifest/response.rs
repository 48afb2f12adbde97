//! Where a pool's answers hold the parts of a job's view.

use serde::{Deserialize, Serialize};

/// Each path is object keys and list indexes, joined with dots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ResponseMapping {
    /// Read through `statusMap`, then through the built-in words. Without it no job ever ends.
    pub status_path: Option<String>,
    #[serde(default)]
    pub status_map: Vec<StatusRule>,
    pub progress_completed_path: Option<String>,
    pub progress_in_progress_path: Option<String>,
    pub progress_total_path: Option<String>,
    pub heartbeat_path: Option<String>,
    pub error_path: Option<String>,
    /// The base of a finished job's `result`.
    pub result_path: Option<String>,
    pub pr_url_path: Option<String>,
    pub branch_path: Option<String>,
    pub summary_path: Option<String>,
    pub failure_cause_path: Option<String>,
    pub detail_path: Option<String>,
    pub follow_ups_path: Option<String>,
    pub call_metrics_path: Option<String>,
    pub slice_reviews_path: Option<String>,
    pub tool_servers_path: Option<String>,
    pub validation_report_path: Option<String>,
    pub reproduction_report_path: Option<String>,
    /// Read from the answer to the dispatch.
    pub dispatch_capabilities_path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StatusRule {
    /// The pool's word, in any case.
    pub from: String,
    pub to: PoolState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum PoolState {
    Running,
    Done,
    Failed,
}
