//! The gateway's side of E2B's API: the control plane goes to the object, and calls into a sandbox to its harness.

use std::rc::Rc;

use domain::text::encode_component;
use futures_channel::oneshot;
use host::outbound::Answer;
use host::{FetchRequest, Headers, header};
use http::Method;
use protocol::data::{FILE_SIZE_HEADER, PROTOCOL_HEADER};
use protocol::e2b::{ANSWER_HEADER, ENCODING_HEADER, USER_HEADER};
use sha2::{Digest, Sha256};

use super::harness::{self, BYTES};
use super::runtime::{Content, Reply, Runtime};
use super::transfer::Transfer;
use crate::api::data::messages::{Decision, GrantRequest};
use crate::api::e2b::error::{Form, STREAM_TYPE, translate};
use crate::api::e2b::{CALLS, METRICS, PREFIX};
use crate::api::{ApiError, HarnessError};

const JSON: &str = "application/json";
const SANDBOX_ID_BYTES: usize = 10;

/// The header in which an SDK sends its credential for this path.
pub fn credential_header(path: &str) -> &'static str {
    if CALLS.contains(&path) { "x-access-token" } else { "x-api-key" }
}

impl<R: Runtime> Transfer<R> {
    /// `path` is what [`crate::api::e2b::path_of`] gives. `None` if the caller has left.
    pub(super) async fn serve_e2b(
        self: &Rc<Self>,
        path: &str,
        body: Option<R::Body>,
        random: [u8; 16],
    ) -> Option<Reply<R>> {
        let form = match self.header("content-type") {
            _ if !CALLS.contains(&path) => Form::ControlPlane,
            Some(STREAM_TYPE) => Form::Stream,
            _ if path.contains('.') => Form::Unary,
            _ => Form::Plain,
        };
        let served = match form {
            Form::ControlPlane if (&self.head.method, path) == (&Method::POST, "/sandboxes") => {
                // When its caller leaves, the runtime cancels all of a request but its tasks.
                let (this, (task, created)) = (self.clone(), oneshot::channel());
                self.runtime.spawn(Box::pin(async move { drop(task.send(this.create_sandbox(body, random).await)) }));
                created.await.ok()?
            }
            Form::ControlPlane if path.ends_with(METRICS) => self.while_connected(self.call_sandbox(path, None)).await,
            Form::ControlPlane => {
                let query = format!("{}&{}", self.head.query, self.parameters());
                self.while_connected(self.control(self.head.method.clone(), path, &query, body)).await
            }
            _ => {
                let id = encode_component(self.header("e2b-sandbox-id").unwrap_or_default());
                self.while_connected(self.call_sandbox(&format!("/sandboxes/{id}{path}"), body)).await
            }
        };
        Some(served?.unwrap_or_else(|refusal| translate(&refusal, form, path).into()))
    }

    /// Nobody would know the id of a sandbox whose caller has left, so that one is killed.
    async fn create_sandbox(&self, body: Option<R::Body>, random: [u8; 16]) -> Option<Result<Reply<R>, Answer>> {
        let key = self
            .header("idempotency-key")
            .map(|key| format!("{key} {}", self.authorization.as_deref().unwrap_or_default()));
        let digest = Sha256::digest(key.as_ref().map_or(&random[..], String::as_bytes));
        let id = format!("s{}", hex::encode(digest.get(..SANDBOX_ID_BYTES)?));
        let query = format!("sandboxId={id}&{}", self.parameters());
        let created = self.while_connected(self.control(Method::POST, "/sandboxes", &query, body)).await;
        let may_be_orphaned = created.as_ref().is_none_or(|it| it.as_ref().is_err_and(|it| it.status == 503));
        // With a key, the caller's next try finds the same sandbox.
        if may_be_orphaned && key.is_none() {
            self.control(Method::DELETE, &format!("/sandboxes/{id}"), "", None).await.ok();
        }
        created
    }

    async fn control(
        &self,
        method: Method,
        path: &str,
        query: &str,
        body: Option<R::Body>,
    ) -> Result<Reply<R>, Answer> {
        let request = FetchRequest::new(method, format!("{}?{query}", self.own_path(path)));
        let answer = self.read_whole(self.forward(request, body).await?).await?;
        Ok(if answer.status == 204 { Reply { content: Content::Empty, ..answer.into() } } else { answer.into() })
    }

    async fn call_sandbox(self: &Rc<Self>, path: &str, body: Option<R::Body>) -> Result<Reply<R>, Answer> {
        // The body goes on chunked, and a proxy may end a cut one as if it were whole.
        let size = self.header("content-length").filter(|_| path.ends_with("/files")).unwrap_or_default();
        let asked = GrantRequest {
            method: self.head.method.to_string(),
            path: self.own_path(path),
            query: format!("size={}&{}", encode_component(size), self.head.query),
            is_websocket: false,
            seen_version: None,
        };
        let Decision::Granted(mut grant) = self.ask(&asked).await? else {
            return Err(self.refusal(ApiError::UnknownRoute));
        };
        let credentials = grant.headers.clone();
        grant.headers.extend(passed_on(&self.headers));
        let call = async {
            match self.runtime.fetch(grant.request(), body.filter(|_| grant.method == "POST")).await {
                Ok(reply) if is_e2b_answer(&reply) => Ok(reply),
                Ok(reply) if reply.status == 404 && header(&reply.headers, PROTOCOL_HEADER).is_some() => {
                    Err(HarnessError::NotSupported("the sandbox's harness does not have E2B's routes".to_owned()))
                }
                other => harness::check(other, &credentials).await.and(Err(HarnessError::BadAnswer("is not E2B's"))),
            }
        };
        let reply = self.while_leased(&grant.lease, call).await?.map_err(|error| self.harness_failed(error))?;
        if reply.status == 204 {
            return Ok(Reply { status: 204, headers: Vec::new(), content: Content::Empty });
        }
        let claimed = header(&reply.headers, "content-type");
        let media_type = [JSON, STREAM_TYPE].into_iter().find(|known| claimed == Some(known)).unwrap_or(BYTES);
        let (status, length) = (reply.status, header(&reply.headers, FILE_SIZE_HEADER).and_then(|it| it.parse().ok()));
        Ok(Reply { status, ..self.attachment(grant.lease, reply, media_type, length)? })
    }

    fn own_path(&self, path: &str) -> String {
        let workspace = self.head.path.split('/').nth(2).unwrap_or_default();
        format!("/workspaces/{workspace}{PREFIX}{path}")
    }

    /// What the control plane needs of the headers. `wait` is from RFC 7240's `Prefer`, which a program can add.
    fn parameters(&self) -> String {
        let mut preferences = self.header("prefer").into_iter().flat_map(|all| all.split(','));
        let seconds = preferences.find_map(|preference| preference.trim().strip_prefix("wait="));
        let [wait, version] =
            [seconds, self.header("package_version")].map(|it| encode_component(it.unwrap_or_default()));
        format!("wait={wait}&sdkVersion={version}")
    }
}

/// The pod is untrusted, so a redirect is never passed on.
fn is_e2b_answer<R: Runtime>(reply: &Reply<R>) -> bool {
    header(&reply.headers, ANSWER_HEADER).is_some() && matches!(reply.status, 200 | 204 | 400..600)
}

/// Nothing else of the caller's headers reaches a harness. The pod proxy would drop `Authorization`, which names a user.
fn passed_on(headers: &Headers) -> impl Iterator<Item = (String, String)> {
    headers.iter().filter_map(|(name, value)| {
        let name = match name.as_str() {
            "authorization" if value.starts_with("Basic ") => USER_HEADER,
            "content-encoding" => ENCODING_HEADER,
            "content-type" | "connect-timeout-ms" | "keepalive-ping-interval" => name,
            _ if name.starts_with("x-metadata-") => name,
            _ => return None,
        };
        Some((name.to_owned(), value.clone()))
    })
}
