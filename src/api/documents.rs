//! What anyone may read without a token. The gateway serves these.

use host::secret::TokenHash;
use serde::Serialize;

use super::{Request, Response};
use crate::config::Settings;

type Respond = fn(&Request, &Settings) -> Response;

pub static DOCUMENTS: [(&str, Respond); 2] =
    [("/healthz", health), ("/openapi.json", |_, _| Response::json_text(200, include_str!("openapi.json").to_owned()))];

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Health {
    ok: bool,
    /// edgepool's own.
    version: &'static str,
    /// Only for the admin token: a fingerprint of the first key in `SECRETS_KEY`. After a change, a workspace may use
    /// the old key for a few more minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    secrets_key_id: Option<String>,
}

fn health(request: &Request, settings: &Settings) -> Response {
    let is_admin = request.bearer_token().is_some_and(|token| settings.admin_token == Some(TokenHash::of(token)));
    let keyring = settings.keyring.as_ref().ok().filter(|_| is_admin);
    let secrets_key_id = keyring.map(|keyring| hex::encode(keyring.current_key_id()));
    Response::json(200, &Health { ok: true, version: env!("CARGO_PKG_VERSION"), secrets_key_id })
}
