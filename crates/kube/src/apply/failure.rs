//! Why an object was not applied, and whether trying again can help.

use std::time::Duration;

use domain::text::excerpt;
use host::outbound::{CallError, redact};
use serde::Serialize;
use serde_json::Value;

use crate::fields::Fields;
use crate::{KubeError, Status};

const MAX_MESSAGE_CHARS: usize = 1000;
const IMMUTABLE_WORDINGS: [&str; 5] = [
    "may not be changed",
    "may not change once set",
    "may not change fields other than",
    "are forbidden",
    "cannot change roleref",
];
const USUAL_PATCH_TYPES: &str =
    "application/json-patch+json, application/merge-patch+json, application/apply-patch+yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum FailureCode {
    /// The object exists, and the policy forbids that.
    ResourceConflict,
    /// Another field manager owns a field.
    ServerSideApplyConflict,
    /// The old object outlived the wait for its deletion.
    ResourceReplacementTimeout,
    /// The kind does not take this patch type.
    UnsupportedMediaType,
    /// The apiserver refused it permanently, or the retries are used up.
    ResourceDeploymentError,
    /// The apply's own deadline passed.
    DeploymentTimeout,
    /// A single call to the apiserver timed out.
    PollTimeout,
    /// A KRO instance failed.
    CrdInstanceError,
    /// The object will never be ready: a Job, a Pod, a rollout or a KRO definition failed.
    ResourceGraphFactoryError,
    /// The caller cancelled the apply.
    Cancelled,
}

/// What an apply was doing when its deadline passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Apply,
    Readiness,
    InstanceReadiness,
}

/// Why an object was not applied, or is not ready.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "ApplyFailure"))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
    /// The apiserver's status code, where it refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    http_status: Option<u16>,
    /// With `DEPLOYMENT_TIMEOUT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// With `RESOURCE_REPLACEMENT_TIMEOUT`.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocker: Option<Box<Blocker>>,
    /// With `UNSUPPORTED_MEDIA_TYPE`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    accepted_media_types: Vec<String>,
    /// The least time to wait before a retry. `None` if a retry cannot help.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

/// An object that is being deleted and has not gone.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Blocker {
    uid: String,
    deletion_timestamp: String,
    finalizers: Vec<String>,
    /// Each as `Kind/name`.
    owners: Vec<String>,
}

impl Failure {
    pub fn new(code: FailureCode, message: impl Into<String>) -> Self {
        let (message, accepted_media_types) = (message.into(), Vec::new());
        Self { code, message, http_status: None, stage: None, blocker: None, accepted_media_types, retry_after: None }
    }

    pub fn deadline() -> Self {
        Self { stage: Some(Stage::Apply), ..Self::new(FailureCode::DeploymentTimeout, "the apply's timeoutMs ran out") }
    }

    pub fn not_served(message: impl Into<String>) -> Self {
        Self { http_status: Some(404), ..Self::new(FailureCode::ResourceDeploymentError, message) }
    }

    pub fn still_there(old: &Value, waited: Duration) -> Self {
        let finalizers = old.items("/metadata/finalizers").iter().chain(old.items("/spec/finalizers"));
        let owners = old.items("/metadata/ownerReferences").iter();
        let blocker = Blocker {
            uid: old.text("/metadata/uid").to_owned(),
            deletion_timestamp: old.text("/metadata/deletionTimestamp").to_owned(),
            finalizers: finalizers.map(|name| name.text("").to_owned()).collect(),
            owners: owners.map(|owner| format!("{}/{}", owner.text("/kind"), owner.text("/name"))).collect(),
        };
        let held = match blocker.finalizers.as_slice() {
            [] => String::new(),
            names => format!(", held by the finalizers {}", names.join(", ")),
        };
        let message = format!(
            "the old object is being deleted and is still there after {} ms{held}. The new one has not been created: \
             apply again once the old one is gone",
            waited.as_millis()
        );
        Self { blocker: Some(Box::new(blocker)), ..Self::new(FailureCode::ResourceReplacementTimeout, message) }
    }

    pub fn of_call(label: &str, error: KubeError) -> Self {
        let (message, is_retryable) = match error {
            KubeError::Refused(status) => return Self::of_refusal(&status),
            KubeError::Call(CallError::DeadlineSpent) => return Self::deadline().with_note(&format!("during {label}")),
            KubeError::Call(CallError::Hung(budget)) => {
                let message = format!("{label} got no answer within {} ms", budget.as_millis());
                return Self::new(FailureCode::PollTimeout, message).retryable(true);
            }
            KubeError::Foreign(foreign) => {
                let message = format!("{}. {}", foreign.message, foreign.remedy);
                let failure = Self::new(FailureCode::ResourceDeploymentError, message);
                let is_retryable = foreign.hopeless.is_none() && is_transient(foreign.status);
                return Self { retry_after: foreign.retry_after, ..failure }.retryable(is_retryable);
            }
            KubeError::Credentials(error) => {
                (format!("{}. {}", error.message.trim_end_matches('.'), error.remedy), error.is_transient)
            }
            KubeError::Call(CallError::TooLarge { .. }) => (error.to_string(), false),
            KubeError::Call(_) => (format!("{error}. {}", error.remedy()), true),
        };
        Self::new(FailureCode::ResourceDeploymentError, message).retryable(is_retryable)
    }

    fn of_refusal(status: &Status) -> Self {
        let words = without_echoed_patch(&status.message);
        let advice = status.advice.as_ref().map(|advice| format!(". {advice}")).unwrap_or_default();
        let message = format!("the apiserver answered {}: {words}{advice}", status.code);
        let mut failure =
            Self { http_status: Some(status.code), ..Self::new(FailureCode::ResourceDeploymentError, message) };
        // Server-side apply answers 500 to a manifest that does not fit the schema.
        let is_malformed = words.contains("failed to create typed patch object");
        // A new namespace's default ServiceAccount and a new quota's usage each take a controller a moment.
        let is_early =
            ["serviceaccount \"default\" not found", "status unknown for quota"].iter().any(|w| words.contains(w));
        if (is_transient(status.code) && !is_malformed) || status.code == 409 || is_early {
            failure.retry_after = Some(status.retry_after.unwrap_or_default());
        }
        if status.code == 415 {
            let types =
                words.split_once("accepted media types include: ").map_or(USUAL_PATCH_TYPES, |(_, types)| types);
            failure.accepted_media_types = types.split(',').map(|name| name.trim().to_owned()).collect();
            failure.code = FailureCode::UnsupportedMediaType;
        }
        failure
    }

    /// Whether the apiserver itself answered with this code.
    pub fn is(&self, code: u16) -> bool {
        self.http_status == Some(code)
    }

    pub fn is_immutable_field(&self) -> bool {
        let words = without_quotations(&self.message).to_ascii_lowercase();
        let has_word =
            words.split(|character: char| !character.is_ascii_alphanumeric()).any(|word| word == "immutable");
        self.is(422) && (has_word || IMMUTABLE_WORDINGS.iter().any(|wording| words.contains(wording)))
    }

    /// Whether the apply was cancelled or ran out of time.
    pub fn ends_apply(&self) -> bool {
        matches!(self.code, FailureCode::Cancelled | FailureCode::DeploymentTimeout)
    }

    pub fn is_retryable(&self) -> bool {
        self.retry_after.is_some()
    }

    pub fn retryable(self, is_retryable: bool) -> Self {
        Self { retry_after: is_retryable.then(|| self.retry_after.unwrap_or_default()), ..self }
    }

    pub fn with_note(self, note: &str) -> Self {
        Self { message: format!("{} ({note})", self.message), ..self }
    }

    /// The failure as the caller sees it, without secrets. A long message loses its middle, where the apiserver echoes the object.
    pub fn redacted(self, subject: &str, secrets: &[String]) -> Self {
        let line = excerpt(&redact(&self.message, secrets.iter().map(String::as_str)), usize::MAX);
        let (length, half) = (line.chars().count(), MAX_MESSAGE_CHARS / 2);
        let ends = line.chars().take(half).chain(" … ".chars()).chain(line.chars().skip(length.saturating_sub(half)));
        let message: String = if length > MAX_MESSAGE_CHARS { ends.collect() } else { line };
        Self { message: format!("{subject}: {message}"), ..self }
    }
}

fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..)
}

/// A refused patch is quoted whole, merged with the live object, which may be a Secret.
fn without_echoed_patch(message: &str) -> String {
    let Some((before, rest)) = message.split_once("patch: Invalid value: \"") else { return message.to_owned() };
    let mut characters = rest.chars();
    skip_quotation(&mut characters);
    format!("{before}patch{}", characters.as_str())
}

/// The apiserver's message without the names and values that it quotes.
fn without_quotations(message: &str) -> String {
    let (mut words, mut characters) = (String::new(), message.chars());
    while let Some(character) = characters.next() {
        words.push(character);
        if character == '"' {
            skip_quotation(&mut characters);
        }
    }
    words
}

fn skip_quotation(characters: &mut std::str::Chars) {
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        if character == '\\' {
            characters.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(code: u16, message: &str) -> Failure {
        let body = json!({"kind": "Status", "code": code, "message": message}).to_string();
        Failure::of_refusal(&Status::parse(body.as_bytes()).unwrap())
    }

    #[test]
    fn the_word_immutable_counts_only_in_the_apiservers_own_words() {
        assert!(
            refusal(422, r#"Job.batch "a" is invalid: spec: Invalid value: {"a":"\""}: field is Immutable"#)
                .is_immutable_field()
        );
        assert!(!refusal(422, r#"ConfigMap "immutable" is invalid: data[a b]: Invalid value"#).is_immutable_field());
        assert!(!refusal(422, "spec.immutableTags: Required value").is_immutable_field());
        assert!(!refusal(403, "field is immutable").is_immutable_field());
    }

    #[test]
    fn an_echoed_patch_is_cut_out() {
        let failure =
            refusal(422, r#" "" is invalid: patch: Invalid value: "{\"k\":\"c2VjcmV0\"}": unknown field "x""#);
        assert_eq!(failure.message, r#"the apiserver answered 422:  "" is invalid: patch: unknown field "x""#);
    }

    #[test]
    fn a_long_message_keeps_both_ends_and_no_secret() {
        let message = refusal(422, &format!("start hunter2 {} end", "x".repeat(5000)))
            .redacted("Secret/a", &["hunter2".into()])
            .message;
        assert!(message.contains("start *** x") && message.ends_with("x end") && message.len() < 1100, "{message}");
    }
}
