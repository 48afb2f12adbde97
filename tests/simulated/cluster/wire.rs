//! The network between edgepool and the models. It records each call, and loses, delays or refuses the chosen ones.

use std::collections::BTreeMap;
use std::ops::Range;
use std::task::Poll;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::time::Timestamp;
use futures_channel::oneshot;
use futures_util::future::pending;
use futures_util::{StreamExt, stream};
use host::FetchRequest;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::apiserver::status;
use super::channel::CHANNEL_HEADER;
use super::{Cluster, Death, OTHER_URL, POOL_URL, PodId, URL};
use crate::machine::{RequestExt, Served, secs};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Create,
    Get,
    List,
    Watch,
    Delete,
    Log,
    Events,
    CreateClaim,
    GetClaim,
    ListClaims,
    DeleteClaim,
    Review,
    Health,
    Repos,
    /// The request that opens a channel.
    Channel,
    Send,
    Read,
    Output,
    /// On a manifest pool, also a release.
    Stop,
    RemoveFolder,
    /// A request for an OAuth token.
    SignIn,
    #[default]
    Other,
}

impl Verb {
    pub fn stays_open(self) -> bool {
        matches!(self, Self::Watch | Self::Channel)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request never arrives, and the fetch throws.
    Unreachable,
    /// The request never arrives, and the fetch hangs.
    Swallowed,
    /// The request arrives, and the fetch throws.
    ReplyLost,
    /// The request arrives, and the fetch hangs.
    ReplySwallowed,
    /// The fetch throws at once, and the request arrives this much later.
    LandsLate(Duration),
    SlowRequest(Duration),
    SlowReply(Duration),
    /// The status arrives, and only half of the body.
    BodyCut,
    /// The body arrives, and its end never does.
    BodyStalls,
    /// The pod takes the request, and dies before it answers.
    PodDies(Death),
    /// A 429, with so many seconds as its `Retry-After`.
    Throttled(u64),
    /// A 429 in plain text, as the apiserver's own throttling is.
    ThrottledInText(u64),
    /// Cloudflare's own error in JSON, with this status and this code. A 5xx asks for 120 s.
    Cloudflare(u16, u16),
    /// Cloudflare Access refuses the service token, in JSON.
    AccessRefuses,
    /// The fetch throws, because the object has made too many.
    TooManySubrequests,
    /// The harness's own 503, with so many seconds as its `Retry-After`.
    HarnessBusy(u64),
    /// The apiserver refuses with this code and message.
    Refused(u16, &'static str),
    /// A proxy in front of the apiserver answers with this page.
    Page(u16, &'static str),
}

/// One request, and its result.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub at: Timestamp,
    pub address: &'static str,
    pub verb: Verb,
    pub namespace: String,
    /// The pod's name and the job's id, where the request has them.
    pub pod: String,
    pub job: String,
    pub claim: String,
    pub query: BTreeMap<String, String>,
    pub token: String,
    pub is_on_channel: bool,
    /// The UID that a delete is conditional on.
    pub precondition: Option<String>,
    pub fault: Option<Fault>,
    /// When the model acted on it.
    pub arrived_at: Option<Timestamp>,
    pub reached_pod: Option<PodId>,
    pub status: Option<u16>,
    /// The job's state, and the numbers of the entries, that a read took from the harness.
    pub reported: Option<&'static str>,
    pub entries: Range<u64>,
    /// When the object stopped waiting for it, and whether it had the whole answer by then.
    pub closed_at: Option<Timestamp>,
    pub was_answered: bool,
}

impl Call {
    fn parse(request: &FetchRequest, at: Timestamp) -> Self {
        let split = |address| Some((address, request.url.strip_prefix(address)?));
        let (address, target) = [URL, OTHER_URL, POOL_URL].into_iter().find_map(split).expect("a model's address");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let segments: Vec<_> = path.split('/').skip(1).collect();
        let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let (namespace, below) = match segments.as_slice() {
            ["api", "v1", "namespaces", namespace, below @ ..] => (*namespace, below),
            other => ("", other),
        };
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let mut pod =
            below.get(1).filter(|_| address != POOL_URL).map_or("", |name| name.trim_end_matches(":8080")).to_owned();
        let mut claim =
            if let ["persistentvolumeclaims", _] = below { std::mem::take(&mut pod) } else { String::new() };
        let mut job = match below {
            [.., "proxy", "jobs", id] => cleaned(&percent_decode_str(id).decode_utf8_lossy()),
            [.., "jobs", id] => percent_decode_str(id).decode_utf8_lossy().into_owned(),
            _ => String::new(),
        };
        let verb = match (request.method.as_str(), below) {
            ("POST", ["pods"]) => {
                pod = text(&request.json()["metadata"]["name"]);
                Verb::Create
            }
            ("GET", ["pods"]) if query.contains_key("watch") => Verb::Watch,
            ("GET", ["pods"]) => Verb::List,
            ("GET", ["pods", _]) => Verb::Get,
            ("DELETE", ["pods", _]) => Verb::Delete,
            ("GET", ["pods", _, "log"]) => Verb::Log,
            ("POST", ["persistentvolumeclaims"]) => {
                claim = text(&request.json()["metadata"]["name"]);
                Verb::CreateClaim
            }
            ("GET", ["persistentvolumeclaims"]) => Verb::ListClaims,
            ("GET", ["persistentvolumeclaims", _]) => Verb::GetClaim,
            ("DELETE", ["persistentvolumeclaims", _]) => Verb::DeleteClaim,
            ("GET", ["events"]) => Verb::Events,
            ("GET", ["pods", _, "proxy", "health"]) => Verb::Health,
            ("POST", ["pods", _, "proxy", "edgepool", "repos"]) => Verb::Repos,
            ("POST", ["pods", _, "proxy", "jobs"] | ["jobs"]) => {
                job = text(&request.json()["jobId"]);
                Verb::Send
            }
            ("GET", ["pods", _, "proxy", "jobs", _] | ["jobs", _]) => Verb::Read,
            ("DELETE", ["pods", _, "proxy", "jobs", _] | ["jobs", _]) => Verb::Stop,
            ("GET", [.., "edgepool", "output"]) => {
                job.clone_from(&query["job"]);
                Verb::Output
            }
            ("GET", [.., "edgepool", "channel"]) => Verb::Channel,
            ("DELETE", ["edgepool", "run"]) => Verb::RemoveFolder,
            ("POST", [.., "selfsubjectaccessreviews"]) => Verb::Review,
            ("POST", ["token"]) => Verb::SignIn,
            _ => Verb::Other,
        };
        let token = identity(request.header("authorization").unwrap_or_default().trim_start_matches("Bearer "));
        let precondition =
            matches!(verb, Verb::Delete | Verb::DeleteClaim).then(|| text(&request.json()["preconditions"]["uid"]));
        Self {
            at,
            address,
            verb,
            precondition,
            namespace: namespace.to_owned(),
            pod,
            job,
            claim,
            query,
            token,
            ..Self::default()
        }
    }
}

/// What the pod proxy leaves of a decoded job id: it resolves `//`, `.` and `..`, and keeps a final slash.
fn cleaned(id: &str) -> String {
    let mut segments = Vec::new();
    for segment in id.split('/').filter(|segment| !matches!(*segment, "" | ".")) {
        if segment == ".." {
            segments.pop();
        } else {
            segments.push(segment);
        }
    }
    segments.join("/") + if id.ends_with('/') { "/" } else { "" }
}

/// The token itself, or for EKS the key id and the session token that it was signed with.
fn identity(token: &str) -> String {
    let Some(encoded) = token.strip_prefix("k8s-aws-v1.") else { return token.to_owned() };
    let url = BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap();
    let query: BTreeMap<_, _> = url::form_urlencoded::parse(&url).collect();
    let (key_id, _) = query["X-Amz-Credential"].split_once('/').unwrap();
    query.get("X-Amz-Security-Token").map_or(key_id.to_owned(), |session| format!("{key_id}+{session}"))
}

/// Lives as long as the object holds the fetch or its body.
struct Open(Cluster, usize);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.state().calls[self.1].closed_at = Some(self.0.clock.now());
    }
}

impl Cluster {
    /// A request that has left goes on, whether or not the object still waits for it.
    pub fn serve(&self, request: &FetchRequest) -> Served {
        let mut call = Call::parse(request, self.clock.now());
        let is_dead = self.state().dead_addresses.contains(call.address);
        call.fault = match request.header(CHANNEL_HEADER) {
            Some("stalled") => Some(Fault::Swallowed),
            _ if is_dead => Some(Fault::Unreachable),
            _ => self.faults.borrow_mut()(&call),
        };
        call.is_on_channel = request.header(CHANNEL_HEADER).is_some();
        if call.verb == Verb::Channel && matches!(call.fault, Some(Fault::BodyCut)) {
            // A WebSocket delivers a message whole or not at all.
            call.fault = Some(Fault::ReplyLost);
        }
        let latency = self.state().latency;
        let (number, fault) = (self.state().calls.len(), call.fault);
        self.state().calls.push(call);

        let (sender, receiver) = oneshot::channel();
        let (cluster, request) = (self.clone(), request.clone());
        self.clock.spawn(async move {
            let delay =
                if let Some(Fault::SlowRequest(delay) | Fault::LandsLate(delay)) = fault { delay } else { latency };
            cluster.clock.sleep(delay).await;
            drop(sender.send(cluster.deliver(number, &request)));
        });

        let (open, clock) = (Open(self.clone(), number), self.clock.clone());
        Served::later(async move {
            let lost = || Served::fail("Network connection lost.");
            let served = match fault {
                Some(Fault::Unreachable | Fault::LandsLate(_)) => lost(),
                Some(Fault::TooManySubrequests) => Served::fail("Too many subrequests by single Worker invocation."),
                Some(Fault::ReplyLost) => lost().after(latency),
                Some(Fault::Swallowed | Fault::ReplySwallowed) => Served::hang(),
                _ => match (receiver.await, fault) {
                    (Ok(served), Some(Fault::BodyCut)) => cut(served),
                    (Ok(served), Some(Fault::BodyStalls)) => served.then_hang(),
                    (Ok(served), Some(Fault::SlowReply(delay))) => served.after(delay),
                    (Ok(served), _) => served,
                    (Err(_), _) => pending().await,
                },
            };
            let mut response = served.after(latency).arrival(&clock).await?;
            open.0.state().calls[number].status = Some(response.status);
            let end = stream::poll_fn(move |_| {
                let Open(cluster, _) = &open;
                cluster.state().calls[number].was_answered = true;
                Poll::Ready(None)
            });
            response.body = response.body.chain(end).boxed_local();
            Ok(response)
        })
    }

    fn deliver(&self, number: usize, request: &FetchRequest) -> Served {
        let mut call = self.state().calls[number].clone();
        let served = match call.fault {
            Some(Fault::Unreachable | Fault::Swallowed | Fault::TooManySubrequests) => Served::hang(),
            Some(Fault::ThrottledInText(seconds)) => Served::text(429, "Too many requests, please try again later.\n")
                .header("retry-after", &seconds.to_string()),
            Some(Fault::Cloudflare(status, code)) => {
                let error =
                    Served::json(status, &json!({"status": status, "error_code": code, "cloudflare_error": true}));
                if status >= 500 { error.header("retry-after", "120") } else { error }
            }
            Some(Fault::AccessRefuses) => {
                Served::json(401, &json!({"message": "Unauthorized"})).header("cf-access-domain", "cluster.test")
            }
            Some(Fault::Throttled(seconds)) => {
                status(429, "TooManyRequests", "Too many requests").header("retry-after", &seconds.to_string())
            }
            Some(Fault::HarnessBusy(seconds)) => {
                Served::json(503, &json!({"error": "busy"})).header("retry-after", &seconds.to_string())
            }
            Some(Fault::Refused(code, message)) => status(code, if code == 403 { "Forbidden" } else { "" }, message),
            Some(Fault::Page(code, page)) => Served::text(code, page).header("content-type", "text/html"),
            Some(Fault::PodDies(death)) => {
                self.answer(&mut call, request);
                if let Some(id) = call.reached_pod {
                    self.kill(id, death, secs(2));
                }
                (call.reported, call.entries) = (None, 0..0);
                status(503, "ServiceUnavailable", "error trying to reach service: EOF")
            }
            _ => self.answer(&mut call, request),
        };
        self.state().calls[number] = call;
        served
    }
}

fn cut(served: Served) -> Served {
    let halve = |mut chunk: Vec<u8>| {
        chunk.truncate(chunk.len() / 2);
        chunk
    };
    served.map_body(move |body| body.take(1).map(move |chunk| chunk.map(halve)).boxed_local()).then_break()
}
