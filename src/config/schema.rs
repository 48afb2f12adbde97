//! The stored document's shape, for the OpenAPI document.

use std::collections::BTreeMap;

use kube::{AksConfig, EksConfig};
use schemars::JsonSchema;

use super::ClusterConfig;
use super::limits::LimitSettings;
use super::manifest::Manifest;

/// A pool: its `kind`, and its fields under the kind's name.
#[derive(JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ConfigDocument {
    /// Any cluster, with the secret `apiToken`.
    Kubernetes { kubernetes: Box<KubernetesPayload> },
    /// An EKS cluster, with the secrets `awsAccessKeyId`, `awsSecretAccessKey` and optionally `awsSessionToken`.
    Eks { eks: Box<EksPayload> },
    /// A GKE cluster, with the secret `googleServiceAccountKey`: the content of a service account's JSON key file.
    Gke { gke: Box<KubernetesPayload> },
    /// An AKS cluster with Entra integration, with the secrets `azureClientId` and `azureClientSecret`.
    Aks { aks: Box<AksPayload> },
    /// Any HTTP scheduler, with the secrets that its `auth` names.
    Manifest { manifest: Box<ManifestPayload> },
}

#[derive(JsonSchema)]
pub struct KubernetesPayload {
    #[serde(flatten)]
    pub cluster: ClusterConfig,
    #[serde(flatten)]
    pub limits: LimitSettings,
}

#[derive(JsonSchema)]
pub struct EksPayload {
    #[serde(flatten)]
    pub cluster: KubernetesPayload,
    #[serde(flatten)]
    pub eks: EksConfig,
}

#[derive(JsonSchema)]
pub struct AksPayload {
    #[serde(flatten)]
    pub cluster: KubernetesPayload,
    #[serde(flatten)]
    pub aks: AksConfig,
}

/// An HTTP scheduler as a pool: the requests that start, poll and release a job, and how to read the answers.
#[derive(JsonSchema)]
pub struct ManifestPayload {
    #[serde(flatten)]
    pub manifest: Manifest,
    #[serde(flatten)]
    pub limits: LimitSettings,
}

/// A `ConfigDocument` that may lack required fields.
#[derive(JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum PartialConfig {
    Kubernetes { kubernetes: BTreeMap<String, String> },
    Eks { eks: BTreeMap<String, String> },
    Gke { gke: BTreeMap<String, String> },
    Aks { aks: BTreeMap<String, String> },
}
