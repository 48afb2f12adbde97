//! Getting a token without having one: for a JWT, for Cloudflare Access's header, or for a one-time code.

use domain::ids::WorkspaceId;
use domain::input::{Invalid, parse_body};
use domain::text::encode_component;
use domain::time::Timestamp;
use host::{ByteStream, header};
use serde::{Deserialize, Serialize};

use super::call::{Call, Reply};
use super::tokens::CreatedToken;
use super::{Request, Response};
use crate::service::sign_in_codes::{NewSignInCode, SignInCodes};
use crate::service::{ServiceError, Workspace};

pub const EXCHANGE_PATH: &str = "/tokens/exchange";
pub const ACCESS_HEADER: &str = "cf-access-jwt-assertion";
/// Anyone may send one. A JWT with many groups has about 16 KiB.
const MAX_BODY_BYTES: usize = 32 << 10;

/// Give one of the two. With neither, the JWT is that of Cloudflare Access's header.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TokenExchange {
    /// From an issuer that the workspace trusts.
    jwt: Option<String>,
    /// From a link into the console.
    code: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct SignInCode {
    code: String,
    /// Opens the console, signed in, once.
    url: String,
    expires_at: Timestamp,
}

pub async fn exchange(workspace: &Workspace, request: &Request, body: Option<ByteStream>) -> Reply {
    let bytes = workspace.uploads.read(body, MAX_BODY_BYTES).await?.bytes;
    let TokenExchange { jwt, code } = if bytes.is_empty() { TokenExchange::default() } else { parse_body(&bytes)? };
    let issued = match (jwt, code, header(&request.headers, ACCESS_HEADER)) {
        (Some(jwt), None, _) => workspace.trusts.exchange(&jwt).await?,
        (None, Some(code), _) => workspace.sign_in_codes.redeem(&code)?,
        // Access makes the header from a cookie, which a browser also sends for another site's page.
        (None, None, Some(_)) if request.origin.as_ref() != Some(&request.own_origin) => {
            return Err(ServiceError::ForeignOrigin.into());
        }
        (None, None, Some(jwt)) => workspace.trusts.exchange(jwt).await?,
        _ => return Err(Invalid::at("", "must have either `jwt` or `code`, unless it comes through Access").into()),
    };
    Ok(Response::json(201, &CreatedToken::from(issued)))
}

pub fn create_code(codes: &SignInCodes, call: &Call) -> Reply {
    let request: NewSignInCode = if call.body.bytes.is_empty() { NewSignInCode::default() } else { call.json()? };
    let (code, expires_at) = codes.create(&call.caller, &request)?;
    let workspace: WorkspaceId = call.parameter("workspaceId")?;
    let run = request.run_id.map(|run| format!("&run={}", encode_component(run.as_str()))).unwrap_or_default();
    let url = format!("{}/#code={code}&workspace={workspace}{run}", call.own_origin);
    Ok(Response::json(201, &SignInCode { code, url, expires_at }))
}
