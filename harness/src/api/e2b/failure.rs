//! Errors in E2B's three forms: Connect's body, Connect's last frame, and a body with a number as its code.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::connect;
use crate::error::{Error, Reason};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument,
    Unauthenticated,
    PermissionDenied,
    NotFound,
    AlreadyExists,
    ResourceExhausted,
    Internal,
    DiskFull,
    DataLoss,
    Unimplemented,
    Unavailable,
    DeadlineExceeded,
}

impl Code {
    pub fn failure(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into() }
    }

    fn status_and_name(self) -> (StatusCode, &'static str) {
        match self {
            Self::InvalidArgument => (StatusCode::BAD_REQUEST, "invalid_argument"),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, "unauthenticated"),
            Self::PermissionDenied => (StatusCode::FORBIDDEN, "permission_denied"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::AlreadyExists => (StatusCode::CONFLICT, "already_exists"),
            Self::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, "resource_exhausted"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            // Not `resource_exhausted`, which the SDKs take for a rate limit.
            Self::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, "internal"),
            Self::DataLoss => (StatusCode::INTERNAL_SERVER_ERROR, "data_loss"),
            Self::Unimplemented => (StatusCode::NOT_IMPLEMENTED, "unimplemented"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            Self::DeadlineExceeded => (StatusCode::GATEWAY_TIMEOUT, "deadline_exceeded"),
        }
    }
}

#[derive(Clone)]
pub struct Failure {
    code: Code,
    message: String,
}

impl Failure {
    pub fn invalid(message: impl Into<String>) -> Self {
        Code::InvalidArgument.failure(message)
    }

    /// The SDKs look for these words.
    pub fn sandbox_gone() -> Self {
        Code::Unavailable.failure("The sandbox was not found: the sandbox was killed or reached its end of life")
    }

    pub fn to_json(&self) -> Value {
        json!({ "code": self.code.status_and_name().1, "message": self.message })
    }
}

impl From<Error> for Failure {
    fn from(Error { reason, message }: Error) -> Self {
        let code = match reason {
            Reason::InvalidInput
            | Reason::BadArchive
            | Reason::BadRange
            | Reason::WrongOffset(_)
            | Reason::NotAFile
            | Reason::NotADirectory
            | Reason::DirectoryNotEmpty => Code::InvalidArgument,
            Reason::WrongSecret => Code::Unauthenticated,
            Reason::PermissionDenied => Code::PermissionDenied,
            Reason::PathNotFound | Reason::UnknownJob | Reason::UnknownTerminal | Reason::JobEnded => Code::NotFound,
            Reason::AlreadyExists => Code::AlreadyExists,
            Reason::TooMany => Code::ResourceExhausted,
            Reason::StdinClosed | Reason::Io | Reason::PortUnreachable => Code::Internal,
            Reason::DiskFull => Code::DiskFull,
        };
        code.failure(message)
    }
}

/// The form of a unary call. The response carries the failure, so that a route's layer can give it another form.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.code.status_and_name().0, Json(self.to_json())).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

pub async fn as_last_frame(mut response: Response) -> Response {
    let Some(failure) = response.extensions_mut().remove() else { return response };
    connect::frames(connect::last_frame(Some(&failure)).into())
}

pub async fn with_status_as_code(mut response: Response) -> Response {
    let Some(Failure { message, .. }) = response.extensions_mut().remove() else { return response };
    (response.status(), Json(json!({ "code": response.status().as_u16(), "message": message }))).into_response()
}
