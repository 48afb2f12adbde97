//! Talking to a kube-apiserver.

mod client;
mod credentials;
mod eks;
pub mod fields;
mod foreign;
pub mod names;
pub mod pod;
pub mod quantity;
mod status;
pub mod watch;

pub use client::{ApiCall, KubeClient, KubeError};
pub use credentials::{Credentials, header_word};
pub use foreign::{Foreign, TRUSTED_ROUTES};
pub use status::{Refusal, Status};
