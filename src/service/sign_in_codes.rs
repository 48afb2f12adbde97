//! One-time codes for links into the console. A link stays in a browser's history, so it must not hold a token.

use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use domain::ids::RunId;
use domain::input::{Invalid, trim};
use domain::time::Timestamp;
use domain::token::Token;
use host::Host;
use host::secret::TokenHash;
use serde::Deserialize;

use super::tokens::{Issue, Tokens};
use super::{Caller, ServiceError};
use crate::store::Store;
use crate::store::sign_in_codes::{self, Maker};
use crate::store::workspace::WorkspaceRow;

const DEFAULT_TTL_SECONDS: u32 = 300;
const MAX_TTL_SECONDS: u32 = 24 * 3600;
/// For each token that makes them.
const MAX_UNUSED: usize = 100;
const SESSION_TIME: Duration = Duration::from_hours(12);

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewSignInCode {
    /// How long the code may stay unused: up to 86400, and 300 by default.
    ttl_seconds: Option<u32>,
    /// The run whose page the link opens. This does not limit the session to it.
    pub run_id: Option<RunId>,
}

pub struct SignInCodes {
    host: Rc<dyn Host>,
    store: Store,
    row: Rc<WorkspaceRow>,
    tokens: Rc<Tokens>,
}

impl SignInCodes {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, row: Rc<WorkspaceRow>, tokens: Rc<Tokens>) -> Self {
        Self { host, store, row, tokens }
    }

    /// Returns the code, and when it expires.
    pub fn create(&self, caller: &Caller, request: &NewSignInCode) -> Result<(String, Timestamp), ServiceError> {
        let seconds = request.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
        if !(1..=MAX_TTL_SECONDS).contains(&seconds) {
            return Err(Invalid::at("ttlSeconds", format!("must be from 1 to {MAX_TTL_SECONDS}")).into());
        }
        let (maker, now) =
            (if caller.token.is_some() { Maker::Token(caller.hash) } else { Maker::Admin }, self.host.now());
        if self.store.code_count(maker, now)? >= MAX_UNUSED {
            return Err(ServiceError::TooManyCodes(MAX_UNUSED));
        }
        let code = BASE64_URL_SAFE_NO_PAD.encode(self.host.random::<24>());
        let expires_at = caller.within_own_life(now + Duration::from_secs(seconds.into()));
        self.store.commit(sign_in_codes::insert(TokenHash::of(&code), maker, expires_at, now), &[])?;
        Ok((code, expires_at))
    }

    /// The token has the rights of the code's maker in this workspace, and is revoked with it.
    pub fn redeem(&self, code: &str) -> Result<(Token, String), ServiceError> {
        let (code, now) = (TokenHash::of(trim(code)), self.host.now());
        let admin = self.tokens.require_settings()?;
        let maker = if self.row.existing()?.is_some() { self.store.maker_of_code(code, now)? } else { None };
        let hash = if let Maker::Token(hash) = maker.ok_or(ServiceError::InvalidCode)? { hash } else { admin };
        let maker = self.tokens.authenticate_hash(hash).map_err(|error| match error {
            ServiceError::Unauthenticated => ServiceError::InvalidCode,
            other => other,
        })?;
        let issue = Issue {
            name: maker.actor().name,
            rights: maker.rights(),
            expires_at: Some(maker.within_own_life(now + SESSION_TIME)),
            parent: Some(maker.share().holder),
        };
        self.tokens.issue(&maker.actor(), issue, vec![sign_in_codes::delete(code)])
    }
}
