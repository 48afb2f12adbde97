//! The `source` of a request that may start a run, and its checks.

use domain::input::Invalid;
use domain::lifecycle::source::Source;
use protocol::repos::is_ref;
use serde::Deserialize;

/// What the run's working directory starts with. A live run keeps the source that it has.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NewSource {
    /// A key of the pool's `repos`.
    repo: String,
    /// A branch, a tag, a commit, or a full name such as `refs/pull/7/head`. Without it, the default branch.
    #[serde(rename = "ref")]
    git_ref: Option<String>,
}

impl NewSource {
    pub(super) fn check(self) -> Result<Source, Invalid> {
        // An empty ref is refused, as an unset variable would otherwise run the default branch unsaid.
        if self.git_ref.as_deref().is_some_and(|name| !is_ref(name)) {
            let fault = "must be the name of a branch, a tag or a commit, of at most 255 bytes, with no leading dash";
            return Err(Invalid::at("source.ref", fault));
        }
        Ok(Source { repo: self.repo, git_ref: self.git_ref })
    }
}
