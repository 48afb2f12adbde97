//! What a connection test reports, for every kind of backend.

use host::outbound::FailureCause;
use serde::Serialize;

use crate::config::Notice;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct TestResult {
    /// Whether every required check passed.
    pub ok: bool,
    /// What was reached or, on failure, what is wrong and what to do.
    pub message: String,
    /// Present only if the test failed without an HTTP answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_cause: Option<FailureCause>,
    /// How long a call from the workspace to the apiserver takes. Absent for a manifest pool, and if the token fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round_trip_ms: Option<u32>,
    /// Parts that a manifest lacks, such as `release`. They do not affect `ok`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<TestWarning>,
    /// As registering would give, such as keys that were ignored. They do not affect `ok`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// What jobs depend on but this test could not check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_tried: Vec<NotTried>,
    /// In the order in which they ran. Those that depend on a failed one are left out.
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NotTried {
    /// `image`, `image variants`, `quota` or `dispatch`.
    pub name: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TestWarning {
    /// `runner_manifest_no_release` or `runner_manifest_no_status_path`.
    pub code: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Check {
    /// For a cluster: `reach`, `identity`, `round trip`, a permission such as `create pods/proxy`, `namespace`,
    /// `admission`, `harness`, `pod`, `access`, `upload`, `stream` or `websocket`.
    pub name: String,
    pub ok: bool,
    /// False where jobs run even if this check fails.
    pub required: bool,
    /// What was found.
    pub message: String,
    /// What to do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// Set if the check `pod` failed for one of these two reasons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<CheckReason>,
    #[serde(skip)]
    pub cause: Option<FailureCause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CheckReason {
    /// The image was pulled, and no harness answers in it.
    NoHarness,
    /// The time ran out while the pod waited for a node or its image, so nothing is known of its harness.
    NotStarted,
}

impl Check {
    pub fn passed(name: &str, message: impl Into<String>) -> Self {
        let (name, message) = (name.to_owned(), message.into());
        Self { name, ok: true, required: true, message, remedy: None, reason: None, cause: None }
    }

    pub fn failed(name: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { ok: false, ..Self::passed(name, message).advising(remedy) }
    }

    pub fn advising(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn because(self, reason: CheckReason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    pub fn blocks_jobs(&self) -> bool {
        self.required && !self.ok
    }
}

impl TestResult {
    /// `success` is the message if no required check failed. Otherwise the first that did speaks, with its remedy, as
    /// some clients show nothing but the message.
    pub fn of(checks: Vec<Check>, success: String) -> Self {
        let failure = checks.iter().find(|check| check.blocks_jobs());
        let message = failure.map_or(success, |check| {
            format!("{}. {}", check.message.trim_end_matches('.'), check.remedy.as_deref().unwrap_or_default())
        });
        let failure_cause = failure.and_then(|check| check.cause);
        let (warnings, notices, not_tried) = Default::default();
        Self {
            ok: failure.is_none(),
            message,
            failure_cause,
            round_trip_ms: None,
            warnings,
            notices,
            not_tried,
            checks,
        }
    }
}
