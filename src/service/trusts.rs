//! Adding, listing and deleting trusts, and exchanging an issuer's JWT for a token.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use domain::event::{Event, EventKind};
use domain::input::{Invalid, trim};
use domain::text::excerpt;
use domain::token::{Rights, Scope, Token, check_name};
use domain::trust::{Trust, texts_of};
use host::Host;
use host::outbound::{Outbound, UrlPolicy};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::tokens::{Issue, Tokens};
use super::webhooks::check_url;
use super::{Caller, Permission, ServiceError};
use crate::backend::oidc::{Issuers, JwtError, UnverifiedJwt};
use crate::engine::Engine;
use crate::store::workspace::WorkspaceRow;
use crate::store::{Store, trusts};

const MAX_TRUSTS: usize = 200;
const DEFAULT_TTL_SECONDS: u32 = 3600;
const MAX_TTL_SECONDS: u32 = 12 * 3600;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTrust {
    /// The issuer's host by default.
    name: Option<String>,
    /// The JWT's `iss`, such as `https://token.actions.githubusercontent.com`.
    issuer: String,
    /// Only for an issuer that has no discovery document.
    jwks_url: Option<String>,
    /// What the JWT's `aud` must be or hold.
    audience: String,
    /// Each claim must have the value, or one of a list of values. A value may hold one `*`, which stands for any text.
    claims: BTreeMap<String, Value>,
    scopes: Vec<Scope>,
    /// How long each of its tokens lasts: up to 43200, and 3600 by default.
    ttl_seconds: Option<u32>,
    job_id_prefix: Option<String>,
    /// For all of its tokens together.
    max_runs: Option<u32>,
    max_priority: Option<i64>,
}

pub struct Trusts {
    host: Rc<dyn Host>,
    store: Store,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    tokens: Rc<Tokens>,
    policy: UrlPolicy,
    issuers: Issuers,
}

impl Trusts {
    pub(super) fn new(
        outbound: Outbound,
        policy: UrlPolicy,
        store: Store,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        tokens: Rc<Tokens>,
    ) -> Self {
        let (host, issuers) = (outbound.host.clone(), Issuers::new(outbound, policy.clone()));
        Self { host, store, row, engine, tokens, policy, issuers }
    }

    /// The issuer is not contacted.
    pub fn create(&self, caller: &Caller, request: NewTrust) -> Result<Trust, ServiceError> {
        caller.require(Permission::Manage)?;
        let trust = self.check(caller, request)?;
        if self.store.trusts(trust.created_at)?.len() >= MAX_TRUSTS {
            return Err(ServiceError::TooManyTrusts(MAX_TRUSTS));
        }
        let (issuer, scopes) = (trust.issuer.clone(), trust.rights.scopes.clone());
        let created = EventKind::TrustCreated { trust: trust.actor(), issuer, scopes };
        self.engine.commit(trusts::insert(&trust), &[Event::by(&caller.actor(), trust.created_at, created)])?;
        Ok(trust)
    }

    fn check(&self, caller: &Caller, request: NewTrust) -> Result<Trust, ServiceError> {
        let NewTrust { scopes, job_id_prefix, max_runs, max_priority, .. } = request;
        let issuer = check_url(&self.policy, "issuer", &request.issuer)?;
        // `iss` is compared as text, so this is kept as it was written.
        let issuer_text = trim(&request.issuer).trim_end_matches('/');
        check_issuer(&issuer, issuer_text)?;
        request.claims.iter().try_for_each(|(claim, value)| check_claim(claim, value))?;
        let seconds = request.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
        if !(1..=MAX_TTL_SECONDS).contains(&seconds) {
            return Err(Invalid::at("ttlSeconds", format!("must be from 1 to {MAX_TTL_SECONDS}")).into());
        }
        let jwks_url = request.jwks_url.map(|url| check_url(&self.policy, "jwksUrl", &url)).transpose()?;
        let patterns = |value| texts_of(value).iter().map(|text| trim(text).to_owned()).collect();
        let trust = Trust {
            id: format!("trust_{}", hex::encode(self.host.random::<8>())),
            name: check_name(request.name.as_deref().or(issuer.host_str()).unwrap_or_default())?,
            issuer: issuer_text.to_owned(),
            jwks_url: jwks_url.map(String::from),
            audience: trim(&request.audience).to_owned(),
            claims: request.claims.iter().map(|(claim, value)| (trim(claim).to_owned(), patterns(value))).collect(),
            rights: Rights { scopes, job_id_prefix, max_runs, max_priority, ..Rights::default() },
            token_life: Duration::from_secs(seconds.into()),
            created_at: self.host.now(),
            created_by: caller.actor().id,
            // Otherwise a short-lived token could give its holder a lasting way in.
            expires_at: caller.expires_at(),
        };
        trust.rights.check()?;
        trust.check_claims()?;
        Ok(trust)
    }

    pub fn list(&self, caller: &Caller) -> Result<Vec<Trust>, ServiceError> {
        caller.require(Permission::Manage)?;
        Ok(self.store.trusts(self.host.now())?)
    }

    /// Also revokes its tokens.
    pub fn delete(&self, caller: &Caller, id: &str) -> Result<(), ServiceError> {
        if self.list(caller)?.iter().all(|trust| trust.id != id) {
            return Ok(());
        }
        self.issuers.forget();
        self.tokens.revoke_family(
            id,
            vec![trusts::delete(id)],
            caller,
            EventKind::TrustDeleted { trust: id.to_owned() },
        )
    }

    /// The oldest trust that admits the JWT decides the token's rights.
    pub async fn exchange(&self, jwt: &str) -> Result<(Token, String), ServiceError> {
        self.tokens.require_settings()?;
        let jwt = UnverifiedJwt::parse(trim(jwt))?;
        let mut faults = Vec::new();
        for trust in self.of_issuer(jwt.issuer())? {
            let verified = self.issuers.verify(&trust, &jwt).await;
            let admitted =
                verified.and_then(|it| trust.admit(it, self.host.now()).map(|()| it).map_err(JwtError::Refused));
            match admitted {
                // The trust may have been deleted while its keys were fetched.
                Ok(claims) if self.of_issuer(jwt.issuer())?.iter().any(|known| known.id == trust.id) => {
                    let issue = Issue {
                        name: claims.subject().unwrap_or_else(|| trust.name.clone()),
                        expires_at: [self.host.now() + trust.token_life].into_iter().chain(trust.expires_at).min(),
                        parent: Some(trust.actor()),
                        rights: trust.rights.clone(),
                    };
                    return self.tokens.issue(&trust.actor(), issue, Vec::new());
                }
                Ok(_) => {}
                Err(fault) => faults.push(fault),
            }
        }
        Err(JwtError::of_all(jwt.issuer(), faults).into())
    }

    /// Anyone may ask, so a workspace that does not exist looks like one without trusts.
    fn of_issuer(&self, issuer: &str) -> Result<Vec<Trust>, ServiceError> {
        let all = if self.row.existing()?.is_some() { self.store.trusts(self.host.now())? } else { Vec::new() };
        Ok(all.into_iter().filter(|trust| trust.issuer == issuer).collect())
    }
}

/// Refuses the forms that no JWT's `iss` would match.
fn check_issuer(url: &Url, text: &str) -> Result<(), Invalid> {
    let (host, path) = (url.host_str().unwrap_or_default(), url.path().trim_end_matches('/'));
    if url.query().or(url.fragment()).is_some() || url.path().contains("/.well-known/") {
        return Err(Invalid::at("issuer", "must be the JWT's `iss` alone, without /.well-known/ or a query"));
    }
    if let Some(before) = path.strip_suffix("/cdn-cgi/access/certs") {
        return Err(Invalid::at(
            "issuer",
            format!("is the URL of Access's keys; the issuer is https://{host}{before}"),
        ));
    }
    // Another issuer may well write its `iss` with capitals or a port.
    let is_github_or_access = host.starts_with("token.actions.") || host.ends_with(".cloudflareaccess.com");
    let usual = url.as_str().trim_end_matches('/');
    if is_github_or_access && text != usual {
        return Err(Invalid::at("issuer", format!("is compared with the JWT's `iss` as text, so it must be {usual}")));
    }
    Ok(())
}

fn check_claim(claim: &str, value: &Value) -> Result<(), Invalid> {
    if trim(claim).is_empty() {
        return Err(Invalid::at("claims", "must not have an empty key"));
    }
    if value.as_array().is_some_and(|items| items.iter().any(|item| texts_of(item).is_empty())) {
        return Err(Invalid::at(excerpt(claim, 100), "must list only texts, and no null or object").under("claims"));
    }
    Ok(())
}
