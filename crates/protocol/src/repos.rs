//! The repository cache: what the Worker tells the sidecar that keeps the mirrors, and how it waits for a checkout.

use serde::{Deserialize, Serialize};

/// Takes a [`Request`] by `POST`, and answers a [`Status`]. Repeating a request starts nothing new.
pub const PATH: &str = "/edgepool/repos";
/// Holds the sidecar's [`Settings`], as JSON.
pub const SETTINGS_VARIABLE: &str = "HARNESS_MIRRORS";
/// A volume that the sidecar writes and jobs read. It holds a link to each mirror.
pub const DIRECTORY: &str = "/repos";
/// In [`DIRECTORY`]. The jobs' `GIT_CONFIG_SYSTEM` names it.
pub const GIT_CONFIG_FILE: &str = ".gitconfig";
/// The only folder of the cache that jobs see. They could otherwise hold its locks.
pub const MIRRORS_FOLDER: &str = "mirrors";

const MAX_REF_BYTES: usize = 255;

#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The workspace's folder on the node.
    pub cache: String,
    pub repos: Vec<Repo>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Repo {
    pub key: String,
    pub url: String,
    /// A hash of the URL, which names the mirror's folder.
    pub hash: String,
    /// The folder that has its Secret's keys as files.
    pub credentials: Option<String>,
}

/// Without a checkout, it only waits for the mirrors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub checkout: Option<Checkout>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkout {
    pub repo: String,
    /// Without one, the default branch.
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    /// The pod is older than its run, so the fetch at its start may have missed commits.
    #[serde(default)]
    pub fetches_again: bool,
    /// The files outlive the pod, so they must not borrow objects from the node's mirror.
    #[serde(default)]
    pub is_persistent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Status {
    Waiting { message: String },
    Ready { commit: Option<String>, notices: Vec<String> },
    Failed { reason: Reason, message: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Clone,
    UnknownRef,
    Checkout,
}

/// Whether git takes the text for the name of a branch, a tag or a commit, and not for an option or an expression.
pub fn is_ref(text: &str) -> bool {
    (1..=MAX_REF_BYTES).contains(&text.len())
        && !text.starts_with('-')
        && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !text.contains("..")
        && !text.contains("@{")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ref_is_a_name_and_never_an_option_or_an_expression() {
        for good in ["main", "v1.2", "feature/é-1", "refs/pull/7/head", "0a1b2c3", "a@b", "$(x)"] {
            assert!(is_ref(good), "{good}");
        }
        for bad in ["", "-b", "--upload-pack=x", "a b", "a\n", "main~1", "a^{tree}", ":/fix", "a..b", "@{-1}"] {
            assert!(!is_ref(bad), "{bad}");
        }
        assert!(!is_ref(&"a".repeat(256)));
    }
}
