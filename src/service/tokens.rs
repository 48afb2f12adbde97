//! Authenticating callers, and making and revoking their tokens.

use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::event::{Actor, Event, EventKind};
use domain::ids::RunId;
use domain::input::Invalid;
use domain::time::Timestamp;
use domain::token::{Rights, Scope, Token, check_name};
use futures_util::future::{Either, pending, select};
use futures_util::{FutureExt, StreamExt, stream};
use host::secret::{KeyringError, TokenHash};
use host::{ByteStream, Host, NetworkError, Statement};
use serde::Deserialize;

use super::admission::TOKEN_GRACE;
use super::{Caller, Permission, ServiceError};
use crate::config::Settings;
use crate::engine::{Engine, Waiters};
use crate::store::workspace::WorkspaceRow;
use crate::store::{Store, tokens};

/// Those from sign-ins count apart, for each parent.
const MAX_TOKENS: usize = 10_000;
/// A timer cannot be set for more than 24 days, so a later expiry is awaited in steps.
const LONGEST_SLEEP: Duration = Duration::from_hours(24);

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewToken {
    name: String,
    scopes: Vec<Scope>,
    /// The token's lifetime, which is unlimited by default. It expires no later than the token that creates it.
    ttl_seconds: Option<u32>,
    /// Limits the token to one run, for handing to a browser.
    run_id: Option<RunId>,
    /// Limits the token to one admission execution.
    execution_id: Option<String>,
    /// The token may dispatch only jobs whose ids start with this. Set it whenever you set `runId`, or the token can
    /// take job ids that other runs need.
    job_id_prefix: Option<String>,
    /// The most pods that its runs may have at once. Further runs queue without delaying other callers.
    max_runs: Option<u32>,
    /// A higher priority, boosts and dependency included, is lowered to this.
    max_priority: Option<i64>,
}

/// A token that is about to be made.
pub(super) struct Issue {
    pub name: String,
    pub rights: Rights,
    pub expires_at: Option<Timestamp>,
    pub parent: Option<Actor>,
}

pub struct Tokens {
    host: Rc<dyn Host>,
    store: Store,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    admin_token: Option<TokenHash>,
    keyring_error: Option<KeyringError>,
    /// The open requests, by their token's id or `admin`.
    open_requests: Waiters<String>,
}

impl Tokens {
    pub(super) fn new(
        host: Rc<dyn Host>,
        store: Store,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        settings: &Settings,
    ) -> Self {
        let (admin_token, keyring_error) = (settings.admin_token, settings.keyring.as_ref().err().cloned());
        Self { host, store, row, engine, admin_token, keyring_error, open_requests: Waiters::default() }
    }

    /// Accepts the admin's token, or one of this workspace that has not expired.
    pub fn authenticate(&self, bearer: Option<&str>) -> Result<Caller, ServiceError> {
        self.unless_expired(self.identify(bearer)?)
    }

    /// For a ticket or a lease, which holds the hash of the token behind it.
    pub(super) fn authenticate_hash(&self, hash: TokenHash) -> Result<Caller, ServiceError> {
        self.unless_expired(self.identify_hash(Some(hash))?)
    }

    fn unless_expired(&self, caller: Caller) -> Result<Caller, ServiceError> {
        if self.has_expired(&caller) { Err(ServiceError::Unauthenticated) } else { Ok(caller) }
    }

    /// Also accepts an expired token. A revoked one is deleted, and so is never found.
    pub(super) fn identify(&self, bearer: Option<&str>) -> Result<Caller, ServiceError> {
        self.identify_hash(bearer.map(TokenHash::of))
    }

    /// Nobody gets in until the deployment has both of its secrets. Returns the admin's.
    pub(super) fn require_settings(&self) -> Result<TokenHash, ServiceError> {
        let admin_token = self.admin_token.ok_or(ServiceError::AuthNotConfigured)?;
        Ok(self.keyring_error.clone().map_or(Ok(admin_token), Err)?)
    }

    fn identify_hash(&self, hash: Option<TokenHash>) -> Result<Caller, ServiceError> {
        let admin_token = self.require_settings()?;
        let hash = hash.ok_or(ServiceError::Unauthenticated)?;
        if hash == admin_token {
            return Ok(Caller { token: None, hash });
        }
        let token = if self.row.get()?.is_some() { self.store.token(hash)? } else { None };
        Ok(Caller { token: Some(Rc::new(token.ok_or(ServiceError::Unauthenticated)?)), hash })
    }

    pub(super) fn has_expired(&self, caller: &Caller) -> bool {
        caller.token.as_ref().is_some_and(|token| token.is_expired(self.host.now()))
    }

    /// Runs a request, and drops it if its token is revoked or expires, or the workspace is deleted, meanwhile.
    pub async fn while_valid<T>(&self, caller: &Caller, request: impl Future<Output = T>) -> Result<T, ServiceError> {
        // `select` polls its first future first, so the request never takes another step after a revocation.
        match select(pin!(self.until_invalid(caller)), pin!(request)).await {
            Either::Left(_) if caller.token.is_none() => Err(ServiceError::UnknownWorkspace),
            Either::Left(_) => Err(ServiceError::Unauthenticated),
            Either::Right((value, _)) => Ok(value),
        }
    }

    /// Breaks a response's stream when its token is revoked or expires. A clean end would make it look whole.
    pub fn stream_while_valid(self: Rc<Self>, caller: Caller, body: ByteStream) -> ByteStream {
        let invalid = async move {
            // The token may have been revoked before the stream is first read.
            if caller.token.is_none() || matches!(self.store.token(caller.hash), Ok(Some(_))) {
                self.until_invalid(&caller).await;
            }
        };
        let mut until_invalid = body.take_until(invalid.boxed_local());
        let next = move |context: &mut Context| match ready!(until_invalid.poll_next_unpin(context)) {
            None if until_invalid.take_result().is_some() => {
                Poll::Ready(Some(Err(NetworkError("the token is no longer valid".to_owned()))))
            }
            item => Poll::Ready(item),
        };
        stream::poll_fn(next).boxed_local()
    }

    async fn until_invalid(&self, caller: &Caller) {
        let expired = async {
            let Some(expiry) = caller.expires_at() else { return pending().await };
            while !self.has_expired(caller) {
                self.host.sleep(expiry.since(self.host.now()).min(LONGEST_SLEEP)).await;
            }
        };
        select(pin!(self.open_requests.wait(&caller.actor().id)), pin!(expired)).await;
    }

    /// Returns the token's record and its secret. The secret is never stored.
    pub fn create(&self, caller: &Caller, request: NewToken) -> Result<(Token, String), ServiceError> {
        caller.require(Permission::Manage)?;
        let NewToken { name, scopes, ttl_seconds, run_id, execution_id, job_id_prefix, max_runs, max_priority } =
            request;
        let (name, rights) =
            (check_name(&name)?, Rights { scopes, run_id, execution_id, job_id_prefix, max_runs, max_priority });
        rights.check()?;
        if ttl_seconds == Some(0) {
            return Err(Invalid::at("ttlSeconds", "must be at least 1").into());
        }
        let wanted_expiry = ttl_seconds.map(|seconds| self.host.now() + Duration::from_secs(seconds.into()));
        let expires_at = wanted_expiry.into_iter().chain(caller.expires_at()).min();
        self.issue(&caller.actor(), Issue { name, rights, expires_at, parent: None }, Vec::new())
    }

    /// Commits the token together with `writes`.
    pub(super) fn issue(
        &self,
        by: &Actor,
        issue: Issue,
        mut writes: Vec<Statement>,
    ) -> Result<(Token, String), ServiceError> {
        let (Issue { name, rights, expires_at, parent }, now) = (issue, self.host.now());
        if self.store.token_count(parent.as_ref().map(|parent| parent.id.as_str()), now)? >= MAX_TOKENS {
            return Err(ServiceError::TooManyTokens(MAX_TOKENS));
        }
        let secret = format!("ep_{}", BASE64_URL_SAFE_NO_PAD.encode(self.host.random::<32>()));
        let id = format!("tok_{}", hex::encode(self.host.random::<8>()));
        let token = Token { id, name, created_at: now, created_by: Some(by.id.clone()), expires_at, parent, rights };
        writes.extend([tokens::delete_expired(now, TOKEN_GRACE), tokens::insert(TokenHash::of(&secret), &token)]);
        let created = EventKind::TokenCreated { token: token.actor(), scopes: token.rights.scopes.clone(), expires_at };
        self.engine.commit(writes, &[Event::by(by, now, created)])?;
        Ok((token, secret))
    }

    pub fn list(&self, caller: &Caller) -> Result<Vec<Token>, ServiceError> {
        caller.require(Permission::Manage)?;
        Ok(self.store.tokens(self.host.now())?)
    }

    pub fn revoke(&self, caller: &Caller, id: &str) -> Result<(), ServiceError> {
        caller.require(Permission::Manage)?;
        if self.store.has_token(id)? {
            self.revoke_family(id, Vec::new(), caller, EventKind::TokenRevoked { token: id.to_owned() })?;
        }
        Ok(())
    }

    /// Revokes the token of this id and those from its sign-ins, in one commit with `writes` and the event.
    pub(super) fn revoke_family(
        &self,
        id: &str,
        mut writes: Vec<Statement>,
        caller: &Caller,
        event: EventKind,
    ) -> Result<(), ServiceError> {
        let revoked = self.store.token_family(id)?;
        writes.push(tokens::delete(&revoked));
        self.store.commit(writes, &[Event::by(&caller.actor(), self.host.now(), event)])?;
        for token in &revoked {
            self.open_requests.wake(token);
        }
        // Not `Engine::commit`: a revocation must hold even while the engine cannot be loaded.
        self.engine.advance();
        Ok(())
    }

    /// Call this when all tokens have been deleted with their workspace.
    pub(super) fn end_all_requests(&self) {
        self.open_requests.wake_all();
    }
}
