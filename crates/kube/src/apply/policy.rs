//! What to do with an object that exists already, and how often to try.

use std::time::Duration;

use domain::input::Invalid;
use serde::Deserialize;

use crate::names::MANAGER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
enum Strategy {
    CreateOrPatch,
    ServerSideApply,
    CreateOnly,
    Replace,
}

/// What happens to an object that exists already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ExistingResource {
    Warn,
    Fail,
    Patch,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
enum ImmutableFieldPolicy {
    Fail,
    Recreate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum PatchType {
    Merge,
    Strategic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
enum FieldConflictPolicy {
    Fail,
    ForceOwnedFields,
}

/// How one object is written. `create-only` and `replace` take no other field.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyPolicy {
    strategy: Strategy,
    /// Required by `create-or-patch`.
    existing_resource: Option<ExistingResource>,
    /// For `create-or-patch`. The default is `merge`.
    patch_type: Option<PatchType>,
    /// Required by `create-or-patch` and `server-side-apply`.
    immutable_field_policy: Option<ImmutableFieldPolicy>,
    /// Required by `server-side-apply`.
    field_manager: Option<String>,
    /// Required by `server-side-apply`.
    field_conflict_policy: Option<FieldConflictPolicy>,
}

/// A checked policy. `create-only` and `replace` behave exactly as `create-or-patch` does with `fail` and `replace`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Policy {
    Probe(ProbePolicy),
    ServerSide(ServerSidePolicy),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbePolicy {
    pub existing: ExistingResource,
    /// Takes the place of `existing` after a 409.
    pub on_conflict: ExistingResource,
    pub patch_type: PatchType,
    pub recreate: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerSidePolicy {
    pub manager: String,
    pub force: bool,
    pub recreate: bool,
}

impl ProbePolicy {
    pub fn new(existing: ExistingResource) -> Self {
        Self { existing, on_conflict: existing, patch_type: PatchType::Merge, recreate: false }
    }
}

impl Policy {
    /// For an object that the call gives no policy.
    pub fn default_for(group: &str, on_conflict: ExistingResource) -> Self {
        if group == super::kro::GROUP {
            return Self::ServerSide(ServerSidePolicy { manager: MANAGER.to_owned(), force: true, recreate: false });
        }
        Self::Probe(ProbePolicy { on_conflict, ..ProbePolicy::new(ExistingResource::Patch) })
    }
}

impl ApplyPolicy {
    pub fn check(mut self) -> Result<Policy, Invalid> {
        let required = |field| Invalid::at(field, "is required by this strategy");
        let mut recreates = || {
            let policy = self.immutable_field_policy.take().ok_or_else(|| required("immutableFieldPolicy"));
            policy.map(|policy| policy == ImmutableFieldPolicy::Recreate)
        };
        let policy = match self.strategy {
            Strategy::CreateOnly => Policy::Probe(ProbePolicy::new(ExistingResource::Fail)),
            Strategy::Replace => Policy::Probe(ProbePolicy::new(ExistingResource::Replace)),
            Strategy::CreateOrPatch => {
                let existing = self.existing_resource.take().ok_or_else(|| required("existingResource"))?;
                let patch_type = self.patch_type.take().unwrap_or(PatchType::Merge);
                Policy::Probe(ProbePolicy { patch_type, recreate: recreates()?, ..ProbePolicy::new(existing) })
            }
            Strategy::ServerSideApply => {
                let manager = self.field_manager.take().ok_or_else(|| required("fieldManager"))?.trim().to_owned();
                if !(1..=128).contains(&manager.len()) || manager.chars().any(char::is_control) {
                    return Err(Invalid::at("fieldManager", "must be 1 to 128 printable characters"));
                }
                let conflicts = self.field_conflict_policy.take().ok_or_else(|| required("fieldConflictPolicy"))?;
                let force = conflicts == FieldConflictPolicy::ForceOwnedFields;
                Policy::ServerSide(ServerSidePolicy { manager, force, recreate: recreates()? })
            }
        };
        let left_over = [
            ("existingResource", self.existing_resource.is_some()),
            ("patchType", self.patch_type.is_some()),
            ("immutableFieldPolicy", self.immutable_field_policy.is_some()),
            ("fieldManager", self.field_manager.is_some()),
            ("fieldConflictPolicy", self.field_conflict_policy.is_some()),
        ];
        match left_over.into_iter().find(|(_, is_set)| *is_set) {
            Some((field, _)) => Err(Invalid::at(field, "is not a field of this strategy")),
            None => Ok(policy),
        }
    }
}

/// How an object is tried again after a transient failure. Delays are in milliseconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RetryPolicy {
    /// At most 100. The default is 3.
    max_retries: u32,
    /// The default is 1000.
    initial_delay: u32,
    /// At least 1. The default is 2.
    backoff_multiplier: f64,
    /// The default is 30000.
    max_delay: u32,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { max_retries: 3, initial_delay: 1000, backoff_multiplier: 2.0, max_delay: 30_000 }
    }
}

impl RetryPolicy {
    pub fn check(self) -> Result<Self, Invalid> {
        if self.max_retries > 100 {
            return Err(Invalid::at("maxRetries", "must be at most 100"));
        }
        if self.backoff_multiplier < 1.0 {
            return Err(Invalid::at("backoffMultiplier", "must be at least 1"));
        }
        Ok(self)
    }

    /// The sleep before each retry.
    pub fn delays(self) -> impl Iterator<Item = Duration> {
        let capped = move |delay: f64| delay.min(f64::from(self.max_delay));
        let first = capped(f64::from(self.initial_delay));
        let delays = std::iter::successors(Some(first), move |delay| Some(capped(delay * self.backoff_multiplier)));
        let delays = delays.map(|delay| Duration::try_from_secs_f64(delay / 1000.0).unwrap_or_default());
        delays.take(self.max_retries as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::input::parse_body;

    fn fault(policy: &str) -> String {
        parse_body::<ApplyPolicy>(policy.as_bytes()).and_then(ApplyPolicy::check).unwrap_err().to_string()
    }

    #[test]
    fn a_bad_policy_names_its_field() {
        assert_eq!(fault(r#"{"strategy":"create-or-patch"}"#), "existingResource: is required by this strategy");
        assert_eq!(
            fault(r#"{"strategy":"replace","patchType":"merge"}"#),
            "patchType: is not a field of this strategy"
        );
        assert!(fault(r#"{"strategy":"server-side-apply","fieldManager":" "}"#).starts_with("fieldManager: must be 1"));
        assert!(fault(r#"{"strategy":"upsert"}"#).starts_with("strategy: must be one of `create-or-patch`"));
    }

    #[test]
    fn delays_grow_up_to_the_ceiling() {
        let millis = |policy: RetryPolicy| policy.delays().map(|delay| delay.as_millis()).collect::<Vec<_>>();
        assert_eq!(millis(RetryPolicy::default()), [1000, 2000, 4000]);
        assert_eq!(millis(RetryPolicy { backoff_multiplier: f64::MAX, ..Default::default() }), [1000, 30_000, 30_000]);
    }
}
