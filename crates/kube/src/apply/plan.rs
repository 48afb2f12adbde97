//! A call to apply, checked as a whole before anything is sent.

use std::time::Duration;

use domain::ids::ApplyId;
use domain::input::{Invalid, JsonSize};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::documents;
use super::object::{Object, check_namespace};
use super::policy::{ApplyPolicy, ExistingResource, Policy, RetryPolicy};

const MAX_MILLIS: u32 = 3_600_000;

/// Objects to apply, in order, to the workspace's cluster.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApplyRequest {
    /// Kubernetes objects, or lists of them: 200 objects at most. Give this or `yaml`.
    #[cfg_attr(feature = "schema", schemars(with = "Option<Vec<serde_json::Value>>"))]
    objects: Option<Box<RawValue>>,
    /// One or more YAML documents.
    yaml: Option<String>,
    /// For every object that `policies` does not name. The default patches what has drifted.
    policy: Option<ApplyPolicy>,
    /// Policies by `Kind/name`.
    policies: Option<IndexMap<String, ApplyPolicy>>,
    /// For namespaced objects that name none. The default is `default`.
    namespace: Option<String>,
    /// What to do on a 409 for an object that has no policy. The default is `warn`.
    conflict_strategy: Option<ExistingResource>,
    /// Has the apiserver check each write, and stores nothing.
    dry_run: Option<bool>,
    /// Waits until each object is ready before the next is applied.
    wait: Option<bool>,
    /// Shows the values that differ, except in Secrets.
    drift_preview: Option<bool>,
    /// For the whole call, and for each wait for a deletion. At most an hour.
    timeout_ms: Option<u32>,
    /// Between readiness checks. The default is 2000, or 1000 for a KRO instance.
    poll_interval_ms: Option<u32>,
    retry_policy: Option<RetryPolicy>,
    /// A name by which to cancel this call.
    pub apply_id: Option<ApplyId>,
    /// A bearer token for this call only, in place of the connection's credentials. It is never stored.
    pub token: Option<String>,
}

pub struct Plan {
    pub steps: Vec<(Object, Policy)>,
    pub options: Options,
}

#[derive(Default)]
pub struct Options {
    pub namespace: Option<String>,
    pub dry_run: bool,
    pub wait: bool,
    pub preview: bool,
    pub timeout: Option<Duration>,
    pub poll_interval: Option<Duration>,
    pub retries: RetryPolicy,
}

impl ApplyRequest {
    pub fn check(self) -> Result<Plan, Invalid> {
        let namespace = self.namespace.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        namespace.as_deref().map(check_namespace).transpose().map_err(|invalid| invalid.under("namespace"))?;
        let options = Options {
            namespace,
            dry_run: self.dry_run.unwrap_or_default(),
            wait: self.wait.unwrap_or_default(),
            preview: self.drift_preview.unwrap_or_default(),
            timeout: duration("timeoutMs", self.timeout_ms)?,
            poll_interval: duration("pollIntervalMs", self.poll_interval_ms)?,
            retries: self.retry_policy.unwrap_or_default().check().map_err(|invalid| invalid.under("retryPolicy"))?,
        };
        let objects = match (self.objects, self.yaml) {
            (Some(objects), None) => documents::from_list(&objects)?,
            (None, Some(yaml)) => documents::from_yaml(&yaml)?,
            _ => return Err(Invalid::at("", "must have exactly one of `objects` and `yaml`")),
        };
        let common = self.policy.map(ApplyPolicy::check).transpose().map_err(|invalid| invalid.under("policy"))?;
        let mut named = Vec::new();
        for (key, policy) in self.policies.unwrap_or_default() {
            let path = format!("policies.{key}");
            // A misspelt key would silently leave its object under another policy.
            if !objects.iter().any(|object| object.key() == key) {
                return Err(Invalid::at(
                    path,
                    "names no object of this call; a key is Kind/name, as in ConfigMap/settings",
                ));
            }
            named.push((key, policy.check().map_err(|invalid| invalid.under(&path))?));
        }
        let on_conflict = self.conflict_strategy.unwrap_or(ExistingResource::Warn);
        let with_policy = |object: Object| {
            let own = named.iter().find(|(key, _)| *key == object.key()).map(|(_, policy)| policy);
            let policy = own.or(common.as_ref()).cloned();
            let policy = policy.unwrap_or_else(|| Policy::default_for(object.group(), on_conflict));
            (object, policy)
        };
        Ok(Plan { steps: objects.into_iter().map(with_policy).collect(), options })
    }
}

impl Plan {
    /// About how many bytes of wasm memory the apply holds while it runs. The limits on input keep it under 16 MiB.
    ///
    /// Every object is held as text. The one being applied is also held parsed, beside its live copy.
    pub fn weight(&self) -> usize {
        const BYTES_PER_VALUE: usize = 50;
        let texts = || self.steps.iter().map(|(object, _)| object.json.get());
        let while_applied = |json: &str| json.len() + 2 * BYTES_PER_VALUE * JsonSize::of(json).values;
        texts().map(str::len).sum::<usize>() + texts().map(while_applied).max().unwrap_or_default()
    }

    /// Any custom resource may turn out to be a KRO instance, which is given longer to become ready.
    pub fn timeout(&self) -> Duration {
        let has_custom = self.steps.iter().any(|(object, _)| !super::object::is_built_in(object.group()));
        self.options.timeout.unwrap_or(Duration::from_mins(if self.options.wait && has_custom { 10 } else { 5 }))
    }
}

fn duration(field: &str, millis: Option<u32>) -> Result<Option<Duration>, Invalid> {
    if millis.is_some_and(|millis| !(1..=MAX_MILLIS).contains(&millis)) {
        return Err(Invalid::at(field, format!("must be from 1 to {MAX_MILLIS} milliseconds")));
    }
    Ok(millis.map(|millis| Duration::from_millis(millis.into())))
}
