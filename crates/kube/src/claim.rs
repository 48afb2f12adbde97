//! The few fields of a PersistentVolumeClaim that edgepool reads.

use serde::Deserialize;

use crate::pod::Metadata;

#[derive(Debug, Deserialize)]
pub struct Claim {
    pub metadata: Metadata,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    /// `Pending`, `Bound` or `Lost`.
    pub phase: String,
}
