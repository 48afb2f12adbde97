//! The payload of every kind of cluster, as the rest of the program reads it.

use std::collections::BTreeMap;

use domain::input::Invalid;
use domain::lifecycle::{DEFAULT_IMAGE, PodVariant};
use host::secret::Secrets;
use kube::{Endpoint, Identity};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

use super::secrets::{ACCESS_CLIENT_ID, ACCESS_CLIENT_SECRET};
use super::{Repo, RepoCache, Storage};

pub const BUILT_IN_VARIANTS: [&str; 3] = [DEFAULT_IMAGE, "ui", "deploy"];

/// Kubernetes quantities by resource: `cpu`, `memory`, `ephemeral-storage`, or one such as `nvidia.com/gpu`.
pub type Quantities = BTreeMap<String, String>;

/// A cluster, and the pod that each run gets in it.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ClusterConfig {
    /// The connection's name, for people.
    pub label: String,
    /// An https URL, which may have a path prefix. A trailing slash is dropped.
    #[serde(deserialize_with = "without_trailing_slash")]
    pub api_server_url: String,
    /// Where the pods are made.
    pub namespace: String,
    /// The pod's image. It runs a harness, unless `harnessImage` brings one.
    pub image: String,
    /// The image for `options.image: "ui"`. Defaults to `image`.
    pub image_ui: Option<String>,
    /// The image for `options.image: "deploy"`. Defaults to `image`.
    pub image_deploy: Option<String>,
    /// Further images, by the name that `options.image` gives.
    #[serde(default)]
    pub image_variants: BTreeMap<String, String>,
    /// An init container copies the reference harness from this image, so that `image` may be any image. `builtin`
    /// names the one that the Worker serves.
    pub harness_image: Option<String>,
    /// Where nodes pull `builtin` from. If absent, it is set to the host at which the connection is registered.
    pub harness_registry: Option<String>,
    /// The port on which the harness listens.
    #[serde(default = "default_harness_port")]
    pub harness_port: u16,
    /// A Secret in the namespace, with the registry's credentials.
    pub image_pull_secret_name: Option<String>,
    /// The pod's ServiceAccount. Without one, the pod gets no API token.
    pub service_account_name: Option<String>,
    /// The harness container's resources.
    #[serde(default)]
    pub resources: Resources,
    /// By `options.instanceSize` or `options.instanceTypeId`: requests and limits, merged over `resources`.
    #[serde(default)]
    pub resources_by_size: BTreeMap<String, Quantities>,
    /// The whole pod's `cpu` and `memory`.
    #[serde(default)]
    pub pod_resources: Resources,
    /// The size of `/dev/shm` in the harness container.
    pub shm_size: Option<String>,
    /// Labels that the pod's node must have.
    #[serde(default)]
    pub node_selector: BTreeMap<String, String>,
    /// Added to the pod.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Added to the pod.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    /// The pod's `tolerations`, as in Kubernetes.
    #[serde(default)]
    pub tolerations: Vec<Value>,
    /// The pod's `affinity`, as in Kubernetes.
    pub affinity: Option<Value>,
    /// The pod's `priorityClassName`, as in Kubernetes.
    pub priority_class_name: Option<String>,
    /// The pod's `runtimeClassName`, as in Kubernetes.
    pub runtime_class_name: Option<String>,
    /// The Pod Security Standard that the pod is built to meet.
    #[serde(default)]
    pub pod_security: PodSecurity,
    /// The group that owns the pod's volumes.
    pub fs_group: Option<u32>,
    /// The harness container's `securityContext`, merged over what `podSecurity` sets.
    pub security_context: Option<Value>,
    /// The harness container's `readinessProbe`. Defaults to a GET of `/health`.
    pub readiness_probe: Option<Value>,
    /// The harness container's `command`, as in Kubernetes.
    #[serde(default)]
    pub command: Vec<String>,
    /// The harness container's `args`, as in Kubernetes.
    #[serde(default)]
    pub args: Vec<String>,
    /// The harness container's `env`, as in Kubernetes.
    #[serde(default)]
    pub env: Vec<Value>,
    /// The harness container's `envFrom`, as in Kubernetes.
    #[serde(default)]
    pub env_from: Vec<Value>,
    /// The harness container's `volumeMounts`, as in Kubernetes.
    #[serde(default)]
    pub volume_mounts: Vec<Value>,
    /// The pod's `volumes`, as in Kubernetes.
    #[serde(default)]
    pub volumes: Vec<Value>,
    /// Containers that run to their end, in order, before the sidecars start.
    #[serde(default)]
    pub init_containers: Vec<Value>,
    /// Containers that start before the harness and end with it.
    #[serde(default)]
    pub sidecars: Vec<Value>,
    /// Secrets that one sidecar can read, and no other container.
    #[serde(default)]
    pub git_credentials: Vec<GitCredential>,
    pub storage: Option<Storage>,
    /// Git repositories that each node mirrors. Pods read them at `/repos/KEY`. Needs `repoCache` and `harnessImage`.
    #[serde(default)]
    pub repos: Vec<Repo>,
    pub repo_cache: Option<RepoCache>,
    /// Pods that are started in advance. Each serves one run.
    #[serde(default)]
    pub warm_pool: Vec<WarmPods>,
    /// Sends the secrets `accessClientId` and `accessClientSecret` as a Cloudflare Access service token.
    #[serde(default)]
    pub access: bool,
    /// A Workers VPC binding to fetch through. `CLUSTER_BINDINGS` must list the workspace under it.
    pub binding: Option<String>,
    /// How the kind signs in.
    #[serde(skip)]
    pub identity: Identity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Resources {
    /// What the scheduler sets aside.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: Quantities,
    /// The most that may be used.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: Quantities,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(Serialize, schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum PodSecurity {
    /// The runtime's default seccomp profile.
    #[default]
    Baseline,
    /// Also: every container is non-root, cannot escalate and has no capabilities.
    Restricted,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GitCredential {
    /// A Secret in the namespace.
    pub name: String,
    /// The sidecar that may read it.
    #[serde(default = "default_git_sidecar")]
    pub container: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct WarmPods {
    /// How many to keep.
    pub size: usize,
    /// An image variant, as in `options.image`.
    pub image: Option<String>,
    /// A key of `resourcesBySize`.
    pub instance_size: Option<String>,
}

impl ClusterConfig {
    /// Where the apiserver is, and how to sign in to it with these secrets.
    pub fn endpoint(&self, secrets: Secrets) -> Endpoint {
        let credentials = kube::Credentials::new(secrets, self.identity.clone(), self.access);
        // Parsing gives an international host its `xn--` form.
        let url = Url::parse(&self.api_server_url).map_or_else(|_| self.api_server_url.clone(), String::from);
        Endpoint { url: url.trim_end_matches('/').to_owned(), binding: self.binding.clone(), credentials }
    }

    /// What the set-up must provide for.
    pub fn needs(&self, max_runs: usize) -> kube::apply::setup::PoolNeeds<'_> {
        kube::apply::setup::PoolNeeds {
            namespace: &self.namespace,
            harness_port: self.harness_port,
            is_restricted: self.pod_security == PodSecurity::Restricted,
            has_storage: self.storage.is_some(),
            has_repos: !self.repos.is_empty(),
            max_pods: max_runs + self.warm_pool.iter().map(|warm| warm.size).sum::<usize>(),
        }
    }

    /// A size that is not configured gets the default resources: clients send theirs whatever the pool defines.
    pub fn variant(
        &self,
        image: Option<&str>,
        instance_size: Option<&str>,
        instance_type_id: Option<&str>,
    ) -> Result<PodVariant, Invalid> {
        let variant = image.map(str::trim).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_IMAGE);
        let variants = || BUILT_IN_VARIANTS.into_iter().chain(self.image_variants.keys().map(String::as_str));
        if !variants().any(|known| known == variant) {
            let known = variants().collect::<Vec<_>>().join(", ");
            let message = format!("must name one of the connection's images: {known}. Others go in its imageVariants");
            return Err(Invalid::at("options.image", message));
        }
        let mut asked = [instance_size, instance_type_id].into_iter().flatten().map(str::trim);
        let size = asked.find(|size| self.resources_by_size.contains_key(*size));
        Ok(PodVariant { image: variant.to_owned(), size: size.map(str::to_owned) })
    }

    /// The variants that have an image of their own. Without one, `ui` and `deploy` stand for the default.
    pub fn image_names(&self) -> Vec<String> {
        let has_image = [true, self.image_ui.is_some(), self.image_deploy.is_some()];
        let built_in = BUILT_IN_VARIANTS.into_iter().zip(has_image).filter(|(_, has_image)| *has_image);
        built_in.map(|(name, _)| name.to_owned()).chain(self.image_variants.keys().cloned()).collect()
    }

    pub fn size_names(&self) -> Vec<String> {
        self.resources_by_size.keys().cloned().collect()
    }

    pub fn image_of(&self, variant: &PodVariant) -> &str {
        let image = match variant.image.as_str() {
            "ui" => self.image_ui.as_ref(),
            "deploy" => self.image_deploy.as_ref(),
            other => self.image_variants.get(other),
        };
        image.unwrap_or(&self.image)
    }

    /// The harness container's resources. What a size leaves out keeps its default.
    pub fn resources_of(&self, size: Option<&str>) -> Resources {
        let mut resources = self.resources.clone();
        if let Some(quantities) = size.and_then(|size| self.resources_by_size.get(size)) {
            resources.requests.extend(quantities.clone());
            resources.limits.extend(quantities.clone());
        }
        resources
    }

    pub(super) fn secret_keys(&self) -> Vec<&'static str> {
        let access: &[&str] = if self.access { &[ACCESS_CLIENT_ID, ACCESS_CLIENT_SECRET] } else { &[] };
        [Identity::secret_keys(self.identity.kind()), access].concat()
    }

    /// A binding counts, as it decides where the URL leads.
    pub(super) fn destinations(&self) -> String {
        let (binding, cloud_host) = (self.binding.as_deref(), self.identity.chosen_host());
        [self.identity.kind(), &self.api_server_url, binding.unwrap_or_default(), cloud_host.unwrap_or_default()]
            .join("\n")
    }

    pub(super) fn site(&self) -> String {
        format!("{}\n{}\n{}", self.destinations(), self.namespace, self.access)
    }
}

fn without_trailing_slash<'de, D: Deserializer<'de>>(reader: D) -> Result<String, D::Error> {
    Ok(String::deserialize(reader)?.trim_end_matches('/').to_owned())
}

fn default_harness_port() -> u16 {
    8080
}

fn default_git_sidecar() -> String {
    "effector".to_owned()
}
