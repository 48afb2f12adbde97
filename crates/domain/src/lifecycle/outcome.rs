//! How a job ended, and why.

use super::JobState;
use crate::text::excerpt;

const MAX_MESSAGE_CHARS: usize = 2000;
const OUTCOME_UNKNOWN: &str = "OutcomeUnknown";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Stable, such as `OOMKilled` or `QueueTimeout`. `docs/failures.md` lists them.
    pub reason: String,
    pub message: String,
    /// Whether a new job with the same spec may succeed.
    pub retryable: bool,
    pub exit_code: Option<i32>,
    /// The end of the log of the container that failed.
    pub log_tail: Option<String>,
}

impl Failure {
    /// Sending the same job again would not help, or is not safe.
    pub fn permanent(reason: &str, message: &str) -> Self {
        let message = excerpt(message, MAX_MESSAGE_CHARS);
        Self { reason: reason.to_owned(), message, retryable: false, exit_code: None, log_tail: None }
    }

    pub fn retryable(reason: &str, message: &str) -> Self {
        Self { retryable: true, ..Self::permanent(reason, message) }
    }

    pub fn exit_code(self, exit_code: Option<i32>) -> Self {
        Self { exit_code, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobOutcome {
    pub state: JobState,
    pub failure: Option<Failure>,
    /// Why, in one line.
    pub error: Option<String>,
}

impl JobOutcome {
    pub const DONE: Self = Self { state: JobState::Done, failure: None, error: None };

    pub fn failed(failure: Failure) -> Self {
        let error = format!("{}: {}", failure.reason, failure.message);
        Self { state: JobState::Failed, failure: Some(failure), error: Some(error) }
    }

    pub fn lost(reason: &str, message: &str) -> Self {
        Self::lost_to(Failure::retryable(reason, message))
    }

    pub fn lost_to(failure: Failure) -> Self {
        Self { state: JobState::Lost, ..Self::failed(failure) }
    }

    pub fn cancelled(why: &str) -> Self {
        Self { state: JobState::Cancelled, failure: None, error: Some(why.to_owned()) }
    }

    pub(super) fn stopped() -> Self {
        Self::cancelled("stopped by a caller")
    }

    /// The job may or may not have run, so it is not safe to retry.
    pub(super) fn unknown(message: &str) -> Self {
        Self::failed(Failure::permanent(OUTCOME_UNKNOWN, message))
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.reason() == Some(OUTCOME_UNKNOWN)
    }

    pub fn reason(&self) -> Option<&str> {
        self.failure.as_ref().map(|failure| failure.reason.as_str())
    }
}
