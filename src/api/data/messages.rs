//! What the gateway and the workspace's object say to each other.
//!
//! The gateway forwards only paths under `/workspaces/`, so no caller can reach the two routes here.

use host::{FetchRequest, Headers};
use serde::{Deserialize, Serialize};

pub use crate::service::grants::Lease;

/// Takes a [`GrantRequest`] with the caller's `Authorization`, and answers a [`Decision`].
pub const GRANT_PATH: &str = "/internal/grant";
/// Takes a [`Lease`], and answers 204 when the next renewal is due.
pub const RENEWAL_PATH: &str = "/internal/renewal";

/// The head of a caller's request. It travels as a body, as the platform logs URLs and a path may hold a ticket.
#[derive(Clone, Serialize, Deserialize)]
pub struct GrantRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    pub is_websocket: bool,
    /// For framed output: the version of the job that the caller has been sent. The answer waits for a later one.
    pub seen_version: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Decision {
    Granted(Grant),
    /// The job has not started. `job` is its view.
    NotStarted {
        job: String,
        options: OutputOptions,
    },
    /// The object serves this job's output itself, at the path that the caller asked for.
    Saved,
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub method: String,
    pub url: String,
    /// They hold the cluster's or the pool's credentials.
    pub headers: Headers,
    pub binding: Option<String>,
    pub lease: Lease,
    pub exchange: Exchange,
}

impl Grant {
    pub fn request(&self) -> FetchRequest {
        let request = FetchRequest::new(self.method.parse().unwrap_or_default(), self.url.clone());
        FetchRequest { headers: self.headers.clone(), binding: self.binding.clone(), ..request }
    }
}

/// What goes to the harness and comes back.
#[derive(Serialize, Deserialize)]
pub enum Exchange {
    /// The caller's body goes in, and JSON comes out.
    Json,
    /// As [`Self::Json`], for a file's bytes.
    FileUpload,
    Download,
    /// `job` is the job's view.
    Output {
        job: String,
        options: OutputOptions,
    },
    Socket,
    /// `target` is the path and the query that the server in the pod is asked for.
    Port {
        port: u16,
        target: String,
    },
}

impl Exchange {
    pub fn into_job(self) -> Option<String> {
        if let Self::Output { job, .. } = self { Some(job) } else { None }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OutputOptions {
    pub is_framed: bool,
    pub follows: bool,
}
