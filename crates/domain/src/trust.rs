//! Trusts: which tokens of an OIDC issuer may be exchanged for a workspace's token.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::event::Actor;
use crate::input::Invalid;
use crate::text::excerpt;
use crate::time::Timestamp;
use crate::token::Rights;

/// The issuer's clock may differ from ours by this much.
const CLOCK_SKEW: Duration = Duration::from_secs(30);
const MAX_VALUES: usize = 200;
const MAX_TEXT_CHARS: usize = 512;
/// Every token of an issuer may have the same values for these, or they say nothing of who it is for.
const GENERIC_CLAIMS: [&str; 11] =
    ["iss", "aud", "azp", "exp", "iat", "nbf", "jti", "typ", "type", "ver", "email_verified"];
/// A repository's name can pass to someone else, and its id cannot.
const GITHUB_CLAIMS: [&str; 2] = ["repository_id", "repository_owner_id"];
const ACCESS_CLAIMS: [&str; 3] = ["email", "common_name", "sub"];

#[derive(Clone, Debug)]
pub struct Trust {
    pub id: String,
    pub name: String,
    /// Without a slash at its end.
    pub issuer: String,
    /// In place of the one that the issuer's discovery document names.
    pub jwks_url: Option<String>,
    pub audience: String,
    /// Each claim must match one of its patterns.
    pub claims: BTreeMap<String, Vec<String>>,
    pub rights: Rights,
    /// Of each token that it issues.
    pub token_life: Duration,
    pub created_at: Timestamp,
    pub created_by: String,
    pub expires_at: Option<Timestamp>,
}

/// The payload of a JWT.
pub struct Claims(pub Map<String, Value>);

impl Trust {
    pub fn actor(&self) -> Actor {
        Actor { id: self.id.clone(), name: self.name.clone() }
    }

    pub fn is_cloudflare_access(&self) -> bool {
        self.issuer.to_ascii_lowercase().ends_with(".cloudflareaccess.com")
    }

    /// Covers github.com with or without an enterprise's path, GHE.com and GitHub Enterprise Server.
    fn is_github(&self) -> bool {
        let issuer = self.issuer.to_ascii_lowercase();
        issuer.contains("://token.actions.") || issuer.ends_with("/_services/token")
    }

    pub fn check_claims(&self) -> Result<(), Invalid> {
        if !(1..=MAX_TEXT_CHARS).contains(&self.audience.chars().count()) {
            return Err(Invalid::at("audience", format!("must be 1 to {MAX_TEXT_CHARS} characters long")));
        }
        if self.claims.values().map(Vec::len).sum::<usize>() > MAX_VALUES {
            return Err(Invalid::at("claims", format!("must have at most {MAX_VALUES} values in all")));
        }
        for (claim, patterns) in &self.claims {
            check_patterns(claim, patterns).map_err(|fault| Invalid::at(excerpt(claim, 100), fault).under("claims"))?;
        }
        let has_any = |names: &[&str]| names.iter().any(|name| self.claims.contains_key(*name));
        let fault = if self.is_github() && !has_any(&GITHUB_CLAIMS) {
            "must hold repository_id or repository_owner_id, as any repository on GitHub can ask for any audience"
        } else if self.is_cloudflare_access() && !has_any(&ACCESS_CLAIMS) {
            "must hold email, common_name or sub, to say who may sign in"
        } else if self.claims.keys().all(|claim| GENERIC_CLAIMS.contains(&claim.as_str())) {
            "must hold a claim that says who may sign in, such as sub or email"
        } else {
            return Ok(());
        };
        Err(Invalid::at("claims", fault))
    }

    /// For claims whose signature has been verified. The error says which claim does not fit, but not what would.
    pub fn admit(&self, claims: &Claims, now: Timestamp) -> Result<(), String> {
        let not_before = claims.time("nbf").max(claims.time("iat"));
        match claims.time("exp") {
            None => return Err("it has no expiry".to_owned()),
            Some(expiry) if expiry + CLOCK_SKEW <= now => return Err(format!("it expired at {}", expiry.rfc3339())),
            Some(_) => {}
        }
        if let Some(start) = not_before.filter(|start| *start > now + CLOCK_SKEW) {
            return Err(format!("it is not valid before {}", start.rfc3339()));
        }
        let unfit = |claim| match claims.values(claim).join(", ") {
            values if values.is_empty() => format!("it lacks the claim {claim}"),
            values => format!("its {claim} is {}, which is not trusted", excerpt(&values, 200)),
        };
        if !claims.values("aud").contains(&self.audience) {
            return Err(unfit("aud"));
        }
        for (claim, patterns) in &self.claims {
            if !claims.values(claim).iter().any(|value| patterns.iter().any(|pattern| matches(pattern, value))) {
                return Err(unfit(claim));
            }
        }
        // Some issuers let a user enter any address.
        if self.claims.contains_key("email") && claims.values("email_verified") == ["false"] {
            return Err("its email is not verified".to_owned());
        }
        Ok(())
    }
}

impl Claims {
    pub fn issuer(&self) -> &str {
        self.0.get("iss").and_then(Value::as_str).unwrap_or_default().trim_end_matches('/')
    }

    /// Who the JWT is for, as a token's name.
    pub fn subject(&self) -> Option<String> {
        let texts = ["email", "common_name", "sub"].into_iter().filter_map(|claim| self.0.get(claim)?.as_str());
        texts.map(|text| excerpt(text, 119)).find(|text| !text.is_empty())
    }

    /// A list gives each of its items. A number or a boolean is read as its text.
    fn values(&self, claim: &str) -> Vec<String> {
        self.0.get(claim).map_or_else(Vec::new, texts_of)
    }

    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    fn time(&self, claim: &str) -> Option<Timestamp> {
        Some(Timestamp((self.0.get(claim)?.as_f64()? * 1000.0) as i64))
    }
}

pub fn texts_of(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Null | Value::Object(_) => Vec::new(),
    }
}

fn check_patterns(claim: &str, patterns: &[String]) -> Result<(), &'static str> {
    let is_any = |test: fn(&str) -> bool| patterns.iter().any(|pattern| test(pattern));
    if patterns.is_empty() || is_any(|it| it.is_empty() || it.chars().count() > MAX_TEXT_CHARS) {
        Err("must be a text of 1 to 512 characters, or a list of such")
    } else if GITHUB_CLAIMS.contains(&claim) && is_any(|it| !it.bytes().all(|byte| byte.is_ascii_digit())) {
        Err("must be the numeric id, which `gh api repos/OWNER/REPO --jq '.id, .owner.id'` prints")
    } else if is_any(|it| it == "*" || it.matches('*').count() > 1) {
        Err("may hold one `*`, with other text beside it")
    } else {
        Ok(())
    }
}

/// A `*` stands for any text.
fn matches(pattern: &str, value: &str) -> bool {
    let Some((start, end)) = pattern.split_once('*') else { return pattern == value };
    value.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
}
