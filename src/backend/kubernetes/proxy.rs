//! One call to a harness through the apiserver's pod proxy, and telling who answered it.

use std::time::Duration;

use domain::job_spec::JobSpec;
use domain::lifecycle::{CallFailure, WaitOn};
use domain::text::excerpt;
use host::outbound::{Answer, Budget, CallError, CloudflareError, redact, redact_start, retry_after};
use host::{FetchRequest, NetworkError};
use http::Method;
use kube::fields::Fields;
use kube::names::HARNESS_CONTAINER;
use kube::{ApiCall, Foreign, KubeError, Status};
use protocol::data::PROTOCOL_HEADER;
use protocol::{ErrorBody, SECRET_HEADER, SECRET_VARIABLE};
use serde_json::Value;

use super::{CONTROL, Cluster, overlay};

/// With a `Content-Length`, the proxy cuts some exchanges of 16 KiB or more short, and none of 3 KB or less. A chunked
/// body avoids that, but is slower.
const LARGEST_UNCHUNKED_BYTES: usize = 2048;
const MAX_QUOTED_CHARS: usize = 300;
/// The pod is untrusted, so it cannot put off its own jobs for longer than our usual backoff does.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(20);

pub(super) type Exchange = Result<Answer, KubeError>;

pub(super) struct HarnessCall<'a> {
    pub pod_name: &'a str,
    pub method: Method,
    pub path: &'a str,
    pub job: Option<&'a JobSpec>,
    /// The body of a post that is not a job's. The channel carries none.
    pub json: Option<&'a Value>,
    pub budget: Budget,
}

impl Cluster {
    pub(super) async fn call_harness(&self, call: &HarnessCall<'_>) -> Exchange {
        if let Some(channel) = self.channels.get(call.pod_name) {
            return Ok(channel.call(&self.client.outbound.host, call).await?);
        }
        self.call_over_http(call).await
    }

    pub(super) async fn call_over_http(&self, call: &HarnessCall<'_>) -> Exchange {
        let secret = self.harness_secret(call.pod_name);
        let exchange = self.call_with_secret(call, &secret).await;
        // If SECRETS_KEY was lost, so was the key that this pod's secret came from. The pod's spec still has the secret.
        // A harness checks the secret first, so the call is safe to repeat.
        if exchange.as_ref().is_ok_and(|answer| answer.status == 401 && is_harness_refusal(answer))
            && let Some(actual) = self.secret_in_spec(call.pod_name).await?.filter(|actual| *actual != secret)
        {
            let mut answer = self.call_with_secret(call, &actual).await?;
            if !answer.is_success() {
                // `quote` masks only the secret that it can derive.
                answer.body = redact(&answer.text(), [actual.as_str()]).into_bytes();
            }
            return Ok(answer);
        }
        exchange
    }

    async fn call_with_secret(&self, call: &HarnessCall<'_>, secret: &str) -> Exchange {
        let mut request = self.proxy_call(call.pod_name, call.method.clone(), call.path, secret);
        if let Some(body) = call.job.map(JobSpec::for_harness) {
            let chunked = body.len() > LARGEST_UNCHUNKED_BYTES;
            request = ApiCall { body: Some(body), chunked, ..request.header("content-type", "application/json") };
        }
        if let Some(body) = call.json {
            request = request.json(body);
        }
        self.client.send(request, call.budget).await
    }

    pub(in crate::backend) async fn harness_request(
        &self,
        pod_name: &str,
        method: Method,
        path: &str,
    ) -> Result<FetchRequest, KubeError> {
        self.client.request(self.proxy_call(pod_name, method, path, &self.harness_secret(pod_name))).await
    }

    fn proxy_call(&self, pod_name: &str, method: Method, path: &str, secret: &str) -> ApiCall {
        let path = format!("{}:{}/proxy{path}", self.pod_path(pod_name), self.config.harness_port);
        ApiCall::new(method, path).header(SECRET_HEADER, secret)
    }

    async fn secret_in_spec(&self, pod_name: &str) -> Result<Option<String>, KubeError> {
        let read = self.client.json::<Value>(ApiCall::get(self.pod_path(pod_name)), CONTROL).await;
        // Its status must not pass for the harness's, so any failure is reported as a lost connection.
        let pod = read.map_err(|error| CallError::Network(NetworkError(error.to_string())))?;
        let harness =
            pod.items("/spec/containers").iter().find(|container| container.text("/name") == HARNESS_CONTAINER);
        let variable =
            harness.and_then(|it| it.items("/env").iter().rfind(|entry| entry.text("/name") == SECRET_VARIABLE));
        Ok(variable.map(|variable| variable.text("/value").to_owned()))
    }

    pub(super) fn harness_failure(&self, call: &HarnessCall<'_>, exchange: &Exchange) -> CallFailure {
        let cause = match exchange {
            Ok(answer) if is_from_cloudflare(answer) => {
                let Foreign { message, remedy, .. } = Foreign::explain(answer);
                format!("{message}. {remedy}")
            }
            Ok(answer) if overlay::is_refusal(answer) => format!("{}. {}", self.quote(call, answer), overlay::REMEDY),
            Ok(answer) => self.quote(call, answer),
            Err(KubeError::Call(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        let (answer, now) = (exchange.as_ref().ok(), self.client.outbound.host.now());
        CallFailure {
            retry_after: answer.and_then(|answer| retry_after(answer, now)).map(|delay| delay.min(MAX_RETRY_AFTER)),
            is_throttled: answer.is_some_and(|answer| answer.status == 429),
            ..CallFailure::new(WaitOn::Harness, format!("the call to the harness failed: {cause}"))
        }
    }

    /// The answer in one line. A harness may echo what it was sent, so secrets and the spec's strings are masked.
    pub(super) fn quote(&self, call: &HarnessCall<'_>, answer: &Answer) -> String {
        let text = serde_json::from_slice(&answer.body)
            .map_or_else(|_| answer.text().into_owned(), |body: ErrorBody| body.error);
        let text = redact(&self.client.redact(&text), [self.harness_secret(call.pod_name).as_str()]);
        let text = redact_start(&text, &call.job.map(JobSpec::strings).unwrap_or_default());
        format!("HTTP {}: {}", answer.status, excerpt(&text, MAX_QUOTED_CHARS))
    }
}

/// A 2xx from the harness. A gateway's login page has status 200 too.
pub(super) fn is_harness_success(answer: &Answer) -> bool {
    answer.is_success() && !is_html(answer)
}

/// A final 4xx that comes neither from the apiserver nor, as far as can be told, from a gateway before it.
pub(super) fn is_harness_refusal(answer: &Answer) -> bool {
    let is_from_gateway = matches!(answer.status, 408 | 429) || (is_html(answer) && matches!(answer.status, 401 | 403));
    (400..500).contains(&answer.status)
        && !is_from_gateway
        && !is_from_cloudflare(answer)
        && Status::parse(&answer.body).is_none()
}

/// Cloudflare turned the request away, as a firewall rule or Access does, so it never reached the pod.
pub(super) fn is_blocked(answer: &Answer) -> bool {
    answer.status < 500 && is_from_cloudflare(answer)
}

/// A harness's error may quote a spec that mentions Cloudflare. The reference harness's header rules that out.
fn is_from_cloudflare(answer: &Answer) -> bool {
    answer.header(PROTOCOL_HEADER).is_none() && CloudflareError::of(answer).is_some()
}

fn is_html(answer: &Answer) -> bool {
    answer.header("content-type").is_some_and(|kind| kind.starts_with("text/html"))
}
