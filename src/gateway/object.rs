//! The gateway's calls to the workspace's Durable Object, on behalf of one caller.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use host::outbound::{Answer, read_capped};
use host::{FetchRequest, NetworkError};
use http::Method;
use serde::Serialize;
use serde_json::json;

use super::runtime::{Content, Reply, Runtime};
use super::transfer::Transfer;
use crate::api::data::loggable;
use crate::api::data::messages::{Decision, GRANT_PATH, GrantRequest, Lease, RENEWAL_PATH};
use crate::api::{ApiError, Body};

/// Most exchanges are over sooner, and so cost no renewal.
const FIRST_RENEWAL: Duration = Duration::from_secs(1);
/// The object restarts at each deploy. An exchange goes on for a minute without it.
const RENEWAL_TRIES: u32 = 12;
const RENEWAL_PAUSE: Duration = Duration::from_secs(5);
/// The largest is a job's view, which must fit into a frame.
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// Every error is the answer that the caller should get.
impl<R: Runtime> Transfer<R> {
    pub(super) async fn ask(&self, request: &GrantRequest) -> Result<Decision, Answer> {
        let answer = self.post(GRANT_PATH, request).await?;
        // The parser's message could quote the grant.
        serde_json::from_slice(&answer.body).map_err(|_| self.unavailable("its decision could not be read"))
    }

    /// Runs `work`, and drops it if the lease ends first.
    pub(super) async fn while_leased<T>(&self, lease: &Lease, work: impl Future<Output = T>) -> Result<T, Answer> {
        match select(pin!(work), pin!(self.until_lease_ends(lease))).await {
            Either::Left((value, _)) => Ok(value),
            Either::Right((refusal, _)) => Err(refusal),
        }
    }

    pub(super) async fn until_lease_ends(&self, lease: &Lease) -> Answer {
        self.runtime.sleep(FIRST_RENEWAL).await;
        let mut failures = 0;
        loop {
            // The object holds each renewal until the next is due.
            let Err(refusal) = self.post(RENEWAL_PATH, lease).await else {
                failures = 0;
                continue;
            };
            failures += 1;
            if refusal.status < 500 || failures > RENEWAL_TRIES {
                return refusal;
            }
            self.runtime.sleep(RENEWAL_PAUSE).await;
        }
    }

    /// Calls one of the object's ordinary routes. A success is left unread.
    pub(super) async fn forward(&self, request: FetchRequest, body: Option<R::Body>) -> Result<Reply<R>, Answer> {
        let mut headers = vec![("x-request-id".to_owned(), self.request_id.clone())];
        headers.extend(self.authorization.clone().map(|token| ("authorization".to_owned(), token)));
        let reply = self.runtime.call_object(FetchRequest { headers, ..request }, body).await;
        let reply = reply.map_err(|NetworkError(cause)| self.unavailable(&cause))?;
        if reply.status < 300 { Ok(reply) } else { Err(self.read_whole(reply).await?) }
    }

    pub(super) async fn read_whole(&self, Reply { status, headers, content }: Reply<R>) -> Result<Answer, Answer> {
        let Content::Body(body) = content else { return Ok(Answer { status, headers, body: Vec::new() }) };
        let body = read_capped(R::read(body), MAX_ANSWER_BYTES).await;
        Ok(Answer { status, headers, body: body.map_err(|fault| self.unavailable(&format!("{fault:?}")))? })
    }

    async fn post(&self, path: &str, message: &impl Serialize) -> Result<Answer, Answer> {
        let request =
            FetchRequest { body: serde_json::to_vec(message).ok(), ..FetchRequest::new(Method::POST, path.to_owned()) };
        self.read_whole(self.forward(request, None).await?).await
    }

    pub(super) fn unavailable(&self, cause: &str) -> Answer {
        self.log("object_unavailable", cause);
        self.refusal(ApiError::ObjectUnavailable)
    }

    pub(super) fn refusal(&self, error: ApiError) -> Answer {
        let response = error.into_response(&self.request_id);
        let headers = response.headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let body = if let Body::Text(text) = response.body { text.into_bytes() } else { Vec::new() };
        Answer { status: response.status, headers, body }
    }

    pub(super) fn log(&self, event: &str, error: &str) {
        let path = loggable(&self.head.path);
        self.runtime.log(&json!({"event": event, "requestId": self.request_id, "path": path, "error": error}));
    }
}
