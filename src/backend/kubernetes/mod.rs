//! Runs as pods.

pub mod check;
pub mod pod_spec;
