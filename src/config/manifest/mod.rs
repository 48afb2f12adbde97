//! A manifest describes any HTTP scheduler as a pool: how to dispatch, poll and release a job, and how to read answers.

mod auth;
mod check;
mod placeholder;
mod response;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use auth::{Auth, SecretHeader, SecretRef};
pub use placeholder::{Piece, pieces};
pub use response::{PoolState, ResponseMapping, StatusRule};
use serde::{Deserialize, Serialize};

use crate::outbound::{UnsafeUrl, UrlPolicy};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DISPATCH_VARIABLES: &[&str] =
    &["input.jobId", "input.job", "input.kind", "input.instanceType", "input.cloudProvider", "input.image"];
const JOB_VARIABLES: &[&str] = &["input.jobId"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// 1 to 64 of `a-z0-9-`.
    pub provider_id: String,
    pub label: String,
    pub base_url: String,
    pub auth: Auth,
    pub dispatch: RequestTemplate,
    pub poll: RequestTemplate,
    /// Also sent to stop a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<RequestTemplate>,
    pub response: ResponseMapping,
}

/// The path, the values and the body may hold placeholders, such as `{{input.jobId}}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RequestTemplate {
    pub method: TemplateMethod,
    /// Follows `baseUrl`.
    pub path_template: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Vec<QueryTemplate>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<Vec<HeaderTemplate>>,
    /// Not sent with GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_template: Option<String>,
    /// From 1 to 60000; 30000 by default. It covers redirects and the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<serde_json::Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum TemplateMethod {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct QueryTemplate {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HeaderTemplate {
    pub name: String,
    pub value: String,
}

/// Something that is accepted, but is probably not what was meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ManifestWarning {
    pub code: &'static str,
    pub message: String,
}

impl Manifest {
    /// The secrets that `auth` refers to, each once.
    pub fn secret_keys(&self) -> Vec<&str> {
        let keys = self.auth.secret_refs().into_iter().map(|(_, secret)| secret.key.as_str());
        keys.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// The URLs that secrets go to, each with its path in the manifest.
    pub fn urls(&self) -> Vec<(&'static str, &str)> {
        let mut urls = vec![("baseUrl", self.base_url.as_str())];
        if let Auth::Oauth2ClientCredentials { token_url, .. } = &self.auth {
            urls.push(("auth.tokenUrl", token_url));
        }
        urls
    }

    /// Equal for two manifests that send their secrets to the same places.
    pub fn site(&self) -> String {
        self.urls().iter().map(|(_, url)| url.trim_end_matches('/')).collect::<Vec<_>>().join("\n")
    }

    /// The first URL that the policy refuses, by its path in the manifest.
    pub fn check_urls(&self, policy: &UrlPolicy) -> Result<(), (&'static str, UnsafeUrl)> {
        self.urls().into_iter().try_for_each(|(path, url)| policy.check(url).map(drop).map_err(|fault| (path, fault)))
    }

    /// For the connection test. cat-factory's browser refuses any other code there.
    pub fn warnings(&self) -> Vec<ManifestWarning> {
        let no_release = self.release.is_none().then(|| ManifestWarning {
            code: "runner_manifest_no_release",
            message: "The manifest has no release request, so a job can be neither stopped nor cleaned up.".into(),
        });
        let no_status = self.response.status_path.as_deref().unwrap_or_default().is_empty().then(|| ManifestWarning {
            code: "runner_manifest_no_status_path",
            message: "The manifest has no response.statusPath, so every job reads as running and never ends.".into(),
        });
        no_release.into_iter().chain(no_status).collect()
    }

    /// For a registration: the warnings, and each placeholder that will always be empty.
    pub fn notices(&self) -> Vec<ManifestWarning> {
        let mut notices = self.warnings();
        for (operation, template) in self.templates() {
            let known = if operation == "dispatch" { DISPATCH_VARIABLES } else { JOB_VARIABLES };
            let unknown = template.placeholders().filter(|name| !known.contains(name));
            notices.extend(unknown.collect::<indexmap::IndexSet<_>>().into_iter().take(10).map(|name| {
                let message = format!("{{{{{name}}}}} is always empty in {operation}, which has {}.", known.join(", "));
                ManifestWarning { code: "unknown_placeholder", message }
            }));
        }
        notices
    }

    fn templates(&self) -> impl Iterator<Item = (&'static str, &RequestTemplate)> {
        let release = self.release.as_ref().map(|template| ("release", template));
        [("dispatch", &self.dispatch), ("poll", &self.poll)].into_iter().chain(release)
    }
}

impl RequestTemplate {
    pub fn timeout(&self) -> Duration {
        let millis = self.timeout_ms.as_ref().and_then(serde_json::Number::as_f64);
        millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok()).unwrap_or(DEFAULT_TIMEOUT)
    }

    fn placeholders(&self) -> impl Iterator<Item = &str> {
        let texts = std::iter::once(&self.path_template)
            .chain(self.query.iter().flatten().map(|pair| &pair.value))
            .chain(self.headers.iter().flatten().map(|header| &header.value))
            .chain(&self.body_template);
        texts.flat_map(|text| pieces(text)).filter_map(|piece| match piece {
            Piece::Placeholder(name) => Some(name),
            Piece::Text(_) => None,
        })
    }
}

impl From<TemplateMethod> for http::Method {
    fn from(method: TemplateMethod) -> Self {
        match method {
            TemplateMethod::Get => Self::GET,
            TemplateMethod::Post => Self::POST,
            TemplateMethod::Put => Self::PUT,
            TemplateMethod::Patch => Self::PATCH,
            TemplateMethod::Delete => Self::DELETE,
        }
    }
}
