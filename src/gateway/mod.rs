//! The stateless Worker in front of the Durable Objects. It answers a request itself, forwards it unread, or carries its
//! bytes to and from a run's harness.

mod e2b;
mod harness;
mod location;
mod object;
mod output;
mod port;
pub mod registry;
pub mod runtime;
mod transfer;

use domain::ids::WorkspaceId;
use http::Method;

pub use self::location::Location;
pub use self::transfer::{Incoming, transfer};
use crate::api::admission::protocol::{self, ProtocolError};
use crate::api::data::DataPath;
use crate::api::documents::DOCUMENTS;
use crate::api::{self, ApiError, Envelope, Query, Request, Response, split_workspace_path};
use crate::config::Settings;

const ALLOWED_METHODS: &str = "GET, HEAD, PUT, POST, DELETE, PATCH";
const ALLOWED_HEADERS: &str = "Content-Type, Authorization, X-Personal-Password, X-Connection-Id, X-Request-Id, \
    Mcp-Protocol-Version, Range, If-Match, If-None-Match";
/// A file's metadata travels in headers that its caller names. The wildcard does not cover `Authorization`.
const E2B_HEADERS: &str = "Authorization, *";

pub enum Destination {
    Workspace(WorkspaceId),
    /// The workspace itself is created or deleted. If that succeeds, the directory is updated too.
    WorkspaceThenDirectory(WorkspaceId),
    Directory,
    /// See [`transfer`].
    Harness(WorkspaceId),
    /// The built-in harness's image.
    Registry,
    Here,
}

pub fn destination(request: &Request) -> Destination {
    let (method, path) = (&request.method, request.path.as_str());
    let data_path = DataPath::parse(path);
    // A server in a pod may take OPTIONS too. A browser's preflight has an origin, and never a token.
    let is_for_port = data_path.as_ref().is_some_and(DataPath::may_be_port)
        && (request.origin.is_none() || request.authorization.is_some());
    let wants_output = || Query::parse(&request.query).flag("output").is_ok_and(|flag| flag);
    match split_workspace_path(path) {
        _ if method == Method::OPTIONS && !is_for_port => Destination::Here,
        Ok((id, _)) if data_path.is_some() || api::e2b::path_of(path).is_some() => Destination::Harness(id),
        Ok((id, "/jobs")) if method == Method::POST && wants_output() => Destination::Harness(id),
        Ok((id, "")) if matches!(*method, Method::PUT | Method::DELETE) => Destination::WorkspaceThenDirectory(id),
        Ok((id, _)) => Destination::Workspace(id),
        Err(_) if matches!(path, "/workspaces" | "/workspaces/") => Destination::Directory,
        Err(_) if registry::serves(path) => Destination::Registry,
        Err(_) => Destination::Here,
    }
}

/// Answers a request whose destination is [`Destination::Here`].
pub fn answer(request: &Request, settings: &Settings, random: [u8; 16]) -> Response {
    let envelope = Envelope::new(request, settings, || random);
    let reply = match (&request.method, request.path.as_str()) {
        (&Method::OPTIONS, path) => Ok(Response::empty(204)
            .header("access-control-allow-methods", ALLOWED_METHODS)
            .header("access-control-allow-headers", api::e2b::path_of(path).map_or(ALLOWED_HEADERS, |_| E2B_HEADERS))),
        (_, "/files") => Ok(api::e2b::error::signed_url_refusal()),
        (method, path) => match DOCUMENTS.iter().find(|(known, _)| *known == path) {
            Some((_, respond)) if matches!(*method, Method::GET | Method::HEAD) => Ok(respond(request, settings)),
            Some(_) => Err(ApiError::WrongMethod("GET".to_owned())),
            None => Err(split_workspace_path(path).err().unwrap_or(ApiError::UnknownRoute)),
        },
    };
    envelope.wrap_reply(reply)
}

/// For a request whose Durable Object threw, as it does during a deploy or when it is overloaded.
pub fn unavailable(request: &Request, settings: &Settings, random: [u8; 16]) -> Response {
    refuse(request, ApiError::ObjectUnavailable, settings, random)
}

/// Answers in place of the request's Durable Object.
pub fn refuse(request: &Request, error: ApiError, settings: &Settings, random: [u8; 16]) -> Response {
    let envelope = Envelope::new(request, settings, || random);
    if protocol::path_of(&request.path).is_some() {
        return envelope.wrap(ProtocolError::from(error).into_response(None));
    }
    envelope.wrap_reply(Err(error))
}
