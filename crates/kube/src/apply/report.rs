//! What an apply answers.

use domain::event::ApplySummary;
use domain::ids::ApplyId;
use serde::Serialize;

use super::drift::Difference;
use super::failure::Failure;
use super::object::Object;

/// An event must stay small.
const MAX_OBJECTS_NAMED: usize = 30;

/// What was done to an object or, in a dry run, would be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "ApplyOperation"))]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Created,
    /// It matched its manifest.
    Unchanged,
    Patched,
    /// It existed, and the policy leaves it alone.
    Preserved,
    /// Deleted and created, as the policy demands.
    Replaced,
    /// Deleted and created, because an immutable field changed.
    Recreated,
    ServerSideApplied,
    /// Not tried, because an earlier object failed.
    Skipped,
}

/// The outcome of an apply, which stops at its first error.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ApplyReport {
    /// Whether no object has an error.
    pub ok: bool,
    /// One for each object, in order.
    pub results: Vec<ApplyResult>,
}

/// The outcome for one object.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ApplyResult {
    api_version: String,
    kind: String,
    /// Absent for a cluster-scoped object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    name: String,
    /// Absent if the write failed. An object that was written but is not ready has both this and `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// Where the live object differed: the first 100 places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Difference>,
    /// The drift in one line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_summary: Option<String>,
    /// Present with `wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    /// Those of the apiserver, such as deprecations, and edgepool's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

impl ApplyReport {
    pub fn summary(&self, apply: Option<ApplyId>, dry_run: bool) -> ApplySummary {
        use Operation::{Preserved, Skipped, Unchanged};
        let count = |wanted| self.results.iter().filter(|result| result.operation == Some(wanted)).count();
        let written =
            self.results.iter().filter(|it| !matches!(it.operation, None | Some(Unchanged | Preserved | Skipped)));
        let names = written.take(MAX_OBJECTS_NAMED).map(|ApplyResult { kind, namespace, name, .. }| match namespace {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        });
        let code = self.results.iter().find_map(|result| serde_json::to_value(result.error.as_ref()?.code).ok());
        ApplySummary {
            apply,
            dry_run,
            objects: self.results.len(),
            unchanged: count(Unchanged),
            preserved: count(Preserved),
            changed: names.collect(),
            error: code.and_then(|code| code.as_str().map(str::to_owned)),
        }
    }
}

impl ApplyResult {
    pub(super) fn about(object: &Object) -> Self {
        Self {
            api_version: object.api_version().to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            operation: None,
            drift: Vec::new(),
            drift_summary: None,
            ready: None,
            warnings: Vec::new(),
            error: None,
        }
    }
}
