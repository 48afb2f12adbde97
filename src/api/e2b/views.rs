//! A sandbox as E2B's SDKs read it.

use domain::ids::RunId;
use domain::labels::Labels;
use domain::time::Timestamp;
use serde::Serialize;

use crate::service::sandboxes::SandboxInfo;

/// The SDKs refuse each feature below some version of E2B's server in the sandbox. This one allows all.
const ENVD_VERSION: &str = "0.6.4";
/// `getHost` builds names under it. Without one, they would lead to E2B.
const DOMAIN: &str = "edgepool.invalid";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    #[serde(rename = "sandboxID")]
    sandbox_id: RunId,
    #[serde(rename = "templateID")]
    template_id: String,
    #[serde(rename = "clientID")]
    client_id: &'static str,
    alias: String,
    envd_version: &'static str,
    domain: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Handle {
    #[serde(flatten)]
    names: Names,
    envd_access_token: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    #[serde(flatten)]
    names: Names,
    state: &'static str,
    metadata: Labels,
    started_at: String,
    end_at: String,
    cpu_count: u64,
    #[serde(rename = "memoryMB")]
    memory_mb: u64,
    #[serde(rename = "diskSizeMB")]
    disk_size_mb: u64,
    /// Python's SDK needs these two even where they are null.
    paused_retention_seconds: Option<u64>,
    expires_at: Option<String>,
}

impl Names {
    fn new(sandbox_id: RunId, template_id: String) -> Self {
        let alias = template_id.clone();
        Self { sandbox_id, template_id, client_id: "edgepool", alias, envd_version: ENVD_VERSION, domain: DOMAIN }
    }
}

impl Handle {
    pub fn new(sandbox: SandboxInfo, envd_access_token: String) -> Self {
        Self { names: Names::new(sandbox.run.id, sandbox.template), envd_access_token }
    }
}

impl From<SandboxInfo> for Info {
    fn from(SandboxInfo { run, template, labels, size, ends_at }: SandboxInfo) -> Self {
        Self {
            state: if run.is_paused() { "paused" } else { "running" },
            metadata: labels,
            started_at: run.created_at.rfc3339_millis(),
            end_at: ends_at.rfc3339_millis(),
            cpu_count: size.cpu_count,
            memory_mb: size.memory_mb,
            disk_size_mb: size.disk_mb,
            paused_retention_seconds: run.volume.as_ref().map(|volume| volume.max_paused.as_secs()),
            expires_at: run.volume.and_then(|volume| volume.expires_at()).map(Timestamp::rfc3339_millis),
            names: Names::new(run.id, template),
        }
    }
}
