//! The messages between the Worker and a harness, the HTTP server in a run's pod. `docs/harness.md` has the routes.
//!
//! Anyone may write a harness, so reading is tolerant: only the fields that the Worker uses are read, and a list of
//! the wrong type counts as missing.

pub mod channel;
pub mod data;
pub mod e2b;
pub mod frames;
mod job_id;
pub mod probe;
pub mod repos;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::job_id::harness_job_id;

/// Holds the value of [`SECRET_VARIABLE`], on every route but [`HEALTH_PATH`].
pub const SECRET_HEADER: &str = "x-harness-secret";

pub const SECRET_VARIABLE: &str = "HARNESS_SHARED_SECRET";
pub const PORT_VARIABLE: &str = "PORT";
pub const DEFAULT_PORT: u16 = 8080;

pub const HEALTH_PATH: &str = "/health";
/// A job is posted here, as its spec plus [`JOB_ID_FIELD`] and [`KIND_FIELD`].
pub const JOBS_PATH: &str = "/jobs";
/// Followed by the percent-encoded [`harness_job_id`]. `GET` reads the job, and `DELETE` stops it.
pub const JOB_PATH_PREFIX: &str = "/jobs/";

pub const JOB_ID_FIELD: &str = "jobId";
pub const KIND_FIELD: &str = "kind";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    #[default]
    Running,
    Done,
    Failed,
}

/// The answer to `GET /health`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    #[serde(skip_deserializing)]
    pub status: String,
    #[serde(skip_deserializing)]
    pub version: String,
    #[serde(skip_deserializing)]
    pub capabilities: Vec<String>,
    /// The names of the Cloudflare Access headers in this request. A connection test fails if any reach the pod.
    #[serde(default, deserialize_with = "strings_in_list")]
    pub access_headers: Option<Vec<String>>,
    /// The optional routes that the harness has.
    #[serde(default, deserialize_with = "strings_in_list")]
    pub features: Option<Vec<String>>,
}

/// The answer to `POST /jobs`, for a new job and for a known one alike.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobAccepted {
    #[serde(skip_deserializing)]
    pub job_id: String,
    #[serde(skip_deserializing)]
    pub state: JobState,
    /// The optional features that the harness has.
    #[serde(default, deserialize_with = "strings_in_list")]
    pub capabilities: Option<Vec<String>>,
}

/// The answer to `DELETE /jobs/{id}`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStopped {
    pub job_id: String,
    pub state: JobState,
    /// Optional. It saves the Worker the read that would confirm the stop.
    pub view: JobView,
}

/// The answer to `GET /jobs/{id}`. The Worker reads a view field by field, because it passes unknown fields on.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    pub id: String,
    pub state: JobState,
    /// In epoch milliseconds.
    pub started_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<ExecResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_cause: Option<FailureCause>,
}

/// The `result` of a job that ran a command.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecResult {
    pub exit_code: i32,
    /// The end of stdout and stderr together.
    #[serde(skip_deserializing)]
    pub output_tail: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCause {
    /// The job ran past its `timeoutSeconds`.
    MaxDuration,
}

/// The body of an answer with a status of 400 or more.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    /// The apiserver and many web frameworks call it `message`.
    #[serde(alias = "message")]
    pub error: String,
}

/// The strings in a list, or `None` for a value that is not a list.
fn strings_in_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let list = Lenient::<Vec<Lenient<String>>>::deserialize(deserializer)?.valid();
    Ok(list.map(|items| items.into_iter().filter_map(Lenient::valid).collect()))
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Lenient<T> {
    Valid(T),
    Other(IgnoredAny),
}

impl<T> Lenient<T> {
    fn valid(self) -> Option<T> {
        match self {
            Self::Valid(value) => Some(value),
            Self::Other(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_str;

    use super::*;

    #[test]
    fn a_list_keeps_its_strings_and_any_other_value_counts_as_missing() {
        for (list, expected) in [
            (r#"["a", 1, null, {"b": []}, "c"]"#, Some(vec!["a".to_owned(), "c".to_owned()])),
            ("[]", Some(Vec::new())),
            (r#""a""#, None),
            (r#"{"a": true}"#, None),
            ("null", None),
        ] {
            let body = format!(r#"{{"capabilities": {list}, "accessHeaders": {list}}}"#);
            assert_eq!(from_str::<JobAccepted>(&body).unwrap().capabilities, expected, "{list}");
            assert_eq!(from_str::<Health>(&body).unwrap().access_headers, expected, "{list}");
        }
    }

    #[test]
    fn fields_that_the_worker_does_not_use_may_hold_anything() {
        let body = r#"{"status": 1, "version": 2, "jobId": 3, "state": "queued", "exitCode": 4, "outputTail": []}"#;
        assert_eq!(from_str::<Health>(body).unwrap().access_headers, None);
        assert_eq!(from_str::<JobAccepted>(body).unwrap().capabilities, None);
        assert_eq!(from_str::<ExecResult>(body).unwrap().exit_code, 4);
    }

    #[test]
    fn an_error_is_read_under_either_name() {
        for body in [r#"{"error": "no"}"#, r#"{"message": "no", "code": 400}"#] {
            assert_eq!(from_str::<ErrorBody>(body).unwrap().error, "no");
        }
    }
}
