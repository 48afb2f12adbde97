//! Why a use case failed. `api/error.rs` gives each of these its HTTP status.

use domain::admission::Refusal;
use domain::input::Invalid;
use host::secret::{KeyringError, Unopenable};
use kube::KubeError;

use crate::backend::oidc::JwtError;
use crate::backend::{NoHarness, TestResult};
use crate::config::ConfigError;
use crate::engine::{DispatchError, EngineError};
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("ADMIN_TOKEN is not set, or is shorter than 32 characters")]
    AuthNotConfigured,
    #[error("the bearer token is missing, expired, revoked or not one of this workspace")]
    Unauthenticated,
    #[error("the token lacks the permission `{0}`")]
    MissingPermission(&'static str),
    #[error("this token is pinned to one run, and may touch nothing else")]
    Pinned,
    #[error("this token may dispatch only jobs whose ids start with its jobIdPrefix, {0}")]
    JobIdOutsidePrefix(String),
    #[error("the token is pinned to another execution")]
    OtherExecution,
    #[error("the token has expired; it may only poll, cancel or release a request that it made")]
    ExpiredForAdmission,
    #[error("the workspace already has {0} tokens, which is the limit")]
    TooManyTokens(usize),
    #[error("the workspace already has {0} trusts, which is the limit")]
    TooManyTrusts(usize),
    #[error("the token already has {0} unused sign-in codes, which is the limit")]
    TooManyCodes(usize),
    #[error(transparent)]
    Jwt(#[from] JwtError),
    #[error("the sign-in code has been used or has expired, or the token that made it has")]
    InvalidCode,
    #[error("Cloudflare Access's header signs in only pages of this Worker's own origin")]
    ForeignOrigin,
    #[error("the workspace already has {0} webhooks, which is the limit")]
    TooManyWebhooks(usize),

    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("the body is larger than {0} bytes")]
    BodyTooLarge(usize),
    #[error("the workspace is busy with other large requests")]
    TooManyUploads,

    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Keyring(#[from] KeyringError),
    #[error("the connection's secrets cannot be opened: {0}")]
    Unopenable(#[from] Unopenable),
    #[error("there is no such workspace")]
    UnknownWorkspace,
    #[error("the workspace is not being deleted, or its deletion is complete")]
    NotDeleting,

    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("the workspace has no connection")]
    NoConnection,
    #[error("nothing was written, as {}", .0.map_or("there is no connection".to_owned(), |it| format!("the connection is now at version {it}")))]
    ConnectionChanged(Option<u64>),
    #[error("nothing was written, as the new connection failed its test: {}", .0.message)]
    TestFailed(Box<TestResult>),
    #[error("the workspace's connection is a manifest pool, which has no cluster to apply to")]
    NotACluster,
    #[error(transparent)]
    Cluster(#[from] KubeError),
    #[error("an apply with this applyId is still running")]
    ApplyInFlight,
    #[error("the workspace is running {0} applies, and has no room for this one")]
    TooManyApplies(usize),

    #[error(transparent)]
    Dispatch(#[from] DispatchError),
    #[error("this job id already belongs to another run")]
    JobOfOtherRun,
    #[error("there is no such job, or its retention is over")]
    UnknownJob,
    #[error("there is no such run, or its retention is over")]
    UnknownRun,
    #[error("a manifest pool has no pods whose logs edgepool could read")]
    NoLogs,

    #[error("the run was released, by a caller or after its idle timeout, and its files are gone")]
    RunEnded,
    #[error("the run is paused, and has its files{}", .0.as_ref().map_or(String::new(), |it| format!("; its last pod failed ({it})")))]
    RunPaused(Option<String>),
    #[error("the run has unfinished jobs, which a pause would cancel")]
    JobsUnfinished,
    #[error("the run's pod or the job has not started yet")]
    RunNotReady,
    #[error("the job has ended")]
    JobEnded,
    #[error(transparent)]
    NoHarness(#[from] NoHarness),
    #[error("the job's harness keeps no output")]
    NoOutput,
    #[error("the ticket is damaged or has expired, or its token or its pod is no longer there")]
    InvalidTicket,

    #[error("The sandbox was not found: {}", .0.as_deref().unwrap_or("it was killed or reached its end of life"))]
    UnknownSandbox(Option<String>),
    #[error("the sandbox was not ready within {0} s: {1}")]
    SandboxLate(u64, String),
    #[error("the sandbox did not start: {0}")]
    SandboxFailed(String),
    #[error("the access token is not this sandbox's, or the token that it was made with is revoked or has expired")]
    InvalidAccessToken,
    #[error("edgepool does not support {0}")]
    NotOffered(&'static str),

    #[error(transparent)]
    Admission(#[from] Refusal),
}

impl From<EngineError> for ServiceError {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(error) => Self::Store(error),
            EngineError::Keyring(error) => Self::Keyring(error),
            EngineError::UnknownWorkspace => Self::UnknownWorkspace,
        }
    }
}
