//! The key `edgepool` of a job's view, which a harness cannot set.

use domain::labels::Labels;
use serde::Serialize;

use crate::store::outputs::Output;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct JobExtras {
    pub labels: Labels,
    /// `admin`, or the id of the token that dispatched it. Absent for a job from before that was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    /// That token's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by_name: Option<String>,
    /// With its secrets masked. It needs the pool's `recordCommands`, and is hidden from tokens that only read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Set if the command's last words were not recorded, as it is over 16 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_truncated: Option<bool>,
    /// Set from when a caller or its `timeoutSeconds` asked for a stop, until the job ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_requested: Option<bool>,
    pub notices: Vec<JobNotice>,
    /// Absent unless the job's harness keeps output. A change here does not raise `version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<SavedOutput>,
}

/// Something about the job's spec or its pod that is probably not what its sender meant.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobNotice {
    /// `unknown_field`, `unknown_size`, `secret_not_masked`, `not_supported` or `repo_stale`.
    code: String,
    message: String,
}

domain::same_fields!(JobNotice, domain::exec_spec::Notice: code, message);

/// How much of the job's output is saved, and so stays readable after its pod ends, in bytes of stdout and stderr
/// together.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SavedOutput {
    /// What the job is known to have written. Once it is `complete`, `saved` and `dropped` add up to this.
    size: u64,
    saved: u64,
    dropped: u64,
    /// Nothing more will be saved.
    complete: bool,
}

impl SavedOutput {
    pub fn is_whole(&self) -> bool {
        self.complete && self.dropped == 0
    }
}

impl From<Output> for SavedOutput {
    fn from(Output { position, saved, is_complete: complete, final_size, .. }: Output) -> Self {
        let size = final_size.unwrap_or_default().total().max(position.total());
        Self { size, saved, dropped: position.total().saturating_sub(saved), complete }
    }
}
