//! edgepool's errors in E2B's forms. The SDKs choose an exception by the status, the code and some words of the message.

use host::header;
use host::outbound::Answer;
use serde_json::{Value, json};

use crate::api::Response;

pub const STREAM_TYPE: &str = "application/connect+json";
/// The SDKs look for these words in a 502.
const NOT_FOUND: &str = "The sandbox was not found";
/// The flag of the frame that ends a Connect stream.
const LAST_FRAME: u8 = 2;

/// By a segment of the path.
const NOT_OFFERED: [(&str, &str); 8] = [
    ("templates", "template builds: build an image, and name it in the pool's imageVariants"),
    ("default-templates", "template builds: build an image, and name it in the pool's imageVariants"),
    ("snapshots", "snapshots"),
    ("fork", "forks, which need snapshots"),
    ("volumes", "E2B's volumes"),
    ("network", "network rules for one sandbox: a NetworkPolicy sets them for the pool"),
    ("secrets", "E2B's secrets"),
    ("paused-retention", "a retention for one sandbox: the pool's storage.maxPausedSeconds sets it"),
];

/// Which of E2B's forms a request's errors take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    ControlPlane,
    /// `/files` and `/health` of a sandbox.
    Plain,
    Unary,
    Stream,
}

/// `refusal` is one of edgepool's own errors, for a request to `path`.
pub fn translate(refusal: &Answer, form: Form, path: &str) -> Answer {
    let body: Value = serde_json::from_slice(&refusal.body).unwrap_or_default();
    let text = |pointer| body.pointer(pointer).and_then(Value::as_str);
    let (reason, said) =
        (text("/error/details/reason").unwrap_or_default(), text("/error/message").unwrap_or_default());
    let said = text("/error/details/remedy").map_or(said.to_owned(), |remedy| format!("{said}. {remedy}"));
    let is_inside = form != Form::ControlPlane;
    // The SDKs take a 404 for a missing sandbox or file, and a 409 for "already paused".
    let (status, message) = match (refusal.status, reason) {
        (_, "unknown_route" | "method_not_allowed") => (501, not_offered(path)),
        (_, "not_supported") => (501, said),
        (_, "unknown_sandbox") => (if is_inside { 502 } else { 404 }, said),
        (_, "run_paused") if is_inside => (502, format!("{NOT_FOUND}: it is paused, until it is connected to")),
        (_, "run_paused") => (409, "the sandbox is paused".to_owned()),
        (404, _) | (_, "run_ended" | "run_lost") if is_inside => (502, format!("{NOT_FOUND}: {said}")),
        (_, "too_many_paused") => (429, said),
        (404 | 409 | 413 | 422, _) => (400, said),
        (status, _) => (status, said),
    };
    let connect_error = json!({"code": connect_code(status), "message": message});
    let (status, media_type, body) = match form {
        Form::Unary if status != 502 => (status, "application/json", connect_error.to_string().into_bytes()),
        Form::Stream if status != 502 => (200, STREAM_TYPE, last_frame(&connect_error)),
        _ => (status, "application/json", json!({"code": status, "message": message}).to_string().into_bytes()),
    };
    // Without this, the SDKs would repeat a create that failed for good.
    let retry = header(&refusal.headers, "retry-after").map_or(("should-retry", "false"), |it| ("retry-after", it));
    let headers = [("content-type", media_type), retry].map(|(name, value)| (name.to_owned(), value.to_owned()));
    Answer { status, headers: headers.into(), body }
}

/// The SDKs build a signed URL from the origin alone, so it arrives at `/files`.
pub fn signed_url_refusal() -> Response {
    let message = "edgepool does not support signed file URLs, as they name neither the workspace nor the sandbox. \
        Use files.read and files.write, or /workspaces/{workspaceId}/runs/{sandboxId}/files with a token";
    Response::json(501, &json!({"code": 501, "message": message}))
}

fn not_offered(path: &str) -> String {
    let known = NOT_OFFERED.into_iter().find(|(name, _)| path.split('/').any(|segment| segment == *name));
    format!("edgepool does not support {}", known.map_or("this route of E2B's API", |(_, feature)| feature))
}

fn connect_code(status: u16) -> &'static str {
    match status {
        400 => "invalid_argument",
        401 => "unauthenticated",
        403 => "permission_denied",
        429 => "resource_exhausted",
        501 => "unimplemented",
        503 => "unavailable",
        _ => "internal",
    }
}

fn last_frame(error: &Value) -> Vec<u8> {
    let json = json!({"error": error}).to_string();
    [&[LAST_FRAME][..], &u32::try_from(json.len()).unwrap_or_default().to_be_bytes(), json.as_bytes()].concat()
}
