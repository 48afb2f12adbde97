//! E2B's API inside a sandbox, which its SDKs know as envd. A sandbox is a run, and these routes only translate.

mod connect;
mod entry;
mod events;
mod failure;
mod filesystem;
mod multipart;
mod process;
mod sandbox;
mod start;
mod transfer;
mod watch;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{any, get, post};
use protocol::e2b::ANSWER_HEADER;
use serde::Deserialize;
use serde_json::{Value, json};

use self::failure::{Code, Failure, Result};
use self::sandbox::Sandbox;
use super::body;
use super::extract::Params;
use crate::run::{Runs, Sample};

/// The three groups differ in the form of their errors.
pub fn routes() -> Router<Arc<Runs>> {
    let unary = Router::new()
        .route("/process.Process/List", post(process::list))
        .route("/process.Process/SendInput", post(process::send_input))
        .route("/process.Process/CloseStdin", post(process::close_stdin))
        .route("/process.Process/SendSignal", post(process::send_signal))
        .route("/process.Process/Update", post(process::update))
        .route("/filesystem.Filesystem/Stat", post(filesystem::stat))
        .route("/filesystem.Filesystem/MakeDir", post(filesystem::make_folder))
        .route("/filesystem.Filesystem/Move", post(filesystem::rename))
        .route("/filesystem.Filesystem/ListDir", post(filesystem::list))
        .route("/filesystem.Filesystem/Remove", post(filesystem::remove))
        .route("/filesystem.Filesystem/CreateWatcher", post(watch::create))
        .route("/filesystem.Filesystem/GetWatcherEvents", post(watch::poll))
        .route("/filesystem.Filesystem/RemoveWatcher", post(watch::remove))
        .route("/{*other}", any(unsupported))
        .method_not_allowed_fallback(unsupported);
    let streams = Router::new()
        .route("/process.Process/Start", post(start::start))
        .route("/process.Process/Connect", post(process::connect))
        .route("/process.Process/StreamInput", post(process::stream_input))
        .route("/filesystem.Filesystem/WatchDir", post(watch::stream))
        .method_not_allowed_fallback(unsupported)
        .layer(map_response(failure::as_last_frame));
    let plain = Router::new()
        .route("/health", get(StatusCode::NO_CONTENT))
        .route("/metrics", get(metrics))
        .route("/files", get(transfer::download).post(transfer::upload))
        .method_not_allowed_fallback(unsupported)
        .layer(map_response(failure::with_status_as_code));
    unary.merge(streams).merge(plain).layer(map_response(async |mut response: Response| {
        response.headers_mut().insert(ANSWER_HEADER, HeaderValue::from_static("1"));
        response
    }))
}

async fn unsupported(method: Method, uri: Uri) -> Failure {
    Code::Unimplemented.failure(format!("edgepool does not support {method} {}", uri.path()))
}

/// In Unix seconds, with both ends included.
#[derive(Deserialize)]
struct Span {
    start: Option<i64>,
    end: Option<i64>,
}

async fn metrics(sandbox: Sandbox, span: crate::error::Result<Params<Span>>) -> Result<Response> {
    let Params(Span { start, end }) = span?;
    let span = start.unwrap_or(i64::MIN)..=end.unwrap_or(i64::MAX);
    let samples = sandbox.run.samples().await?;
    let metrics: Value = samples.iter().filter(|it| span.contains(&it.time)).map(|it| metric(it)).collect();
    Ok(body::chunked_json(metrics).await?)
}

fn metric(sample: &Sample) -> Value {
    json!({
        "timestamp": entry::timestamp(sample.time * 1000),
        "timestampUnix": sample.time,
        "cpuCount": sample.cpus,
        "cpuUsedPct": sample.cpu_percent,
        "memUsed": sample.memory.used,
        "memTotal": sample.memory.total,
        "memCache": sample.memory.cache,
        "diskUsed": sample.disk_used,
        "diskTotal": sample.disk_total,
    })
}
