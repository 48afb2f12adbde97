//! Verifying a JWT's signature with the keys that its issuer publishes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use async_lock::Mutex;
use domain::text::excerpt;
use domain::time::Timestamp;
use domain::trust::{Claims, Trust};
use host::FetchRequest;
use host::outbound::{Budget, Lane, Outbound, UrlPolicy};
use http::Method;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

/// Never HMAC, whose key would be the issuer's public one.
const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::{ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};
const BUDGET: Budget = Budget::new(Lane::Read, Duration::from_secs(10)).max_bytes(256 << 10);
/// A key that the issuer has withdrawn is accepted for at most this long.
const FRESH_TIME: Duration = Duration::from_mins(10);
/// While the issuer cannot be reached, its last keys are used for this long.
const STALE_TIME: Duration = Duration::from_hours(6);
/// Anyone can send a JWT with an unknown key, so that leads to a fetch only this often.
const REFETCH_PAUSE: Duration = Duration::from_secs(5);
const MAX_KEYS: usize = 50;

#[derive(Clone, Debug, thiserror::Error)]
pub enum JwtError {
    #[error("the JWT is refused, as {0}")]
    Refused(String),
    #[error("the issuer's keys could not be fetched: {0}")]
    NoKeys(String),
}

impl JwtError {
    /// What to tell a caller whose JWT each trust of its issuer refused.
    pub fn of_all(issuer: &str, faults: Vec<Self>) -> Self {
        let mut reasons = BTreeSet::new();
        for fault in faults {
            let Self::Refused(why) = fault else { return fault };
            reasons.insert(why);
        }
        let reasons = reasons.into_iter().take(5).reduce(|all, next| format!("{all}; for another trust, {next}"));
        refused(
            reasons.unwrap_or_else(|| format!("the workspace has no trust for its issuer, {}", excerpt(issuer, 200))),
        )
    }
}

/// A JWT whose signature has not been checked.
pub struct UnverifiedJwt<'a> {
    text: &'a str,
    algorithm: Algorithm,
    key_id: Option<String>,
    claims: Claims,
}

impl<'a> UnverifiedJwt<'a> {
    pub fn parse(text: &'a str) -> Result<Self, JwtError> {
        let parsed = jsonwebtoken::dangerous::insecure_decode(text).ok();
        let parsed = parsed.ok_or_else(|| refused("it is not a signed JWT of three parts, with a known `alg`"))?;
        let algorithm = parsed.header.alg;
        if !ALGORITHMS.contains(&algorithm) {
            return Err(refused(format!("its algorithm is {algorithm:?}, which uses no public key")));
        }
        Ok(Self { text, algorithm, key_id: parsed.header.kid, claims: Claims(parsed.claims) })
    }

    pub fn issuer(&self) -> &str {
        self.claims.issuer()
    }

    /// Without a `kid`, it may be of any key.
    fn may_be_of(&self, key: &Jwk) -> bool {
        self.key_id.is_none() || self.key_id == key.common.key_id
    }
}

#[derive(Default)]
struct Keys {
    listed: Vec<Jwk>,
    fetched_at: Timestamp,
    next_fetch: Timestamp,
    last_error: Option<String>,
}

/// An issuer, and the URL of its keys if a trust names one.
type Source = (String, Option<String>);

pub struct Issuers {
    outbound: Outbound,
    policy: UrlPolicy,
    /// The lock makes sign-ins that come together share one fetch.
    cache: RefCell<BTreeMap<Source, Rc<Mutex<Keys>>>>,
}

impl Issuers {
    pub fn new(outbound: Outbound, policy: UrlPolicy) -> Self {
        Self { outbound, policy, cache: RefCell::default() }
    }

    /// Checks only the signature. [`Trust::admit`] checks the claims, by the workspace's clock.
    pub async fn verify<'a>(&self, trust: &Trust, jwt: &'a UnverifiedJwt<'_>) -> Result<&'a Claims, JwtError> {
        let mut validation = Validation::new(jwt.algorithm);
        validation.required_spec_claims.clear();
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let is_signer = |key: &Jwk| {
            DecodingKey::from_jwk(key)
                .is_ok_and(|key| jsonwebtoken::decode::<Value>(jwt.text, &key, &validation).is_ok())
        };
        match &self.keys_for(trust, jwt).await?[..] {
            [] => Err(refused("its issuer lists no key with its `kid`")),
            keys if keys.iter().any(is_signer) => Ok(&jwt.claims),
            _ => Err(refused("its signature does not match its issuer's key")),
        }
    }

    /// Call this when a trust is deleted.
    pub fn forget(&self) {
        self.cache.take();
    }

    async fn keys_for(&self, trust: &Trust, jwt: &UnverifiedJwt<'_>) -> Result<Vec<Jwk>, JwtError> {
        let entry = self.cache.borrow_mut().entry((trust.issuer.clone(), trust.jwks_url.clone())).or_default().clone();
        let (mut cached, host) = (entry.lock().await, &self.outbound.host);
        let is_fresh = host.now().since(cached.fetched_at) < FRESH_TIME;
        let is_known = cached.listed.iter().any(|key| jwt.may_be_of(key));
        if !(is_fresh && is_known) && cached.next_fetch <= host.now() {
            // This is set first too, as the request may be dropped during the fetch.
            cached.next_fetch = host.now() + REFETCH_PAUSE;
            match self.fetch_keys(trust).await {
                Ok(keys) => {
                    let next_fetch = if is_fresh { host.now() + REFETCH_PAUSE } else { host.now() };
                    *cached = Keys { listed: keys, fetched_at: host.now(), next_fetch, last_error: None };
                }
                Err(error) => (cached.last_error, cached.next_fetch) = (Some(error), host.now() + REFETCH_PAUSE),
            }
        }
        let is_usable = host.now().since(cached.fetched_at) < STALE_TIME;
        let keys: Vec<_> = cached.listed.iter().filter(|key| is_usable && jwt.may_be_of(key)).cloned().collect();
        match &cached.last_error {
            Some(error) if keys.is_empty() => Err(JwtError::NoKeys(error.clone())),
            _ => Ok(keys),
        }
    }

    async fn fetch_keys(&self, trust: &Trust) -> Result<Vec<Jwk>, String> {
        let issuer = &trust.issuer;
        let url = match &trust.jwks_url {
            Some(url) => url.clone(),
            None if trust.is_cloudflare_access() => format!("{issuer}/cdn-cgi/access/certs"),
            None => {
                let path = ".well-known/openid-configuration";
                let document = self.get("discovery document", &format!("{issuer}/{path}")).await?;
                let url = document.get("jwks_uri").and_then(Value::as_str).map(str::to_owned);
                url.ok_or("its discovery document has no jwks_uri")?
            }
        };
        let set = self.get("key set", &url).await?;
        let listed = set.get("keys").and_then(Value::as_array).ok_or("its key set has no `keys`")?;
        // A key of a kind that is unknown here must not hide the others.
        let keys = listed.iter().filter_map(|key| serde_json::from_value::<Jwk>(key.clone()).ok());
        Ok(keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption)).take(MAX_KEYS).collect())
    }

    async fn get(&self, what: &str, url: &str) -> Result<Value, String> {
        let url = self.policy.check(url).map_err(|fault| format!("the URL of its {what} {fault}"))?;
        let answer = self.outbound.call(FetchRequest::new(Method::GET, url.into()), BUDGET).await;
        match answer.map_err(|error| format!("its {what} could not be read: {error}"))? {
            answer if !answer.is_success() => Err(format!("the request for its {what} got HTTP {}", answer.status)),
            answer => serde_json::from_slice(&answer.body).map_err(|_| format!("its {what} is not JSON")),
        }
    }
}

fn refused(why: impl Into<String>) -> JwtError {
    JwtError::Refused(why.into())
}
