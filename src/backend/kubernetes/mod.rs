//! Runs as pods.

pub mod pod_spec;
