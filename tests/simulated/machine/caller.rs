//! Requests to the real router, and their replies.

use std::cell::RefCell;
use std::rc::Rc;

use domain::time::Timestamp;
use edgepool::api::{self, Body, Request};
use futures_util::{StreamExt, stream};
use host::{ByteStream, Task};
use serde_json::Value;

use super::memory::charged;
use super::{ADMIN_TOKEN, Machine, WORKSPACE_ID, secs};

/// Each sends as the admin, and lets time pass until the reply is whole.
impl Machine {
    pub fn get(&self, path: &str) -> Reply {
        self.request("GET", path).send()
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.request("DELETE", path).send()
    }

    pub fn post(&self, path: &str, body: impl Into<Value>) -> Reply {
        self.request("POST", path).json(body).send()
    }

    pub fn put(&self, path: &str, body: impl Into<Value>) -> Reply {
        self.request("PUT", path).json(body).send()
    }

    /// As the gateway calls the object. `None` if a restart cuts the call off.
    pub fn call(&self, request: Request) -> impl Future<Output = Option<api::Response>> + use<> {
        let (workspace, in_flight) = (self.workspace(), self.platform.requests.enter());
        let (sender, response) = futures_channel::oneshot::channel();
        let task = workspace.host.clone().spawn_owned(async move {
            sender.send(api::serve(&workspace, request).await).ok();
            drop(in_flight);
        });
        async move {
            let _task = task;
            response.await.ok()
        }
    }

    /// Creates a token from the body of `POST /tokens`, which needs no `name` here.
    pub fn token(&self, mut body: Value) -> String {
        body["name"] = "test".into();
        self.post("/tokens", body).expect(201)["token"].as_str().unwrap().to_owned()
    }

    /// `target` is a path and query below the workspace, unless it starts with `/workspaces`.
    pub fn request(&self, method: &str, target: &str) -> Draft<'_> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let is_whole = path.starts_with("/workspaces");
        let request = Request {
            method: method.parse().unwrap(),
            path: if is_whole { path.to_owned() } else { format!("/workspaces/{WORKSPACE_ID}{path}") },
            query: query.to_owned(),
            authorization: Some(format!("Bearer {ADMIN_TOKEN}")),
            origin: None,
            own_origin: "https://edgepool.example.com".to_owned(),
            request_id: None,
            headers: Vec::new(),
            body: None,
        };
        Draft { machine: self, request }
    }
}

#[must_use]
pub struct Draft<'a> {
    machine: &'a Machine,
    request: Request,
}

impl<'a> Draft<'a> {
    pub fn token(self, token: &str) -> Self {
        self.with(|request| request.authorization = Some(format!("Bearer {token}")))
    }

    pub fn json(self, body: impl Into<Value>) -> Self {
        self.body(body.into().to_string())
    }

    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stream(stream::iter([Ok(bytes.into())]).boxed_local())
    }

    pub fn stream(self, body: ByteStream) -> Self {
        self.with(|request| request.body = Some(body))
    }

    pub fn with(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(&mut self.request);
        self
    }

    pub fn send(self) -> Reply {
        self.start().finish()
    }

    /// Runs the request as far as it gets with no time passing.
    pub fn start(self) -> Held<'a> {
        let Self { machine, request } = self;
        let (workspace, clock) = (machine.workspace(), machine.clock());
        let in_flight = machine.platform.requests.enter();
        let slot = Rc::new(RefCell::new(None::<Reply>));
        let written = slot.clone();
        let task = workspace.host.clone().spawn_owned(async move {
            let response = api::serve(&workspace, request).await;
            let (status, headers, at) = (response.status, &response.headers, clock.now());
            let head = || Reply { status, headers: headers.clone(), at, ..Reply::default() };
            written.replace(Some(charged(false, head)));
            let edit = |change: &dyn Fn(&mut Reply)| charged(false, || change(written.borrow_mut().as_mut().unwrap()));
            match response.body {
                Body::Empty => {}
                Body::Text(text) => edit(&|reply| reply.text.push_str(&text)),
                Body::Stream(mut body) => {
                    while let Some(chunk) = body.next().await {
                        let Ok(chunk) = chunk else { return };
                        edit(&|reply| reply.text.push_str(&String::from_utf8_lossy(&chunk)));
                        edit(&|reply| reply.bytes.extend(&chunk));
                    }
                }
            }
            edit(&|reply| {
                reply.json = serde_json::from_str(&reply.text).unwrap_or_default();
                reply.is_whole = true;
            });
            drop(in_flight);
        });
        machine.run_ready_tasks();
        Held { machine, slot, _task: task }
    }
}

/// A request in flight. Dropping it is a disconnect that the object sees.
#[must_use]
pub struct Held<'a> {
    machine: &'a Machine,
    slot: Rc<RefCell<Option<Reply>>>,
    _task: Task,
}

impl Held<'_> {
    /// Whether it has been answered in full, or cut off.
    pub fn is_over(&self) -> bool {
        Rc::strong_count(&self.slot) == 1
    }

    /// What has arrived so far. `None` before the headers, and for good if a restart came first.
    pub fn reply(&self) -> Option<Reply> {
        self.slot.borrow().clone()
    }

    /// Lets time pass until the reply is over.
    #[track_caller]
    pub fn finish(self) -> Reply {
        self.machine.pass_until(secs(3600), || self.is_over());
        self.slot.take().expect("a restart cut the request off")
    }
}

/// Index it as its JSON body: `reply["state"]`.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub text: String,
    /// Of a streamed body.
    pub bytes: Vec<u8>,
    /// `Null` unless the body is JSON.
    pub json: Value,
    /// When the headers came.
    pub at: Timestamp,
    /// False while a streamed body is open, and after it broke.
    pub is_whole: bool,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    /// Asserts the status and `error.details.reason`.
    #[track_caller]
    pub fn expect_error(self, status: u16, reason: &str) -> Self {
        assert_eq!((self.status, self.reason()), (status, reason), "{}", self.text);
        self
    }

    pub fn reason(&self) -> &str {
        self["error"]["details"]["reason"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }
}

impl std::ops::Index<&str> for Reply {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.json[key]
    }
}
