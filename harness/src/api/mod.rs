//! The routes of the harness protocol. Handlers only translate between HTTP and the other modules.

mod body;
mod channel;
mod e2b;
mod extract;
mod files;
mod jobs;
mod output;
mod port;
mod probe;
mod socket;
mod terminal;
mod tunnel;

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use protocol::data::{self, Refusal};
use protocol::{ErrorBody, HEALTH_PATH, Health, JOB_PATH_PREFIX, JOBS_PATH};
use serde_json::{Value, json};

use self::extract::Scope;
use crate::error::{Error, Reason, Result};
use crate::run::Runs;

const FEATURES: [&str; 12] = [
    "output",
    "stdin",
    "signal",
    "secretEnv",
    "files",
    "terminal",
    "ports",
    "runs",
    protocol::channel::FEATURE,
    protocol::probe::FEATURE,
    protocol::e2b::FEATURE,
    "checkout",
];

pub fn router(runs: Arc<Runs>) -> Router {
    job_routes()
        .route(HEALTH_PATH, get(health))
        .route(protocol::channel::PATH, get(channel::connect))
        .route(data::OUTPUT_PATH, get(output::read))
        .route(data::STDIN_PATH, post(jobs::write_stdin))
        .route(data::SIGNAL_PATH, post(jobs::signal))
        .route(data::FILES_PATH, get(files::read).post(files::write).delete(files::remove))
        .route(data::LIST_PATH, get(files::list))
        .route(data::STAT_PATH, get(files::stat).post(files::stat_many))
        .route(data::MKDIR_PATH, post(files::make_folder))
        .route(data::MOVE_PATH, post(files::rename))
        .route(data::ARCHIVE_PATH, get(files::pack).post(files::unpack))
        .route(protocol::probe::STREAM_PATH, get(probe::slow_stream))
        .route(protocol::probe::SOCKET_PATH, get(probe::echo))
        .route(data::TERMINAL_PATH, get(terminal::connect))
        .route(data::TUNNEL_PATH, get(tunnel::connect))
        .route(data::PORT_PATH, get(port::upgrade).post(port::forward))
        .route(data::RUN_PATH, delete(remove_run))
        .nest(protocol::e2b::PATH_PREFIX, e2b::routes())
        .method_not_allowed_fallback(no_route)
        .with_state(runs)
}

/// The routes that the channel carries too.
fn job_routes() -> Router<Arc<Runs>> {
    Router::new()
        .route(JOBS_PATH, post(jobs::start))
        .route(&format!("{JOB_PATH_PREFIX}{{*id}}"), get(jobs::view).delete(jobs::stop))
        .fallback(no_route)
}

async fn no_route() -> Response {
    plain_error(StatusCode::NOT_FOUND, "no such route")
}

async fn health(headers: HeaderMap) -> Json<Health> {
    Json(Health {
        status: "ok".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        // These are all for coding agents.
        capabilities: Vec::new(),
        access_headers: Some(access_headers(&headers)),
        features: Some(FEATURES.map(str::to_owned).into()),
    })
}

/// The names of the headers that carry a Cloudflare Access credential. Their values are secret.
fn access_headers(headers: &HeaderMap) -> Vec<String> {
    let has_cookie = |value: &[u8]| String::from_utf8_lossy(value).contains("CF_Authorization=");
    (headers.iter())
        .filter(|(name, value)| {
            name.as_str().starts_with("cf-access-") || (*name == "cookie" && has_cookie(value.as_bytes()))
        })
        .map(|(name, _)| name.to_string())
        .collect()
}

async fn remove_run(Scope { runs, name }: Scope) -> Result<Json<Value>> {
    let name = name.ok_or_else(|| Error::invalid(format!("{} must name the run to remove", data::RUN_HEADER)))?;
    runs.remove(name).await?;
    Ok(Json(json!({})))
}

/// An error without a `reason`, as the routes under /jobs give.
fn plain_error(status: StatusCode, message: &str) -> Response {
    (status, Json(ErrorBody { error: message.to_owned() })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, reason) = match self.reason {
            Reason::InvalidInput => (StatusCode::BAD_REQUEST, "invalid_input"),
            Reason::BadArchive => (StatusCode::BAD_REQUEST, "bad_archive"),
            Reason::WrongSecret => (StatusCode::UNAUTHORIZED, "wrong_secret"),
            Reason::PermissionDenied => (StatusCode::FORBIDDEN, "permission_denied"),
            Reason::PathNotFound => (StatusCode::NOT_FOUND, "path_not_found"),
            Reason::UnknownJob => (StatusCode::NOT_FOUND, "unknown_job"),
            Reason::UnknownTerminal => (StatusCode::NOT_FOUND, "unknown_terminal"),
            Reason::NotAFile => (StatusCode::CONFLICT, "not_a_file"),
            Reason::NotADirectory => (StatusCode::CONFLICT, "not_a_directory"),
            Reason::AlreadyExists => (StatusCode::CONFLICT, "already_exists"),
            Reason::DirectoryNotEmpty => (StatusCode::CONFLICT, "directory_not_empty"),
            Reason::WrongOffset(_) => (StatusCode::CONFLICT, "wrong_offset"),
            Reason::StdinClosed => (StatusCode::CONFLICT, "stdin_closed"),
            Reason::JobEnded => (StatusCode::CONFLICT, "job_ended"),
            Reason::BadRange => (StatusCode::RANGE_NOT_SATISFIABLE, "bad_range"),
            Reason::TooMany => (StatusCode::TOO_MANY_REQUESTS, "too_many"),
            Reason::Io => (StatusCode::INTERNAL_SERVER_ERROR, "io_error"),
            Reason::PortUnreachable => (StatusCode::BAD_GATEWAY, "port_unreachable"),
            Reason::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, "disk_full"),
        };
        let offset = if let Reason::WrongOffset(offset) = self.reason { Some(offset) } else { None };
        (status, Json(Refusal { error: self.message, reason: reason.to_owned(), offset })).into_response()
    }
}
