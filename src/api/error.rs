//! The one place where errors meet HTTP.

use domain::admission::Refusal;
use domain::input::Issue;
use serde::Serialize;

use super::Response;
use super::harness_error::{HarnessError, not_supported};
use crate::config::location::UnknownName;
use crate::config::{ConfigError, TRUSTED_ROUTES};
use crate::service::{DispatchError, JwtError, NoHarness, ServiceError, StoreError, TestResult};

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the workspace's Durable Object could not be reached")]
    ObjectUnavailable,
    #[error("JURISDICTION {0}")]
    UnknownJurisdiction(UnknownName),
    #[error("there is no such route")]
    UnknownRoute,
    #[error("this route takes only {0}")]
    WrongMethod(String),
    #[error("this route takes only a WebSocket")]
    NotAWebSocket,
    #[error(transparent)]
    Harness(HarnessError),
    #[error(transparent)]
    Service(ServiceError),
}

impl<E: Into<ServiceError>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self::Service(error.into())
    }
}

/// The body of every error outside the admission protocol.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ErrorEnvelope {
    error: ErrorBody,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct ErrorBody {
    code: &'static str,
    message: String,
    request_id: String,
    details: ErrorDetails,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    issues: Vec<Issue>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct ErrorDetails {
    /// A stable code to branch on.
    reason: &'static str,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
    /// The permission that the token lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    permission: Option<&'static str>,
    /// For `wrong_offset`: the offset to continue from.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
    /// For `test_failed`: the whole result.
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<Box<TestResult>>,
}

/// How an error is shown.
pub struct Problem {
    pub status: u16,
    pub reason: &'static str,
    remedy: Option<String>,
    issues: Vec<Issue>,
    header: Option<(&'static str, String)>,
}

pub(super) fn problem(status: u16, reason: &'static str) -> Problem {
    Problem { status, reason, remedy: None, issues: Vec::new(), header: None }
}

impl Problem {
    pub(super) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    fn issues(self, issues: Vec<Issue>) -> Self {
        Self { issues, ..self }
    }

    pub(super) fn header(self, name: &'static str, value: impl Into<String>) -> Self {
        Self { header: Some((name, value.into())), ..self }
    }

    fn code(&self) -> &'static str {
        match self.status {
            400 | 405 | 413 | 416 | 422 => "validation",
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            409 | 412 => "conflict",
            429 => "rate_limited",
            503 if self.reason == "auth_not_configured" => "auth_not_configured",
            502..=504 | 507 => "unavailable",
            _ => "internal",
        }
    }
}

impl ApiError {
    pub fn problem(&self) -> Problem {
        match self {
            Self::ObjectUnavailable => problem(503, "object_unavailable")
                .remedy("Send the request again. A dispatch under the same job id starts nothing twice.")
                .header("retry-after", "1"),
            Self::UnknownJurisdiction(_) => {
                problem(503, "unknown_jurisdiction").remedy("Correct it under [vars] in wrangler.toml, and deploy.")
            }
            Self::UnknownRoute => problem(404, "unknown_route").remedy("The routes are listed at /openapi.json."),
            Self::WrongMethod(allowed) => problem(405, "method_not_allowed").header("allow", allowed),
            Self::NotAWebSocket => {
                problem(400, "not_a_websocket").remedy("Connect to this URL with a WebSocket client.")
            }
            Self::Harness(error) => error.problem(),
            Self::Service(error) => service_problem(error),
        }
    }

    pub fn into_response(self, request_id: &str) -> Response {
        let problem = self.problem();
        let code = problem.code();
        // The cause of an internal error goes to the log only.
        let is_internal = problem.status == 500 && !matches!(self, Self::Harness(_));
        let offset = if let Self::Harness(error) = &self { error.offset() } else { None };
        let message = if is_internal { "something failed inside edgepool".to_owned() } else { self.to_string() };
        let permission =
            if let Self::Service(ServiceError::MissingPermission(permission)) = self { Some(permission) } else { None };
        let test = if let Self::Service(ServiceError::TestFailed(test)) = self { Some(test) } else { None };
        let details = ErrorDetails { reason: problem.reason, remedy: problem.remedy, permission, offset, test };
        let error = ErrorBody { code, message, request_id: request_id.to_owned(), details, issues: problem.issues };
        let mut response = Response::json(problem.status, &ErrorEnvelope { error });
        response.headers.extend(problem.header);
        response
    }
}

fn config_problem(error: &ConfigError) -> Problem {
    let problem = match error {
        ConfigError::Invalid(_) => problem(400, "invalid_input"),
        ConfigError::UnknownBackend(_) => problem(422, "unknown_backend")
            .remedy("GET /workspaces/{workspaceId}/runner-pool/provider lists the kinds that are installed."),
        ConfigError::CustomTls(_) => problem(422, "custom_tls_unsupported").remedy(format!(
            "Leave out caCertPem and insecureSkipTlsVerify. {TRUSTED_ROUTES} Under `wrangler dev`, set \
             NODE_EXTRA_CA_CERTS to the CA's file instead."
        )),
        ConfigError::UnsafeUrl { remedy, .. } => problem(422, "unsafe_url").remedy(*remedy),
        ConfigError::BindingNotAllowed(_) => problem(422, "binding_not_allowed").remedy(
            r#"Declare the binding in wrangler.toml, set CLUSTER_BINDINGS to {"BINDING": ["WORKSPACE"]} and deploy."#,
        ),
        ConfigError::MissingSecrets(_) => problem(422, "missing_secrets").remedy(
            "Give them in `secrets`. To change a config and keep its secrets, register with keepSecrets: true.",
        ),
        ConfigError::SecretsNotKept(_) => problem(422, "missing_secrets")
            .remedy("Give them again in `secrets`: stored ones are never sent to a new address."),
    };
    problem.issues(error.issues())
}

fn admission_problem(refusal: &Refusal) -> Problem {
    match refusal {
        Refusal::UnknownResource | Refusal::NotRegistered => problem(404, "unknown_resource"),
        Refusal::ModelTaken(_) => problem(409, "model_taken").remedy("Raise that resource's capacity, or delete it."),
        Refusal::TooManyResources => problem(409, "too_many_resources").remedy("Delete resources that are not in use."),
        Refusal::QueueFull(..) | Refusal::TooManyRequests => problem(429, "queue_full"),
        Refusal::IdInUse(_) | Refusal::AlreadyEnded => problem(409, "request_id_used"),
    }
}

fn store_problem(error: &StoreError) -> Problem {
    match error {
        StoreError::Newer { .. } => problem(503, "storage_newer").remedy(
            "Deploy the newer release again. The data has not been touched, and its pods are not looked after meanwhile.",
        ),
        StoreError::Sql(_) | StoreError::Unreadable(_) => {
            problem(500, "storage_failed").remedy("Try again. The Worker's log has the cause, under this request id.")
        }
    }
}

fn secrets_unopenable() -> Problem {
    problem(503, "secrets_unopenable")
        .remedy("Add the earlier key to the end of SECRETS_KEY, or register the connection's secrets again.")
}

fn no_connection() -> Problem {
    problem(409, "no_connection").remedy("Register one with POST /workspaces/{workspaceId}/runner-pool/connection.")
}

fn run_ended() -> Problem {
    problem(409, "run_ended").remedy("Start a new run. A keepalive holds off the idle timeout.")
}

fn dispatch_problem(error: &DispatchError) -> Problem {
    let busy = |reason, remedy| problem(429, reason).remedy(remedy).header("retry-after", "5");
    match error {
        DispatchError::Store(error) => store_problem(error),
        DispatchError::Invalid(invalid) => problem(400, "invalid_input").issues(invalid.0.clone()),
        DispatchError::Unopenable(_) => secrets_unopenable(),
        DispatchError::VariablesUnopenable => problem(503, "secrets_unopenable")
            .remedy("Add the earlier key to the end of SECRETS_KEY, or open the run again with its variables."),
        DispatchError::NoConnection => no_connection(),
        DispatchError::UnknownRun => problem(404, "unknown_run"),
        DispatchError::RunNotLive => run_ended(),
        DispatchError::RunLost(_) => problem(409, "run_lost")
            .remedy("Set options.replaceLostPod to go on in a fresh pod without the run's files, or start a new run."),
        DispatchError::NoStorage => problem(409, "not_supported").remedy(
            "Add `storage: {size}` to a cluster's connection, and run its set-up again for the rights on claims.",
        ),
        DispatchError::NotPersistent => {
            problem(409, "not_persistent").remedy("Open a new run with options.persistent.")
        }
        DispatchError::VolumeInUse(_) => problem(409, "volume_in_use").remedy("Pause the run first."),
        DispatchError::TooManyPaused(_) => {
            problem(409, "too_many_paused").remedy("Release or resume a paused run, or raise the limit.")
        }
        DispatchError::RunFull => problem(409, "run_full").remedy("Release the run, or start a new one."),
        DispatchError::RunBusy => busy("run_busy", "Wait for a job of the run to end."),
        DispatchError::TooManyJobs => {
            busy("too_many_jobs", "Wait for jobs to end, or send a run's jobs one at a time.")
        }
        DispatchError::QueueFull(_) => busy("queue_full", "Try again later, or raise maxRuns or maxQueuedRuns."),
    }
}

fn service_problem(error: &ServiceError) -> Problem {
    match error {
        ServiceError::AuthNotConfigured => problem(503, "auth_not_configured")
            .remedy("Run `openssl rand -hex 32`, keep the result, and set it with `wrangler secret put ADMIN_TOKEN`."),
        ServiceError::Unauthenticated | ServiceError::ExpiredForAdmission => {
            problem(401, "invalid_token").header("www-authenticate", "Bearer")
        }
        ServiceError::MissingPermission(_) => problem(403, "missing_scope"),
        ServiceError::Pinned | ServiceError::JobIdOutsidePrefix(_) | ServiceError::OtherExecution => {
            problem(403, "token_pinned")
        }
        ServiceError::TooManyTokens(_) => {
            problem(409, "too_many_tokens").remedy("Delete tokens that are not in use, and give new ones a ttlSeconds.")
        }
        ServiceError::TooManyTrusts(_) => problem(409, "too_many_trusts").remedy("A claim may list many values."),
        ServiceError::TooManyCodes(_) => problem(409, "too_many_codes").remedy("Wait for some to expire."),
        ServiceError::TooManyWebhooks(_) => problem(409, "too_many_webhooks").remedy("Delete one that is not in use."),
        ServiceError::Jwt(JwtError::Refused(_)) => problem(401, "invalid_jwt")
            .remedy("Compare the JWT's claims with GET /workspaces/{workspaceId}/trusts.")
            .header("www-authenticate", "Bearer"),
        ServiceError::Jwt(JwtError::NoKeys(_)) => problem(502, "issuer_unavailable")
            .remedy("Try again, or check the trust's issuer and jwksUrl.")
            .header("retry-after", "5"),
        ServiceError::InvalidCode => problem(401, "invalid_code")
            .remedy("Make a new link with `edgepool console`.")
            .header("www-authenticate", "Bearer"),
        ServiceError::ForeignOrigin => {
            problem(403, "foreign_origin").remedy("A program sends Access's JWT in the body, as `jwt`.")
        }
        ServiceError::ConnectionChanged(_) => {
            problem(412, "precondition_failed").remedy("Read the connection again, and send its `etag` as If-Match.")
        }
        ServiceError::TestFailed(_) => problem(422, "test_failed"),
        ServiceError::Invalid(invalid) => problem(400, "invalid_input").issues(invalid.0.clone()),
        ServiceError::BodyTooLarge(_) => problem(413, "body_too_large"),
        ServiceError::TooManyUploads => {
            problem(429, "too_many_uploads").remedy("Send fewer bodies over 64 KiB at once.").header("retry-after", "1")
        }
        ServiceError::Store(error) => store_problem(error),
        ServiceError::Keyring(_) => problem(503, "secrets_key_not_configured")
            .remedy("Run `openssl rand -base64 32`, and set the result with `wrangler secret put SECRETS_KEY`."),
        ServiceError::Unopenable(_) => secrets_unopenable(),
        ServiceError::UnknownWorkspace => {
            problem(404, "unknown_workspace").remedy("Create it with PUT /workspaces/{workspaceId}, as the admin.")
        }
        ServiceError::NotDeleting => problem(404, "not_deleting"),
        ServiceError::Config(error) => config_problem(error),
        ServiceError::NoConnection => no_connection(),
        ServiceError::NotACluster => problem(409, "not_a_cluster")
            .remedy("Use a workspace that is connected to a cluster, not to a manifest pool."),
        ServiceError::Cluster(error) => problem(502, "cluster_unavailable").remedy(error.remedy()),
        ServiceError::ApplyInFlight => problem(409, "apply_in_flight").remedy("Cancel it, or choose another applyId."),
        ServiceError::TooManyApplies(_) => problem(429, "too_many_applies").header("retry-after", "1"),
        ServiceError::Dispatch(error) => dispatch_problem(error),
        ServiceError::JobOfOtherRun => {
            problem(409, "job_id_taken").remedy("Job ids are unique in a workspace: use a new one.")
        }
        ServiceError::UnknownJob => problem(404, "unknown_job"),
        ServiceError::UnknownRun => problem(404, "unknown_run"),
        ServiceError::NoLogs => problem(404, "logs_unsupported").remedy("Read the logs at the pool itself."),
        ServiceError::RunEnded => run_ended(),
        ServiceError::RunPaused(_) => {
            problem(409, "run_paused").remedy("POST /workspaces/{workspaceId}/runs/{runId}/resume gives it a new pod.")
        }
        ServiceError::JobsUnfinished => problem(409, "run_busy").remedy("Wait for them to end, or pause with force."),
        ServiceError::RunNotReady => problem(503, "run_not_ready")
            .remedy("Send the request again. The run and its jobs show what they wait for.")
            .header("retry-after", "1"),
        ServiceError::JobEnded => problem(409, "job_ended"),
        ServiceError::NoHarness(NoHarness::NotNamed) | ServiceError::NoOutput => not_supported(),
        ServiceError::NoHarness(NoHarness::Unusable(_)) => problem(502, "pod_unreachable")
            .remedy("POST /workspaces/{workspaceId}/runner-pool/connection/test says what is wrong.")
            .header("retry-after", "5"),
        ServiceError::InvalidTicket => problem(401, "invalid_ticket")
            .remedy("Make a new one with POST /workspaces/{workspaceId}/runs/{runId}/tickets."),
        ServiceError::UnknownSandbox(_) => problem(404, "unknown_sandbox"),
        ServiceError::SandboxLate(..) => problem(503, "sandbox_late")
            .remedy("To wait longer, raise the SDK's request timeout and send the header `Prefer: wait=SECONDS`."),
        ServiceError::SandboxFailed(_) => problem(502, "sandbox_failed"),
        ServiceError::InvalidAccessToken => problem(401, "invalid_token"),
        ServiceError::NotOffered(_) => problem(409, "not_supported"),
        ServiceError::Admission(refusal) => admission_problem(refusal),
    }
}
