//! Where a pool's answers hold the parts of a job's view.

use serde::{Deserialize, Serialize};

/// Each path is object keys and list indexes, joined with dots.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ResponseMapping {
    /// Read through `statusMap`, then through the built-in words. Without it no job ever ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_map: Option<Vec<StatusRule>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_completed_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_in_progress_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_total_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heartbeat_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_path: Option<String>,
    /// The base of a finished job's `result`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr_url_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_cause_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_ups_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_metrics_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slice_reviews_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_servers_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_report_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reproduction_report_path: Option<String>,
    /// Read from the answer to the dispatch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatch_capabilities_path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
