//! One exchange between a caller and a harness: ask the object for a grant, call the harness, and pipe its answer.

use std::pin::pin;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use host::outbound::Answer;
use host::{FetchRequest, Headers, header};
use http::Method;
use protocol::data::{FILE_SIZE_HEADER, PORT_REQUEST_HEADER, QUERY_HEADER};
use serde_json::Value;

use super::e2b::credential_header;
use super::runtime::{Close, Content, Reply, Runtime};
use super::{harness, port};
use crate::api::data::DataPath;
use crate::api::data::messages::{Decision, Exchange, Grant, GrantRequest, Lease, OutputOptions};
use crate::api::e2b::path_of;
use crate::api::{ApiError, Envelope, HarnessError, Request, Response};
use crate::config::Settings;

/// The code with which a WebSocket is closed when its lease ends.
const POLICY_VIOLATION: u16 = 1008;
/// The status that logs show for a request whose caller left before the answer.
const CALLER_LEFT: u16 = 499;

/// A caller's request, with its body unread.
pub struct Incoming<R: Runtime> {
    pub head: Request,
    pub headers: Headers,
    pub body: Option<R::Body>,
}

pub(super) struct Transfer<R> {
    pub runtime: R,
    pub head: Request,
    pub request_id: String,
    pub headers: Headers,
    /// What the object gets as the caller's `Authorization`.
    pub authorization: Option<String>,
}

/// Who answered a request that the object allowed.
pub(super) enum Opened<R: Runtime> {
    Harness(Box<Grant>, Reply<R>),
    /// The output of a job that has not started. `job` is its view.
    NotStarted {
        job: String,
        options: OutputOptions,
    },
    /// Output that the workspace has saved.
    Saved(Reply<R>),
}

/// Answers a request whose destination is [`super::Destination::Harness`].
pub async fn transfer<R: Runtime>(runtime: R, request: Incoming<R>, settings: &Settings, random: [u8; 16]) -> Reply<R> {
    let Incoming { head, headers, body } = request;
    let envelope = Envelope::new(&head, settings, || random);
    let authorization = match path_of(&head.path) {
        Some(path) => header(&headers, credential_header(path)).map(|token| format!("Bearer {token}")),
        None => header(&headers, "authorization").map(str::to_owned),
    };
    let transfer = Rc::new(Transfer { runtime, head, request_id: envelope.request_id.clone(), headers, authorization });
    // If the caller left and no task were running, the runtime would abandon this future with its memory.
    let (_serving, served) = oneshot::channel::<()>();
    transfer.runtime.spawn(Box::pin(served.map(drop)));
    let reply = if let Some(path) = path_of(&transfer.head.path) {
        Box::pin(transfer.serve_e2b(path, body, random)).await
    } else {
        let serve = async {
            match DataPath::parse(&transfer.head.path) {
                Some(_) => transfer.serve(body).await,
                None => transfer.dispatch_and_follow(body).await,
            }
        };
        transfer.while_connected(serve).await.map(|served| served.unwrap_or_else(Reply::from))
    };
    let mut reply = reply.unwrap_or(Reply { status: CALLER_LEFT, headers: Vec::new(), content: Content::Empty });
    let own = envelope.wrap(Response::empty(reply.status)).headers;
    reply.headers.retain(|(name, _)| own.iter().all(|(own_name, _)| own_name != name));
    reply.headers.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value)));
    // Cloudflare would otherwise compress a stream, which holds bytes back, and may add scripts to a page.
    reply.headers.push(("cache-control".to_owned(), "no-transform".to_owned()));
    reply
}

impl<R: Runtime> Transfer<R> {
    async fn serve(self: &Rc<Self>, body: Option<R::Body>) -> Result<Reply<R>, Answer> {
        let Request { method, path, query, .. } = &self.head;
        let asked = GrantRequest {
            method: method.to_string(),
            path: path.clone(),
            query: query.clone(),
            is_websocket: self.is_websocket(),
            seen_version: None,
        };
        let (Grant { lease, exchange, .. }, reply) = match self.open(&asked, body).await? {
            Opened::Harness(grant, reply) => (*grant, reply),
            Opened::NotStarted { job, options } => return Ok(self.before_start(asked, job, options)),
            Opened::Saved(reply) => return Ok(reply),
        };
        match exchange {
            Exchange::Output { job, options } => self.started_output(asked, job, options, lease, reply),
            Exchange::Port { .. } if !self.is_websocket() => self.port_answer(lease, reply),
            Exchange::Port { .. } | Exchange::Socket => self.relay(lease, reply),
            Exchange::Json | Exchange::FileUpload => self.attachment(lease, reply, "application/json", None),
            Exchange::Download => {
                let length = header(&reply.headers, FILE_SIZE_HEADER).and_then(|size| size.parse().ok());
                self.attachment(lease, reply, harness::BYTES, length)
            }
        }
    }

    /// Asks the object for a grant, and calls whoever has the answer.
    pub(super) async fn open(&self, asked: &GrantRequest, body: Option<R::Body>) -> Result<Opened<R>, Answer> {
        match self.ask(asked).await? {
            Decision::NotStarted { job, options } => return Ok(Opened::NotStarted { job, options }),
            Decision::Granted(mut grant) => {
                self.add_callers_part(&mut grant);
                match self.call_harness(&grant, body.filter(|_| grant.method == "POST")).await {
                    Err(refusal) if matches!(grant.exchange, Exchange::Output { .. }) && has_pod_ended(&refusal) => {}
                    answered => return Ok(Opened::Harness(Box::new(grant), answered?)),
                }
            }
            Decision::Saved => {}
        }
        let saved = FetchRequest::new(Method::GET, format!("{}?{}", asked.path, asked.query));
        self.forward(saved, None).await.map(Opened::Saved)
    }

    /// Nothing else of the caller's headers reaches a harness.
    fn add_callers_part(&self, grant: &mut Grant) {
        let copy = |name: &str| self.header(name).map(|value| (name.to_owned(), value.to_owned()));
        let upgrade = ("upgrade".to_owned(), "websocket".to_owned());
        match &grant.exchange {
            Exchange::Json | Exchange::Output { .. } => {}
            Exchange::Download => grant.headers.extend(copy("range")),
            Exchange::Socket => {
                let query = grant.url.split_once('?').map_or("", |(_, query)| query);
                grant.headers.extend([upgrade, (QUERY_HEADER.to_owned(), query.to_owned())]);
            }
            // The body goes on chunked, and a proxy may end a cut one as if it were whole.
            Exchange::FileUpload => {
                let length = self.header("content-length").and_then(|length| length.parse::<u64>().ok());
                if let Some(length) = length.filter(|_| !grant.url.contains("&size=")) {
                    grant.url = format!("{}&size={length}", grant.url);
                }
            }
            Exchange::Port { port, target } => {
                let request = port::request(*port, &self.head.method, target, &self.headers);
                grant.headers.push((PORT_REQUEST_HEADER.to_owned(), request));
                if self.is_websocket() {
                    grant.headers.extend(copy("sec-websocket-protocol").into_iter().chain([upgrade]));
                }
            }
        }
    }

    /// Fails unless the harness itself answers with a success.
    pub(super) async fn call_harness(&self, grant: &Grant, body: Option<R::Body>) -> Result<Reply<R>, Answer> {
        let call = async { harness::check(self.runtime.fetch(grant.request(), body).await, &grant.headers).await };
        self.while_leased(&grant.lease, call).await?.map_err(|error| self.harness_failed(error))
    }

    pub(super) fn attachment(
        self: &Rc<Self>,
        lease: Lease,
        reply: Reply<R>,
        media_type: &str,
        length: Option<u64>,
    ) -> Result<Reply<R>, Answer> {
        let status = if reply.status == 206 { 206 } else { 200 };
        let headers = harness::attachment_headers(media_type, &reply.headers);
        Ok(Reply { status, headers, content: self.piped(lease, self.body_of(reply)?, length) })
    }

    fn port_answer(self: &Rc<Self>, lease: Lease, reply: Reply<R>) -> Result<Reply<R>, Answer> {
        let (status, headers) = port::answer(&self.head, &reply.headers).map_err(|it| self.harness_failed(it))?;
        if self.head.method == Method::HEAD || matches!(status, 204 | 205 | 304) {
            return Ok(Reply { status, headers, content: Content::Empty });
        }
        let length = header(&headers, "content-length").and_then(|length| length.parse().ok());
        Ok(Reply { status, headers, content: self.piped(lease, self.body_of(reply)?, length) })
    }

    /// Handing the harness's body straight on would end this request's context, and its renewals with it.
    fn piped(self: &Rc<Self>, lease: Lease, body: R::Body, length: Option<u64>) -> Content<R> {
        let (this, (writer, piped)) = (self.clone(), R::channel(length));
        self.runtime.spawn(Box::pin(async move {
            if this.pipe(&lease, body, &writer).await {
                R::close(writer).await;
            }
        }));
        Content::Body(piped)
    }

    /// Returns whether all of the body was written.
    pub(super) async fn pipe(&self, lease: &Lease, body: R::Body, writer: &R::Writer) -> bool {
        matches!(self.while_connected(self.while_leased(lease, R::pipe(writer, body))).await, Some(Ok(Ok(()))))
    }

    pub(super) async fn while_connected<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.runtime.caller_left())).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    fn relay(self: &Rc<Self>, lease: Lease, reply: Reply<R>) -> Result<Reply<R>, Answer> {
        let Reply { mut headers, content: Content::Socket(pod), .. } = reply else {
            return Err(self.harness_failed(HarnessError::BadAnswer("opened no WebSocket")));
        };
        let this = self.clone();
        let stop =
            async move { Close { code: POLICY_VIOLATION, reason: reason_of(&this.until_lease_ends(&lease).await) } };
        let socket = self.runtime.relay(pod, Box::pin(stop));
        let socket = socket.map_err(|cause| self.harness_failed(HarnessError::Unreachable(cause.0)))?;
        headers.retain(|(name, _)| name == "sec-websocket-protocol");
        Ok(Reply { status: 101, headers, content: Content::Socket(socket) })
    }

    pub(super) fn body_of(&self, reply: Reply<R>) -> Result<R::Body, Answer> {
        let Content::Body(body) = reply.content else {
            return Err(self.harness_failed(HarnessError::BadAnswer("has no body")));
        };
        Ok(body)
    }

    pub(super) fn harness_failed(&self, error: HarnessError) -> Answer {
        // A refusal is about the caller's own request, and may name their files.
        if !matches!(error, HarnessError::Refused(_)) {
            self.log("transfer_failed", &error.to_string());
        }
        self.refusal(ApiError::Harness(error))
    }

    fn is_websocket(&self) -> bool {
        self.head.method == Method::GET && self.header("upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }
}

/// A pod may end between a grant and its harness's answer. A job's output is then the workspace's to serve.
fn has_pod_ended(refusal: &Answer) -> bool {
    matches!(reason_of(refusal).as_str(), "run_ended" | "run_lost" | "run_paused")
}

fn reason_of(refusal: &Answer) -> String {
    let body: Value = serde_json::from_slice(&refusal.body).unwrap_or_default();
    body.pointer("/error/details/reason").and_then(Value::as_str).unwrap_or_default().to_owned()
}
