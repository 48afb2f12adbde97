//! The workspace's tokens.

use domain::convert::each;
use domain::event::Actor;
use domain::ids::RunId;
use domain::time::Timestamp;
use domain::token::Scope;
use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use crate::service::tokens::Tokens;

/// What is known of a token, which is everything but the token.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Token {
    id: String,
    name: String,
    #[serde(flatten)]
    rights: Rights,
    created_at: Timestamp,
    /// `admin`, or the id of the token or the trust that created it.
    #[serde(skip_serializing_if = "Option::is_none")]
    created_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    /// For a token from a sign-in: the trust or token that it came from. It counts against that one's `maxRuns`, and is
    /// revoked with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Rights {
    scopes: Vec<Scope>,
    /// The one run that the token may touch.
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    /// The one admission execution that the token may act for.
    #[serde(skip_serializing_if = "Option::is_none")]
    execution_id: Option<String>,
    /// What the ids of the jobs that it dispatches must start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id_prefix: Option<String>,
    /// The most pods that its runs may have at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_runs: Option<u32>,
    /// The highest priority that it may ask for, boosts included.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_priority: Option<i64>,
}

domain::same_fields!(Rights, domain::token::Rights: scopes, run_id, execution_id, job_id_prefix, max_runs, max_priority);

impl From<domain::token::Token> for Token {
    fn from(token: domain::token::Token) -> Self {
        let domain::token::Token { id, name, created_at, created_by, expires_at, parent, rights } = token;
        Self { id, name, rights: rights.into(), created_at, created_by, expires_at, parent: parent.map(|it| it.id) }
    }
}

/// The caller.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// `admin`, or the token's id.
    id: String,
    name: String,
    /// The admin may also create, list and delete workspaces.
    is_admin: bool,
    #[serde(flatten)]
    rights: Rights,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
}

/// A new token, with its secret value.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CreatedToken {
    /// Shown only this once.
    token: String,
    #[serde(flatten)]
    record: Token,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TokenList {
    tokens: Vec<Token>,
}

impl From<(domain::token::Token, String)> for CreatedToken {
    fn from((record, token): (domain::token::Token, String)) -> Self {
        Self { token, record: record.into() }
    }
}

pub fn create(tokens: &Tokens, call: &Call) -> Reply {
    Ok(Response::json(201, &CreatedToken::from(tokens.create(&call.caller, call.json()?)?)))
}

#[expect(clippy::unnecessary_wraps, reason = "every handler has this type")]
pub fn who_am_i(_: &Tokens, Call { caller, .. }: &Call) -> Reply {
    let (Actor { id, name }, token) = (caller.actor(), caller.token());
    let (rights, expires_at) = (caller.rights().into(), token.and_then(|token| token.expires_at));
    Ok(Response::json(200, &Identity { id, name, is_admin: token.is_none(), rights, expires_at }))
}

pub fn list(tokens: &Tokens, call: &Call) -> Reply {
    Ok(Response::json(200, &TokenList { tokens: each(tokens.list(&call.caller)?) }))
}

pub fn revoke(tokens: &Tokens, call: &Call) -> Reply {
    tokens.revoke(&call.caller, &call.parameter::<String>("tokenId")?)?;
    Ok(Response::empty(204))
}
