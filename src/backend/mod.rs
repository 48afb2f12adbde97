//! Calls to the outside: effects on a Kubernetes cluster or a manifest pool, webhooks, and OIDC issuers.

pub mod kubernetes;
pub mod manifest;
pub mod oidc;
pub mod output;
mod test_result;
pub mod webhook;

use std::borrow::Cow;

use domain::ids::{JobId, WorkspaceId};
use domain::input::Invalid;
use domain::job_spec::JobSpec;
use domain::lifecycle::{Effect, EffectRequest, EffectResult, Failure, JobOutcome, PodVariant, Target};
use futures_util::future::LocalBoxFuture;
use host::FetchRequest;
use host::outbound::{Lane, Outbound};
use host::secret::Secrets;
use http::Method;
use serde_json::Value;

use self::kubernetes::{Cluster, OpenChannels};
use self::manifest::PoolClient;
pub use self::test_result::{Check, CheckReason, NotTried, TestResult, TestWarning};
use crate::config::{BackendConfig, PoolConfig, Settings};

/// A backend awaits this when nothing is left to do but post the job. The engine then stores "maybe sent", and hands
/// over the job's spec. `None` means that the spec was sealed with a key that is no longer listed.
pub type BeginSend = LocalBoxFuture<'static, Option<JobSpec>>;

/// What all of a workspace's backends share.
#[derive(Clone)]
pub struct BackendContext {
    pub outbound: Outbound,
    pub settings: std::rc::Rc<Settings>,
    pub workspace: WorkspaceId,
    pub owner_label: String,
    pub channels: OpenChannels,
}

/// Why no request to a harness can be made. No variant holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum NoHarness {
    #[error("the pool's manifest has no harnessUrl")]
    NotNamed,
    /// A secret, a URL or an OAuth server is at fault.
    #[error("{0}")]
    Unusable(String),
}

pub enum Backend {
    Kubernetes(Cluster),
    Manifest(PoolClient),
}

impl Backend {
    /// Fails, with the reason, if the deployment no longer allows what the config was registered with.
    pub fn new(
        config: &BackendConfig,
        secrets: Secrets,
        harness_key: [u8; 32],
        context: &BackendContext,
    ) -> Result<Self, String> {
        match config {
            BackendConfig::Cluster(cluster) => {
                Cluster::new(cluster, secrets, harness_key, context).map(Self::Kubernetes)
            }
            BackendConfig::Manifest(manifest) => {
                let policy = context.settings.url_policy.clone();
                Ok(Self::Manifest(PoolClient::new(context.outbound.clone(), policy, manifest.clone(), secrets)))
            }
        }
    }

    pub fn target(config: &BackendConfig) -> Target {
        match config {
            BackendConfig::Cluster(_) => Target::Pod,
            BackendConfig::Manifest(manifest) => Target::ManifestPool {
                can_release: manifest.release.is_some(),
                has_folder: manifest.harness_url.is_some(),
            },
        }
    }

    /// The pod that a job with these options needs. `sizes` are its `instanceSize` and its `instanceTypeId`.
    pub fn variant(
        config: &BackendConfig,
        image: Option<&str>,
        sizes: [Option<&str>; 2],
    ) -> Result<PodVariant, Invalid> {
        match config {
            BackendConfig::Cluster(cluster) => cluster.variant(image, sizes[0], sizes[1]),
            BackendConfig::Manifest(_) => Ok(PodVariant::default()),
        }
    }

    /// One entry for each pod that should be kept warm.
    pub fn warm_variants(config: &BackendConfig) -> Vec<PodVariant> {
        match config {
            BackendConfig::Cluster(cluster) => kubernetes::warm_variants(cluster),
            BackendConfig::Manifest(_) => Vec::new(),
        }
    }

    /// Equal for two configs whose pods of this variant are interchangeable.
    pub fn pod_template(config: &PoolConfig, variant: &PodVariant) -> Value {
        match &config.backend {
            BackendConfig::Cluster(cluster) => {
                kubernetes::pod_template(cluster, variant, config.limits.timeouts.max_lifetime)
            }
            BackendConfig::Manifest(_) => Value::Null,
        }
    }

    /// For what only a cluster offers: the watch, logs and apply.
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Kubernetes(cluster) => Some(cluster),
            Self::Manifest(_) => None,
        }
    }

    /// The id that the job was posted under. A manifest pool is not behind the pod proxy, so it gets the caller's.
    pub fn posted_id<'a>(&self, job: &'a JobId) -> Cow<'a, str> {
        match self {
            Self::Kubernetes(_) => protocol::harness_job_id(job.as_str()),
            Self::Manifest(_) => job.as_str().into(),
        }
    }

    /// An unsent request to the harness of the pod or pool slot of this name, with all credentials.
    ///
    /// The apiserver cleans paths, so a caller's text may stand only in the query.
    pub async fn harness_request(
        &self,
        name: &str,
        method: Method,
        path_and_query: &str,
    ) -> Result<FetchRequest, NoHarness> {
        match self {
            Self::Kubernetes(cluster) => {
                let request = cluster.harness_request(name, method, path_and_query).await;
                request.map_err(|it| NoHarness::Unusable(it.to_string()))
            }
            Self::Manifest(pool) => pool.harness_request(name, method, path_and_query).await,
        }
    }

    /// Always returns, because every call has a time limit. A failure is a result like any other.
    pub async fn perform(&self, request: &EffectRequest, begin_send: BeginSend) -> Vec<EffectResult> {
        match self {
            Self::Kubernetes(cluster) => Box::pin(cluster.perform(request, begin_send)).await,
            Self::Manifest(pool) => Box::pin(pool.perform(request, begin_send)).await,
        }
    }
}

/// For calls to a harness or a pool.
fn lane_of(request: &EffectRequest) -> Lane {
    match request.effect {
        _ if request.is_retry => Lane::Suspect,
        Effect::PollJob(_) => Lane::Read,
        _ => Lane::Work,
    }
}

fn spec_unreadable() -> EffectResult {
    let message = "the job's spec was sealed with a key that SECRETS_KEY no longer lists; it was never sent";
    EffectResult::JobEnded(JobOutcome::failed(Failure::retryable("SpecUnreadable", message)))
}

/// They are stored with the job, so a harness or a pool must not be able to make them large.
fn cap_capabilities(names: impl IntoIterator<Item = String>) -> Vec<String> {
    names.into_iter().filter(|name| name.len() <= 128).take(128).collect()
}
