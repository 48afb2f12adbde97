//! Sends requests to one apiserver, and owns the credentials for it.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Foreign, Status};
use crate::config::ClusterConfig;
use crate::host::{ByteStream, FetchRequest, Headers};
use crate::outbound::{Answer, Budget, CallError, Outbound, read_answer, redact, retry_after};
use crate::secret::Secrets;

/// A request that is not sent yet.
#[derive(Clone)]
pub struct ApiCall {
    pub method: Method,
    /// From the apiserver's root, with the query.
    pub path: String,
    pub headers: Headers,
    pub body: Option<Vec<u8>>,
    pub chunked: bool,
}

impl ApiCall {
    pub fn new(method: Method, path: String) -> Self {
        Self { method, path, headers: Vec::new(), body: None, chunked: false }
    }

    pub fn get(path: String) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(known, _)| known != name);
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: Some(body.to_string().into_bytes()), ..self }.header("content-type", "application/json")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KubeError {
    /// Nothing was sent.
    #[error("{0}")]
    Credentials(String),
    #[error("the apiserver answered {}: {}", .0.code, .0.message)]
    Refused(Status),
    #[error(transparent)]
    Foreign(Foreign),
    #[error("the apiserver could not be reached: {0}")]
    Call(#[from] CallError),
}

impl KubeError {
    /// Whether the apiserver itself answered with this code.
    pub fn is(&self, code: u16) -> bool {
        matches!(self, Self::Refused(status) if status.code == code)
    }
}

#[derive(Clone)]
pub struct KubeClient {
    pub outbound: Outbound,
    base_url: String,
    binding: Option<String>,
    secrets: Secrets,
}

impl KubeClient {
    pub fn new(outbound: Outbound, cluster: &ClusterConfig, secrets: Secrets) -> Self {
        Self { outbound, base_url: cluster.api_server_url.clone(), binding: cluster.binding.clone(), secrets }
    }

    /// Any answer, unjudged: for the pod proxy, where the answer may be the pod's.
    pub async fn send(&self, call: ApiCall, budget: Budget) -> Result<Answer, KubeError> {
        Ok(self.outbound.call(self.request(call)?, budget).await?)
    }

    /// The JSON of a 2xx answer.
    pub async fn json<T: DeserializeOwned>(&self, call: ApiCall, budget: Budget) -> Result<T, KubeError> {
        let answer = self.send(call, budget).await?;
        let parsed = answer.is_success().then(|| serde_json::from_slice(&answer.body).ok());
        parsed.flatten().ok_or_else(|| self.error_of(&answer))
    }

    /// The status and open body of a 2xx answer. The caller bounds the reading.
    pub async fn stream(&self, call: ApiCall, budget: Budget) -> Result<(u16, ByteStream), KubeError> {
        let response = self.outbound.open(self.request(call)?, budget).await?;
        if (200..300).contains(&response.status) {
            return Ok((response.status, response.body));
        }
        let answer = self.outbound.host.within(budget.time, read_answer(response, budget.max_bytes)).await;
        Err(self.error_of(&answer.ok_or(CallError::Hung(budget.time))??))
    }

    /// Says who refused, and why.
    pub fn error_of(&self, answer: &Answer) -> KubeError {
        let Some(mut status) = Status::parse(&answer.body) else { return KubeError::Foreign(Foreign::explain(answer)) };
        status.code = answer.status;
        status.message = self.redact(&status.message);
        status.retry_after = retry_after(answer, self.outbound.host.now());
        KubeError::Refused(status)
    }

    pub fn redact(&self, text: &str) -> String {
        redact(text, self.secrets.exposed().map(|(_, value)| value))
    }

    fn request(&self, call: ApiCall) -> Result<FetchRequest, KubeError> {
        let token = self.secrets.get("apiToken").map(str::trim).filter(|token| !token.is_empty());
        let token = token.ok_or_else(|| KubeError::Credentials("the secret apiToken is empty".to_owned()))?;
        let mut call = call.header("authorization", &format!("Bearer {token}"));
        if crate::host::header(&call.headers, "accept").is_none() {
            call = call.header("accept", "application/json, */*");
        }
        let ApiCall { method, path, headers, body, chunked } = call;
        let url = format!("{}{path}", self.base_url);
        Ok(FetchRequest { method, url, headers, body, chunked, binding: self.binding.clone() })
    }
}
