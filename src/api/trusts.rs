//! The OIDC issuers that the workspace trusts.

use std::collections::BTreeMap;

use domain::convert::each;
use domain::time::Timestamp;
use domain::trust::Trust;
use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use super::tokens::Rights;
use crate::service::trusts::Trusts;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Trust"))]
#[serde(rename_all = "camelCase")]
pub struct TrustView {
    id: String,
    name: String,
    issuer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    jwks_url: Option<String>,
    audience: String,
    claims: BTreeMap<String, ClaimValues>,
    #[serde(flatten)]
    rights: Rights,
    /// How long each of its tokens lasts.
    ttl_seconds: u64,
    created_at: Timestamp,
    created_by: String,
    /// Set if the token that created it had an expiry.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
enum ClaimValues {
    One(String),
    Any(Vec<String>),
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrustList {
    trusts: Vec<TrustView>,
}

impl From<Trust> for TrustView {
    fn from(trust: Trust) -> Self {
        let values = |patterns: Vec<String>| match <[String; 1]>::try_from(patterns) {
            Ok([pattern]) => ClaimValues::One(pattern),
            Err(patterns) => ClaimValues::Any(patterns),
        };
        Self {
            id: trust.id,
            name: trust.name,
            issuer: trust.issuer,
            jwks_url: trust.jwks_url,
            audience: trust.audience,
            claims: trust.claims.into_iter().map(|(claim, patterns)| (claim, values(patterns))).collect(),
            rights: trust.rights.into(),
            ttl_seconds: trust.token_life.as_secs(),
            created_at: trust.created_at,
            created_by: trust.created_by,
            expires_at: trust.expires_at,
        }
    }
}

pub fn create(trusts: &Trusts, call: &Call) -> Reply {
    Ok(Response::json(201, &TrustView::from(trusts.create(&call.caller, call.json()?)?)))
}

pub fn list(trusts: &Trusts, call: &Call) -> Reply {
    Ok(Response::json(200, &TrustList { trusts: each(trusts.list(&call.caller)?) }))
}

pub fn delete(trusts: &Trusts, call: &Call) -> Reply {
    trusts.delete(&call.caller, &call.parameter::<String>("trustId")?)?;
    Ok(Response::empty(204))
}
