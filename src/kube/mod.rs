//! Talking to a kube-apiserver.

mod client;
mod foreign;
pub mod names;
mod status;

pub use client::{ApiCall, KubeClient, KubeError};
pub use foreign::Foreign;
pub use status::Status;
