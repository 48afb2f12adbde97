//! Requests and responses, free of the runtime's types, and the headers that every response carries.

use domain::ids::uuid;
use host::{ByteStream, Headers};
use http::Method;
use serde::Serialize;

use super::data::DataPath;
use crate::config::Settings;

const EXPOSED_HEADERS: &str = "X-Request-Id, WWW-Authenticate, Retry-After, Content-Range, X-File-Size, X-Dropped-Bytes, X-Output-Size, ETag, \
    X-Next-Token, Should-Retry";
/// The headers that only some routes read.
pub const ROUTE_HEADERS: [&str; 3] = ["if-match", "if-none-match", super::sign_in::ACCESS_HEADER];

/// Only the headers that a route can depend on are carried.
pub struct Request {
    pub method: Method,
    /// The scheme and the host that the caller used, such as `https://edgepool.example.com`.
    pub own_origin: String,
    /// Still percent-encoded.
    pub path: String,
    /// Without the `?`.
    pub query: String,
    pub authorization: Option<String>,
    pub origin: Option<String>,
    pub request_id: Option<String>,
    /// Those of [`ROUTE_HEADERS`] that were sent.
    pub headers: Headers,
    /// Unread until the caller is authenticated.
    pub body: Option<ByteStream>,
}

impl Request {
    pub fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = self.authorization.as_deref()?.trim().split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }
}

pub enum Body {
    Empty,
    Text(String),
    Stream(ByteStream),
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Body,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Body::Empty }
    }

    pub fn json(status: u16, value: &impl Serialize) -> Self {
        serde_json::to_string(value).map_or_else(|_| Self::empty(500), |text| Self::json_text(status, text))
    }

    pub fn json_text(status: u16, text: String) -> Self {
        Self { body: Body::Text(text), ..Self::empty(status) }.header("content-type", "application/json")
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// The headers that every response gets: the request id, and those for CORS.
pub struct Envelope {
    pub request_id: String,
    allowed_origin: Option<String>,
}

impl Envelope {
    pub fn new(request: &Request, settings: &Settings, random: impl FnOnce() -> [u8; 16]) -> Self {
        let is_allowed = |origin: &String| {
            // A port's sandboxed page has the origin `null`, and needs CORS to load its own modules.
            let is_own_page =
                origin == "null" && DataPath::parse(&request.path).is_some_and(|it| it.ticket().is_some());
            is_own_page || settings.allowed_origins.iter().any(|it| it == "*" || it.eq_ignore_ascii_case(origin))
        };
        Self {
            request_id: request.request_id.clone().filter(|id| is_request_id(id)).unwrap_or_else(|| uuid(random())),
            allowed_origin: request.origin.clone().filter(is_allowed),
        }
    }

    pub fn wrap_reply(self, reply: super::call::Reply) -> Response {
        let response = reply.unwrap_or_else(|error| error.into_response(&self.request_id));
        self.wrap(response)
    }

    pub fn wrap(self, response: Response) -> Response {
        // Nothing is cached, so `vary` is needed only where an origin is named.
        let response = response.header("x-request-id", self.request_id).header("cache-control", "no-store");
        let Some(origin) = self.allowed_origin else { return response };
        response
            .header("vary", "Origin")
            .header("access-control-allow-origin", origin)
            .header("access-control-expose-headers", EXPOSED_HEADERS)
    }
}

fn is_request_id(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_=-".contains(&byte))
}
