//! Starts, reads and stops jobs, and sends them input and signals.

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use percent_encoding::percent_decode_str;
use protocol::data::OUTPUT_SIZE_HEADER;
use protocol::{JOB_ID_FIELD, JOB_PATH_PREFIX, JobAccepted, JobStopped, KIND_FIELD};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use signal_hook::low_level::signal_name;

use super::extract::{Params, Scope};
use super::{body, plain_error};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::job::spec::Spec;
use crate::run::AlreadyStopped;

const KIND: &str = "exec";
const MAX_SPEC_BYTES: usize = 4 << 20;

pub async fn start(scope: Scope, body: Body) -> Result<Response, Response> {
    let bad = |message: &str| plain_error(StatusCode::BAD_REQUEST, message);
    let body = body::collect(body, MAX_SPEC_BYTES).await.map_err(|error| bad(&error.message))?;
    let body = body.ok_or_else(|| plain_error(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 4 MiB"))?;
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    let body: Value = serde_json::from_slice(body).map_err(|error| bad(&format!("invalid JSON: {error}")))?;
    let fields = body.as_object().ok_or_else(|| bad("the body must be a JSON object"))?;

    let kind = fields.get(KIND_FIELD).unwrap_or(&Value::Null);
    if kind != KIND {
        let message = format!("unknown kind {kind}: this harness serves only \"kind\": \"{KIND}\"");
        return Err(plain_error(StatusCode::NOT_FOUND, &message));
    }
    let id = fields.get(JOB_ID_FIELD).and_then(Value::as_str).filter(|id| !id.is_empty());
    let id = id.ok_or_else(|| bad("jobId: must be a non-empty string"))?;

    // A known job is answered whatever its spec says now.
    let job = if let Ok(job) = scope.job(id) {
        job
    } else {
        let spec = Spec::parse(&body).map_err(|message| bad(&message))?;
        let started = scope.runs.start_job(scope.name.as_ref(), id, &spec).await.map_err(Error::into_response)?;
        started.map_err(|AlreadyStopped| {
            plain_error(StatusCode::CONFLICT, "this job was stopped before it arrived, so it was not started")
        })?
    };
    let accepted = JobAccepted { job_id: id.to_owned(), state: job.state(), capabilities: Some(Vec::new()) };
    Ok((StatusCode::ACCEPTED, with_output_size(&job, accepted)).into_response())
}

pub async fn view(scope: Scope, uri: Uri) -> Response {
    scope.job(&job_id(&uri)).map_or_else(not_found, |job| with_output_size(&job, job.view()))
}

pub async fn stop(scope: Scope, uri: Uri) -> Response {
    let job_id = job_id(&uri);
    let job = scope.runs.stop_job(scope.name.as_ref(), &job_id).await;
    job.map_or_else(not_found, |job| {
        with_output_size(&job, JobStopped { job_id, state: job.state(), view: job.view() })
    })
}

fn job_id(uri: &Uri) -> String {
    percent_decode_str(uri.path().strip_prefix(JOB_PATH_PREFIX).unwrap_or_default()).decode_utf8_lossy().into()
}

fn not_found(Error { message, .. }: Error) -> Response {
    plain_error(StatusCode::NOT_FOUND, &message)
}

fn with_output_size(job: &Job, answer: impl Serialize) -> Response {
    ([(OUTPUT_SIZE_HEADER, job.output.size().to_string())], Json(answer)).into_response()
}

#[derive(Deserialize)]
pub struct StdinQuery {
    job: String,
    /// By default, the end of what was written.
    offset: Option<u64>,
    #[serde(default)]
    close: bool,
}

pub async fn write_stdin(scope: Scope, Params(query): Params<StdinQuery>, body: Body) -> Result<Json<Value>> {
    let stdin = &scope.job(&query.job)?.stdin;
    let mut offset = query.offset;
    // A gap is refused even if the body is empty.
    stdin.write(offset.or(Some(0)), &[]).await?;
    // No time limit: a person may be typing.
    let mut body = body.into_data_stream();
    while let Some(chunk) = body.next().await.transpose().map_err(body::cut)? {
        stdin.write(offset, &chunk).await?;
        offset = offset.map(|offset| offset + chunk.len() as u64);
    }
    if query.close {
        stdin.close();
    }
    Ok(Json(json!({ "offset": stdin.written(), "closed": stdin.is_closed() })))
}

#[derive(Deserialize)]
pub struct SignalQuery {
    job: String,
}

pub async fn signal(scope: Scope, Params(query): Params<SignalQuery>, body: Body) -> Result<Json<Value>> {
    let body: Value = body::json(body, 4096).await?;
    let signal = body.get("signal").and_then(parse_signal);
    let signal =
        signal.ok_or_else(|| Error::invalid(r#"signal: must be a signal's name, such as "SIGINT", or its number"#))?;
    scope.job(&query.job)?.signal(signal)?;
    Ok(Json(json!({})))
}

fn parse_signal(value: &Value) -> Option<Signal> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_ascii_uppercase);
    let name = format!("SIG{}", text.strip_prefix("SIG").unwrap_or(&text));
    let number = text.parse().ok().or_else(|| (1..32).find(|number| signal_name(*number) == Some(&name)))?;
    Signal::from_named_raw(number)
}
