//! What E2B's SDKs send to create a sandbox, and the run that it stands for.

use std::collections::BTreeMap;
use std::time::Duration;

use domain::input::Invalid;
use domain::labels::{self, Labels};
use domain::lifecycle::{DEFAULT_IMAGE, Sandbox};
use domain::text::excerpt;
use domain::variables::Variables;
use kube::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use crate::config::{ClusterConfig, PoolConfig, Resources};
use crate::engine::RunRequest;

/// E2B's name for the template that is used unless another is named.
pub const DEFAULT_TEMPLATE: &str = "base";
pub const DEFAULT_TIMEOUT_SECONDS: u32 = 300;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewSandbox {
    #[serde(rename = "templateID")]
    template: Option<String>,
    timeout: Option<u32>,
    metadata: Option<Labels>,
    env_vars: Option<BTreeMap<String, String>>,
    cpu_count: Option<u64>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u64>,
    auto_pause: Option<bool>,
    pub auto_pause_memory: Option<bool>,
    auto_resume: Option<AutoResume>,
    #[serde(rename = "allow_internet_access")]
    allows_internet: Option<bool>,
    /// Every sandbox needs its access token.
    #[serde(rename = "secure")]
    _secure: Option<bool>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct AutoResume {
    enabled: Option<bool>,
}

/// What a sandbox's pod may use. Each is 0 where the pool sets neither a limit nor a request.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    pub cpu_count: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

impl Size {
    pub fn of(resources: &Resources, claim_size: Option<&String>) -> Self {
        let of = |name: &str| resources.limits.get(name).or(resources.requests.get(name));
        let count = |text: Option<&String>, unit: u128| {
            let thousandths = text.and_then(|text| Quantity::parse(text)).map_or(0, |quantity| quantity.0);
            thousandths.div_ceil(1000 * unit).try_into().unwrap_or(u64::MAX)
        };
        let disk = claim_size.or(of("ephemeral-storage"));
        Self { cpu_count: count(of("cpu"), 1), memory_mb: count(of("memory"), 1 << 20), disk_mb: count(disk, 1 << 20) }
    }
}

impl NewSandbox {
    /// `request` has the run's id and its place in the queue.
    pub(super) fn check(self, request: RunRequest, pool: &PoolConfig) -> Result<(RunRequest, Variables), Invalid> {
        self.refuse_unsupported()?;
        let cluster = pool.cluster().ok_or_else(|| Invalid::at("", "needs a cluster, and this is a manifest pool"))?;
        let sandbox = Sandbox {
            timeout: Duration::from_secs(self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into()),
            ends_at: None,
            pauses_at_end: self.auto_pause == Some(true),
            resumes_on_use: self.auto_resume.as_ref().is_some_and(|it| it.enabled == Some(true)),
        };
        check_timeout(sandbox.timeout, pool.limits.timeouts.max_lifetime)?;
        if (sandbox.pauses_at_end || sandbox.resumes_on_use) && cluster.storage.is_none() {
            return Err(Invalid::at("autoPause", "edgepool does not support pausing in a pool without `storage`"));
        }
        let template = self.template.as_deref().map_or(DEFAULT_TEMPLATE, str::trim);
        let (image, size) = (image_of(template, cluster)?, self.size(cluster)?);
        let own = [("E2B_SANDBOX", "true"), ("E2B_SANDBOX_ID", request.id.as_str()), ("E2B_TEMPLATE_ID", template)];
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let env = own.into_iter().chain(self.env_vars.unwrap_or_default()).collect();
        let variables = Variables { env, ..Variables::default() };
        variables.check().map_err(|fault| renamed(fault, "env", "envVars"))?;
        self.metadata.iter().try_for_each(labels::check).map_err(|fault| renamed(fault, "labels", "metadata"))?;
        let request = RunRequest {
            image: Some(image),
            sizes: [size, None],
            labels: Some(self.metadata.unwrap_or_default()),
            // The SDKs do not say at the start whether they will pause.
            is_persistent: cluster.storage.is_some(),
            sandbox: Some(sandbox),
            ..request
        };
        Ok((request, variables))
    }

    /// An unknown option may be one that restricts the sandbox, so none is ignored.
    fn refuse_unsupported(&self) -> Result<(), Invalid> {
        if self.allows_internet == Some(false) {
            let message = "edgepool does not support closing one sandbox's network. A NetworkPolicy closes the pool's";
            return Err(Invalid::at("allow_internet_access", message));
        }
        let is_set = |value: &Value| match value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        };
        let other = self.others.iter().find(|(_, value)| is_set(value));
        other.map_or(Ok(()), |(name, _)| Err(Invalid::at(excerpt(name, 100), "edgepool does not support this option")))
    }

    /// The smallest of the pool's sizes that has what is asked for. `None` is its default.
    fn size(&self, cluster: &ClusterConfig) -> Result<Option<String>, Invalid> {
        if self.cpu_count.is_none() && self.memory_mb.is_none() {
            return Ok(None);
        }
        let names = cluster.resources_by_size.keys().map(|name| Some(name.as_str())).chain([None]);
        let sizes = names.map(|name| (Size::of(&cluster.resources_of(name), None), name));
        let fitting =
            sizes.filter(|(it, _)| Some(it.cpu_count) >= self.cpu_count && Some(it.memory_mb) >= self.memory_mb);
        let message = "asks for a cpuCount or memoryMB that none of the pool's `resources` and `resourcesBySize` has";
        Ok(fitting.min().ok_or_else(|| Invalid::at("", message))?.1.map(str::to_owned))
    }
}

pub(super) fn check_timeout(timeout: Duration, time_left: Duration) -> Result<(), Invalid> {
    let most = time_left.as_secs();
    let fault = || Invalid::at("timeout", format!("must be at most {most} s, as maxLifetimeSeconds then ends the pod"));
    (timeout <= time_left).then_some(()).ok_or_else(fault)
}

fn image_of(template: &str, cluster: &ClusterConfig) -> Result<String, Invalid> {
    let is_default = template == DEFAULT_TEMPLATE && !cluster.image_variants.contains_key(template);
    let variant = cluster.variant(Some(if is_default { DEFAULT_IMAGE } else { template }), None, None);
    Ok(variant.map_err(|fault| renamed(fault, "options.image", "templateID"))?.image)
}

fn renamed(mut fault: Invalid, ours: &str, theirs: &str) -> Invalid {
    fault.0.iter_mut().for_each(|issue| issue.path = issue.path.replacen(ours, theirs, 1));
    fault
}
