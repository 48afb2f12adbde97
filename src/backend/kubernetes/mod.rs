//! Runs as pods.

mod builtin;
mod channel;
pub mod check;
mod claims;
mod events;
mod harness;
mod logs;
mod observe;
mod overlay;
pub mod pod_spec;
mod pod_status;
mod pods;
mod proxy;
pub mod quota;
mod repos;
mod watch;

use std::time::Duration;

use domain::lifecycle::{Effect, EffectRequest, EffectResult, PodVariant};
use domain::text::encode_component;
use futures_util::future::{OptionFuture, join};
use hmac::{Hmac, KeyInit, Mac};
use host::outbound::{Budget, Lane};
use host::secret::Secrets;
use kube::KubeClient;
use serde_json::Value;
use sha2::Sha256;

pub use self::channel::{JobEnd, OpenChannels, OpenError};
pub use self::logs::LogQuery;
use self::pod_spec::{NewPod, pod_manifest};
pub use self::watch::WatchUpdate;
use super::{BackendContext, BeginSend};
use crate::config::ClusterConfig;

const CONTROL: Budget = Budget::new(Lane::Control, Duration::from_secs(10));

/// One namespace of one cluster, as one workspace uses it.
pub struct Cluster {
    pub client: KubeClient,
    config: ClusterConfig,
    owner_label: String,
    harness_key: [u8; 32],
    channels: OpenChannels,
}

impl Cluster {
    pub(super) fn new(
        config: &ClusterConfig,
        secrets: Secrets,
        harness_key: [u8; 32],
        context: &BackendContext,
    ) -> Result<Self, String> {
        if let Some(binding) = &config.binding {
            context.settings.check_binding(binding, &context.workspace)?;
        }
        let client = KubeClient::new(context.outbound.clone(), config.endpoint(secrets));
        let (owner_label, channels) = (context.owner_label.clone(), context.channels.clone());
        Ok(Self { client, config: config.clone(), owner_label, harness_key, channels })
    }

    pub(super) async fn perform(&self, request: &EffectRequest, begin_send: BeginSend) -> Vec<EffectResult> {
        match &request.effect {
            Effect::CreatePod => vec![self.create_pod(request).await],
            Effect::GetPod => {
                let result = self.get_pod(request).await.unwrap_or_else(EffectResult::Failed);
                let of_claim = match (&result, &request.claim) {
                    (EffectResult::PodSeen(pod), Some(claim)) if pod.status.node.is_none() => {
                        self.explain_unbound(claim, pod).await
                    }
                    _ => None,
                };
                [result].into_iter().chain(of_claim).collect()
            }
            Effect::CreateClaim | Effect::GetClaim | Effect::DeleteClaim => {
                let performed = request.claim.as_ref().map(|claim| self.perform_on_claim(request, claim));
                OptionFuture::from(performed).await.into_iter().collect()
            }
            Effect::DeletePod => vec![self.delete_pod(request).await.unwrap_or_else(EffectResult::Failed)],
            Effect::ReadEvents => vec![self.events_of_starting_pod(request).await],
            Effect::SaveLog { container, reads_events } => {
                let events = OptionFuture::from(reads_events.then(|| self.events_of_failed_pod(request)));
                let (events, log) = join(events, self.log_tail(request, container.clone())).await;
                events.map(EffectResult::EventsRead).into_iter().chain([EffectResult::LogFetched(log)]).collect()
            }
            Effect::CheckHealth if self.waits_for_repos(request) => self.check_repos(request).await,
            Effect::CheckHealth => self.check_health(request).await,
            Effect::SendJob { job, is_first } => self.send_job(request, job, *is_first, begin_send).await,
            Effect::PollJob(job) => self.poll_job(request, job).await,
            Effect::StopJob(job) => self.stop_job(request, job).await,
            // A pod's jobs and files are deleted with it.
            Effect::ReleaseJob(_) | Effect::RemoveFolder => vec![EffectResult::Done],
        }
    }

    /// Derived from the pod's name, so that each pod has its own secret and none has to be stored.
    fn harness_secret(&self, pod_name: &str) -> String {
        // HMAC takes a key of any length.
        let mac = Hmac::<Sha256>::new_from_slice(&self.harness_key);
        mac.map(|mac| hex::encode(mac.chain_update(pod_name).finalize().into_bytes())).unwrap_or_default()
    }

    fn pod_path(&self, name: &str) -> String {
        pod_path(&self.config.namespace, name)
    }
}

fn pods_path(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

fn pod_path(namespace: &str, name: &str) -> String {
    format!("{}/{}", pods_path(namespace), encode_component(name))
}

pub(super) fn warm_variants(config: &ClusterConfig) -> Vec<PodVariant> {
    let variants = config.warm_pool.iter().filter_map(|warm| {
        let variant = config.variant(warm.image.as_deref(), warm.instance_size.as_deref(), None).ok()?;
        Some(std::iter::repeat_n(variant, warm.size))
    });
    variants.flatten().collect()
}

pub(super) fn pod_template(config: &ClusterConfig, variant: &PodVariant, lifetime: Duration) -> Value {
    pod_manifest(
        config,
        &NewPod {
            name: "",
            owner_label: "",
            run: None,
            variant,
            harness_secret: "",
            lifetime,
            claim: None,
            preferred_nodes: &[],
        },
    )
}
