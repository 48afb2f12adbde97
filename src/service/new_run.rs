//! The body that opens a run, and its checks.

use std::collections::BTreeMap;

use domain::admission::{Dependency, Priority};
use domain::ids::RunId;
use domain::input::Invalid;
use domain::labels::{self, Labels};
use domain::time::Timestamp;
use domain::variables::Variables;
use serde::Deserialize;

use super::Caller;
use super::new_job::{seconds, word};
use super::new_source::NewSource;
use crate::engine::RunRequest;

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewRun {
    options: Option<RunOptions>,
    source: Option<NewSource>,
    priority: Option<Priority>,
    dependency: Option<Dependency>,
    /// Up to 32, to find the run by. They replace any that it has.
    labels: Option<Labels>,
    /// Variables for each `exec` job and terminal of the run. Giving this or `secretEnv` replaces both.
    env: Option<BTreeMap<String, String>>,
    /// Like `env`, but the values are masked in jobs' output. The API never returns either.
    secret_env: Option<BTreeMap<String, String>>,
}

/// An empty string counts as absent.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunOptions {
    /// An image variant: `default`, `ui`, `deploy` or a key of `imageVariants`. A run has one pod for each.
    image: Option<String>,
    /// A key of `resourcesBySize`. An unknown one gets the default, and a notice.
    instance_size: Option<String>,
    /// A key of `resourcesBySize`, used if `instanceSize` matches none.
    instance_type_id: Option<String>,
    /// Start a fresh pod if the run's is lost, in place of answering 409.
    replace_lost_pod: Option<bool>,
    /// Overrides the pool's `queueTimeoutSeconds`.
    queue_timeout_seconds: Option<u32>,
    /// Keep the working directory in a claim, so that the run can be paused. The pool must have `storage`.
    persistent: Option<bool>,
}

impl NewRun {
    pub(super) fn check(
        self,
        caller: &Caller,
        id: RunId,
        now: Timestamp,
    ) -> Result<(RunRequest, Option<Variables>), Invalid> {
        self.labels.iter().try_for_each(labels::check)?;
        let options = self.options.unwrap_or_default();
        let request = RunRequest {
            image: word("options.image", options.image)?,
            sizes: [
                word("options.instanceSize", options.instance_size)?,
                word("options.instanceTypeId", options.instance_type_id)?,
            ],
            labels: self.labels,
            source: self.source.map(NewSource::check).transpose()?,
            replaces_lost_pod: options.replace_lost_pod.unwrap_or(false),
            queue_timeout: seconds("options.queueTimeoutSeconds", options.queue_timeout_seconds)?,
            is_persistent: options.persistent.unwrap_or(false),
            ..RunRequest::new(id, caller.ticket(self.priority, self.dependency, now), caller.share())
        };
        let has_variables = self.env.is_some() || self.secret_env.is_some();
        let variables =
            Variables { env: self.env.unwrap_or_default(), secret_env: self.secret_env.unwrap_or_default() };
        variables.check()?;
        Ok((request, has_variables.then_some(variables)))
    }
}
