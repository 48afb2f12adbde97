//! Answers from something other than Kubernetes: Cloudflare's edge, Access, a login page.

use crate::outbound::Answer;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Foreign {
    pub status: u16,
    pub message: String,
    pub remedy: String,
    /// Set where the edge can never reach this address as configured: the reason with which an unsent job fails at once.
    pub hopeless: Option<&'static str>,
}

impl Foreign {
    pub fn explain(answer: &Answer) -> Self {
        Self {
            status: answer.status,
            message: format!("something other than Kubernetes answered, with HTTP {}", answer.status),
            remedy: "Check that apiServerUrl names the apiserver.".to_owned(),
            hopeless: (answer.status == 526).then_some("TlsUntrusted"),
        }
    }
}
