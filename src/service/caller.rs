//! Who is calling, and what they may do.

use std::rc::Rc;

use domain::admission::{Dependency, Priority, Ticket};
use domain::event::Actor;
use domain::ids::{JobId, RunId};
use domain::time::Timestamp;
use domain::token::{Rights, Scope, Share, Token};
use host::secret::TokenHash;

use super::{Filter, ServiceError};

/// What a use case needs of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Admin,
    AnyToken,
    /// The scope `read`, on a token that is not pinned to a run.
    Read,
    /// The scope `read`, also on a pinned token.
    ReadEvents,
    /// The scope `read` or `dispatch`.
    ReadRuns,
    Dispatch,
    Manage,
}

/// Proof that a request was authenticated. Only [`super::tokens::Tokens`] makes one.
#[derive(Clone)]
pub struct Caller {
    /// `None` for the admin.
    pub(super) token: Option<Rc<Token>>,
    pub(super) hash: TokenHash,
}

impl Caller {
    /// `None` for the admin.
    pub fn token(&self) -> Option<&Token> {
        self.token.as_deref()
    }

    /// How events and `createdBy` name the caller.
    pub fn actor(&self) -> Actor {
        self.token().map_or_else(Actor::admin, Token::actor)
    }

    /// Within this workspace.
    pub fn rights(&self) -> Rights {
        let all = || Rights { scopes: vec![Scope::Manage], ..Rights::default() };
        self.token().map_or_else(all, |token| token.rights.clone())
    }

    pub(super) fn share(&self) -> Share {
        self.token().map_or_else(|| Share { holder: Actor::admin(), max_runs: None }, Token::share)
    }

    pub(super) fn ticket(&self, priority: Option<Priority>, dependency: Option<Dependency>, now: Timestamp) -> Ticket {
        let most = self.token().and_then(|token| token.rights.max_priority);
        let (priority, dependency) = priority.unwrap_or_default().capped(dependency.unwrap_or_default(), most);
        Ticket::new(&priority, &dependency, now)
    }

    pub(super) fn expires_at(&self) -> Option<Timestamp> {
        self.token()?.expires_at
    }

    /// Nothing that a token makes to open doors outlasts it.
    pub(super) fn within_own_life(&self, wanted: Timestamp) -> Timestamp {
        self.expires_at().unwrap_or(wanted).min(wanted)
    }

    pub(super) fn pinned_run(&self) -> Option<&RunId> {
        self.token()?.rights.run_id.as_ref()
    }

    pub fn require(&self, permission: Permission) -> Result<(), ServiceError> {
        let Some(token) = &self.token else { return Ok(()) };
        let (is_allowed, needed) = match permission {
            Permission::Admin => (false, "admin"),
            Permission::AnyToken => return Ok(()),
            Permission::Read if token.rights.run_id.is_some() => return Err(ServiceError::Pinned),
            Permission::Read | Permission::ReadEvents => (token.has(Scope::Read), "read"),
            Permission::ReadRuns => (token.has(Scope::Read) || token.has(Scope::Dispatch), "read"),
            Permission::Dispatch => (token.has(Scope::Dispatch), "dispatch"),
            Permission::Manage => (token.has(Scope::Manage), "manage"),
        };
        if is_allowed { Ok(()) } else { Err(ServiceError::MissingPermission(needed)) }
    }

    /// Also keeps a pinned token to its run.
    pub(super) fn require_for(&self, permission: Permission, run: &RunId) -> Result<(), ServiceError> {
        self.require(permission)?;
        if self.pinned_run().is_none_or(|pinned| pinned == run) { Ok(()) } else { Err(ServiceError::Pinned) }
    }

    /// Keeps a pinned token's search to its run.
    pub(super) fn restrict(&self, filter: Filter) -> Result<Filter, ServiceError> {
        self.require(Permission::ReadRuns)?;
        filter.run.iter().try_for_each(|run| self.require_for(Permission::ReadRuns, run))?;
        Ok(Filter { run: filter.run.or_else(|| self.pinned_run().cloned()), ..filter })
    }

    /// Job ids are unique in a workspace, so a token without a prefix could take the ids that other runs will need.
    pub(super) fn require_job_id(&self, job: &JobId) -> Result<(), ServiceError> {
        match self.token.as_ref().and_then(|token| token.rights.job_id_prefix.as_ref()) {
            Some(prefix) if !job.as_str().starts_with(prefix) => Err(ServiceError::JobIdOutsidePrefix(prefix.clone())),
            _ => Ok(()),
        }
    }
}
