//! Talking to a kube-apiserver: the client, names, quantities, YAML and apply.

// A panic in wasm breaks every other request that the isolate is serving.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::unreachable)]
#![deny(clippy::indexing_slicing, clippy::string_slice)]

pub mod aks;
pub mod apply;
pub mod claim;
mod client;
mod credentials;
mod eks;
pub mod event;
pub mod fields;
mod foreign;
mod gke;
mod identity;
pub mod list;
pub mod names;
mod oauth;
pub mod pod;
pub mod quantity;
pub mod secret_keys;
mod status;
mod token_cache;
pub mod watch;
pub mod yaml;

pub use aks::AksConfig;
pub use client::{ApiCall, Endpoint, KubeClient, KubeError};
pub use credentials::{Credentials, CredentialsError, header_word};
pub use eks::EksConfig;
pub use foreign::{Foreign, TRUSTED_ROUTES};
pub use identity::Identity;
pub use status::{Refusal, Status};
