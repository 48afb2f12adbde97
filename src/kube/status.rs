//! The apiserver's error body.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Status {
    kind: String,
    pub code: u16,
    /// Such as `NotFound` or `Forbidden`. Some errors have none.
    pub reason: String,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Status {
    /// `None` unless the body is a `Status`. Through the pod proxy that is only a hint: a pod can send one too.
    pub fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_slice(body).ok().filter(|status: &Self| status.kind == "Status")
    }
}
