//! The admission protocol under `/admission/v1`. It has its own error format and order of checks, which existing
//! clients depend on.

use domain::admission::protocol::{
    AdmissionAnswer as Answer, AdmissionHealth, CancelRequest, ReleaseRequest, RenewRequest, VERSION,
};
use domain::admission::{Key, Label};
use domain::input::{Invalid, parse_body};
use http::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::api::call::Query;
use crate::api::error::ApiError;
use crate::api::router::split_workspace_path;
use crate::api::{Request, Response};
use crate::service::admission::{Client, Command};
use crate::service::uploads::Uploads;
use crate::service::{ServiceError, Workspace};

const MAX_BODY_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Health,
    Request,
    Status,
    Release,
    Renew,
    Cancel,
}

/// Every route of the protocol, with its path below `/workspaces/{workspaceId}`.
pub static ROUTES: [(Method, &str, Operation); 6] = [
    (Method::GET, "/admission/v1/health", Operation::Health),
    (Method::POST, "/admission/v1/request", Operation::Request),
    (Method::GET, "/admission/v1/status", Operation::Status),
    (Method::POST, "/admission/v1/release", Operation::Release),
    (Method::POST, "/admission/v1/renew", Operation::Renew),
    (Method::POST, "/admission/v1/cancel", Operation::Cancel),
];

// Describes a POST body in the OpenAPI document. The real body is parsed in two steps, because `protocolVersion` and
// `executionId` must be checked first.
#[cfg(test)]
#[derive(schemars::JsonSchema)]
#[schemars(rename = "Admission{T}", rename_all = "camelCase")]
pub struct Posted<T> {
    #[schemars(range(min = 1, max = 1))]
    pub protocol_version: u8,
    /// Whose request this is. A token that is limited to an execution may name only that one.
    pub execution_id: Label,
    #[schemars(flatten)]
    pub rest: T,
}

#[derive(Debug, thiserror::Error)]
pub enum ProtocolError {
    #[error("protocolVersion must be the number {VERSION}")]
    WrongVersion,
    #[error("the protocol's routes are GET health and status, and POST request, release, renew and cancel")]
    UnknownRoute,
    #[error(transparent)]
    Api(ApiError),
}

impl<E: Into<ApiError>> From<E> for ProtocolError {
    fn from(error: E) -> Self {
        Self::Api(error.into())
    }
}

impl ProtocolError {
    fn status_and_code(&self) -> (u16, &'static str) {
        match self {
            Self::WrongVersion => (400, "PROTOCOL_MISMATCH"),
            Self::UnknownRoute => (404, "MALFORMED_REQUEST"),
            Self::Api(error) => match error.problem().status {
                status @ (400 | 413) => (status, "MALFORMED_REQUEST"),
                status @ (401 | 403) => (status, "UNAUTHORIZED"),
                404 => (404, "RESOURCE_NOT_REGISTERED"),
                409 => (409, "REQUEST_ID_USED"),
                429 => (429, "QUEUE_FULL"),
                503 => (503, "SCHEDULER_UNAVAILABLE"),
                _ => (500, "INTERNAL_ERROR"),
            },
        }
    }

    pub fn into_response(self, operation: Option<Operation>) -> Response {
        let (status, code) = self.status_and_code();
        // The cause of an internal error goes to the log only.
        let message = if status == 500 { "something failed inside edgepool".to_owned() } else { self.to_string() };
        let is_failed_enqueue = status == 500 && operation == Some(Operation::Request);
        let (status, code) = if is_failed_enqueue { (503, "SCHEDULER_UNAVAILABLE") } else { (status, code) };
        let response = Response::json(status, &Answer::Error { code, message });
        match status {
            401 => response.header("www-authenticate", "Bearer"),
            429 => response.header("retry-after", "1"),
            _ => response,
        }
    }
}

/// The part of the path after the workspace's id, if it is under `/admission/v1`.
pub fn path_of(whole: &str) -> Option<&str> {
    let (_, route) = whole.strip_prefix("/workspaces/")?.split_once('/')?;
    route.strip_prefix("admission/v1").filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(split_workspace_path(whole).ok()?.1)
}

/// The response and, for the log, the cause of an error.
pub async fn serve(workspace: &Workspace, path: &str, request: Request) -> (Response, Option<String>) {
    let route = ROUTES.iter().find(|(method, known, _)| *method == request.method && *known == path);
    let operation = route.map(|(_, _, operation)| *operation);
    if operation == Some(Operation::Health) {
        return (Response::json(200, &AdmissionHealth { ok: true, protocol_version: VERSION }), None);
    }
    match answer(workspace, operation, request).await {
        Ok(answer) => (Response::json(200, &answer), None),
        Err(error) => {
            let cause = error.to_string();
            (error.into_response(operation), Some(cause))
        }
    }
}

async fn answer(
    workspace: &Workspace,
    operation: Option<Operation>,
    mut request: Request,
) -> Result<Answer, ProtocolError> {
    let client = Client::authenticate(&workspace.tokens, request.bearer_token())?;
    let command = read_command(&workspace.uploads, &client, operation, &mut request).await;
    // The token may have been revoked during the upload.
    let client = Client::authenticate(&workspace.tokens, request.bearer_token())?;
    if client.is_expired && command.is_err() {
        return Err(ServiceError::ExpiredForAdmission.into());
    }
    Ok(workspace.admission.perform(&client, command?)?)
}

async fn read_command(
    uploads: &Uploads,
    client: &Client,
    operation: Option<Operation>,
    request: &mut Request,
) -> Result<Command, ProtocolError> {
    let authorize = |execution| client.require_execution(&execution).map(|()| execution);
    let operation = operation.ok_or(ProtocolError::UnknownRoute)?;
    if operation == Operation::Status {
        let query = Query::parse(&request.query);
        let (execution, request) = (query.raw("executionId"), query.raw("inferenceRequestId"));
        let (execution, request) = (label("executionId", execution)?, label("inferenceRequestId", request)?);
        return Ok(Command::Status(Key { request, execution: authorize(execution)? }));
    }
    let body = uploads.read(request.body.take(), MAX_BODY_BYTES).await?.bytes;
    let execution = authorize(execution_of(&body)?)?;
    let key = |request: &Label| Key { request: request.clone(), execution: execution.clone() };
    Ok(match operation {
        Operation::Request => Command::Request(execution, parse_body(&body)?),
        Operation::Release => {
            let release: ReleaseRequest = parse_body(&body)?;
            Command::Release(key(&release.admitted.inference_request_id), release)
        }
        Operation::Renew => {
            let renew: RenewRequest = parse_body(&body)?;
            Command::Renew(key(&renew.admitted.inference_request_id), renew.admitted)
        }
        Operation::Cancel => Command::Cancel(key(&parse_body::<CancelRequest>(&body)?.inference_request_id)),
        Operation::Health | Operation::Status => return Err(ProtocolError::UnknownRoute),
    })
}

/// Checks `protocolVersion` and returns `executionId`. Errors in these two are reported before any other.
fn execution_of(body: &[u8]) -> Result<Label, ProtocolError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Head {
        protocol_version: Value,
        execution_id: Value,
    }
    let head: Head = parse_body(body)?;
    if head.protocol_version != f64::from(VERSION) {
        return Err(ProtocolError::WrongVersion);
    }
    Ok(label("executionId", head.execution_id.as_str())?)
}

fn label(field: &str, text: Option<&str>) -> Result<Label, Invalid> {
    let text = text.ok_or_else(|| Invalid::at(field, "is required, as a string"))?;
    Label::try_from(text.to_owned()).map_err(|error| Invalid::at(field, error))
}
