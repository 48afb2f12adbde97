//! A workspace's bearer tokens.

use serde::{Deserialize, Serialize};

use crate::admission::MAX_BASE;
use crate::event::Actor;
use crate::ids::{RunId, check_length};
use crate::input::Invalid;
use crate::time::Timestamp;

const MAX_NAME_CHARS: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Every GET route but those of tokens, trusts, webhooks, files, terminals and ports.
    Read,
    /// Jobs and runs, their GET routes too.
    Dispatch,
    /// Everything in the workspace.
    Manage,
    /// The admission protocol only.
    Admission,
}

/// All that is known of a token. The secret itself is never stored.
#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub created_at: Timestamp,
    /// `admin`, or the id of a token or a trust. Tokens from before storage format 4 have none.
    pub created_by: Option<String>,
    pub expires_at: Option<Timestamp>,
    /// For a token from a sign-in: the trust or the token that it stands for. It is revoked with that.
    pub parent: Option<Actor>,
    pub rights: Rights,
}

/// What a token may do.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    pub scopes: Vec<Scope>,
    /// The one run that it may touch.
    pub run_id: Option<RunId>,
    /// The one admission execution that it may act for.
    pub execution_id: Option<String>,
    /// What the ids of the jobs that it dispatches must start with.
    pub job_id_prefix: Option<String>,
    pub max_runs: Option<u32>,
    pub max_priority: Option<i64>,
}

/// Whose slots a runner counts against. All tokens of one parent have the same share.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub holder: Actor,
    pub max_runs: Option<u32>,
}

impl Token {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.rights.scopes.contains(&scope) || self.rights.scopes.contains(&Scope::Manage)
    }

    pub fn actor(&self) -> Actor {
        Actor { id: self.id.clone(), name: self.name.clone() }
    }

    pub fn share(&self) -> Share {
        Share { holder: self.parent.clone().unwrap_or_else(|| self.actor()), max_runs: self.rights.max_runs }
    }
}

impl Rights {
    pub fn check(&self) -> Result<(), Invalid> {
        let is_pinned = self.run_id.is_some() || self.execution_id.is_some() || self.job_id_prefix.is_some();
        let is_limited = self.max_runs.is_some() || self.max_priority.is_some();
        let (field, message) = if !(1..=4).contains(&self.scopes.len()) {
            ("scopes", "must list one to four of read, dispatch, manage and admission")
        } else if let Some(Err(fault)) = self.execution_id.as_deref().map(check_length) {
            ("executionId", fault)
        } else if let Some(Err(fault)) = self.job_id_prefix.as_deref().map(check_length) {
            ("jobIdPrefix", fault)
        } else if self.max_runs == Some(0) {
            ("maxRuns", "must be at least 1; leave it out for no limit")
        } else if self.max_priority.is_some_and(|most| !(-MAX_BASE..=MAX_BASE).contains(&most)) {
            ("maxPriority", "must be a whole number from -10000 to 10000")
        } else if is_pinned && self.scopes.contains(&Scope::Manage) {
            ("scopes", "must not hold manage on a pinned token, which could then make itself an unpinned one")
        } else if is_limited && self.scopes.contains(&Scope::Manage) {
            ("scopes", "must not hold manage with maxRuns or maxPriority, as it could make a token without them")
        } else if self.execution_id.is_some()
            && self.run_id.is_none()
            && self.scopes.iter().any(|it| *it != Scope::Admission)
        {
            ("scopes", "must be admission alone with executionId; add runId to pin the other scopes too")
        } else {
            return Ok(());
        };
        Err(Invalid::at(field, message))
    }
}

/// The name of a token or a trust, trimmed.
pub fn check_name(name: &str) -> Result<String, Invalid> {
    if (1..=MAX_NAME_CHARS).contains(&name.trim().chars().count()) {
        return Ok(name.trim().to_owned());
    }
    Err(Invalid::at("name", format!("must be 1 to {MAX_NAME_CHARS} characters long")))
}
