//! The connection test of a manifest pool. It starts no job.

use std::time::Duration;

use host::FetchRequest;
use host::outbound::{Budget, CallError, FailureCause, Lane, SUBREQUEST_REMEDY};
use http::Method;

use super::{PoolClient, PoolError};
use crate::backend::{Check, NotTried, TestResult, TestWarning};

const BUDGET: Budget = Budget::new(Lane::Work, Duration::from_secs(10));
const REACH: &str = "reach";
const IDENTITY: &str = "identity";

impl PoolClient {
    pub async fn test(&self) -> TestResult {
        let checks = self.checks().await;
        let reached = checks.first().map(|reach| format!("{}.", reach.message)).unwrap_or_default();
        let warnings = self.manifest.warnings().into_iter();
        let warnings = warnings.map(|warning| TestWarning { code: warning.code, message: warning.message }).collect();
        let message = "No job was sent, so the manifest's templates and paths were not tried.".to_owned();
        TestResult {
            warnings,
            not_tried: vec![NotTried { name: "dispatch", message }],
            ..TestResult::of(checks, reached)
        }
    }

    async fn checks(&self) -> Vec<Check> {
        let signature = match self.credentials.sign(&self.http, BUDGET).await {
            Ok(signature) => signature,
            Err(error) => {
                let message = format!("No credentials could be made: {error}");
                return vec![Check::failed(
                    IDENTITY,
                    message,
                    remedy(&error, "Check the secrets and the manifest's auth."),
                )];
            }
        };
        let base_url = &self.manifest.base_url;
        let request = FetchRequest { headers: signature.headers, ..FetchRequest::new(Method::GET, base_url.clone()) };
        let outcome = self.http.exchange(request, BUDGET).await.outcome;
        // Many pools have no route at their base URL, so even a 404 shows that the pool is up.
        let reached = |status: u16| {
            let message = format!("{base_url} answered with HTTP {status}");
            match status {
                ..500 => Check::passed(REACH, message),
                _ => Check::failed(REACH, message, "The pool, or a proxy in front of it, is failing. Check its logs."),
            }
        };
        match outcome {
            Ok(answer) if matches!(answer.status, 401 | 403) => {
                let message =
                    format!("The pool refused the credentials: {}", self.refusal(&answer, &signature.secrets));
                let advice = "Check the secrets, and that the manifest's auth is the scheme that the pool expects.";
                vec![reached(answer.status), Check::failed(IDENTITY, message, advice)]
            }
            // Cloudflare itself returns these when it cannot reach a host or verify its certificate.
            Ok(answer) if matches!(answer.status, 520..=527 | 530) => {
                let message = format!("Cloudflare could not reach {base_url}, and answered HTTP {}", answer.status);
                vec![Check::failed(REACH, message, "Give the pool a public name and a publicly trusted certificate.")]
            }
            Ok(answer) => vec![reached(answer.status)],
            Err(PoolError::Call(error)) if error.status().is_some() => {
                error.status().map(reached).into_iter().collect()
            }
            Err(error) => {
                let cause = if let PoolError::Call(error) = &error { FailureCause::of(error) } else { None };
                let advice = remedy(&error, "Check baseUrl, and that the pool can be reached from the internet.");
                vec![Check {
                    cause,
                    ..Check::failed(REACH, format!("{base_url} could not be reached: {error}"), advice)
                }]
            }
        }
    }
}

fn remedy(error: &PoolError, otherwise: &'static str) -> &'static str {
    match error.root() {
        PoolError::UnsafeUrl(fault) | PoolError::UnsafeRedirect(fault) => fault.remedy(),
        PoolError::Call(CallError::SubrequestLimit) => SUBREQUEST_REMEDY,
        _ => otherwise,
    }
}
