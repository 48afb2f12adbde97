//! The workspace's tokens.

use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use crate::store::tokens::Token;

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

pub fn create(call: &Call) -> Reply {
    let (record, token) = call.workspace.create_token(call.json()?)?;
    Ok(Response::json(201, &CreatedToken { token, record }))
}

pub fn list(call: &Call) -> Reply {
    Ok(Response::json(200, &TokenList { tokens: call.workspace.tokens()? }))
}

pub fn revoke(call: &Call) -> Reply {
    call.workspace.revoke_token(&call.parameter.1)?;
    Ok(Response::empty(204))
}
