//! Output, files, terminals and ports: the real gateway and object, with a scripted harness behind the model cluster.

mod answers;
mod audit;
mod e2b;
mod grants;
mod leases;
mod output;
mod ports;
mod runtime;
mod tickets;

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edgepool::api::Request;
use edgepool::gateway::runtime::{Close, Content};
use edgepool::gateway::{self, Destination, Incoming};
use futures_channel::oneshot;
use futures_util::{FutureExt, StreamExt};
use host::{FetchRequest, Headers, header};
use serde_json::{Value, json};

use self::runtime::{Outside, Simulated, Socket, body_of};
use crate::machine::{ADMIN_TOKEN, RequestExt, Served, secs};
use crate::stories::World;

const ORIGIN: &str = "https://edgepool.example.com";
const WEBSOCKET: (&str, &str) = ("upgrade", "websocket");

/// Derefs to its [`World`], whose own requests go straight to the object.
struct Gateway {
    world: Rc<World>,
    outside: Rc<Outside>,
}

impl std::ops::Deref for Gateway {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// An answer of a harness that has the routes.
fn harness(status: u16, body: impl Into<Vec<u8>>) -> Served {
    Served::text(status, body).header("x-harness-protocol", "2")
}

fn port_answer(status: u16, headers: &Value, body: &str) -> Served {
    let head = BASE64_URL_SAFE_NO_PAD.encode(json!({"status": status, "headers": headers}).to_string());
    harness(200, body).header("x-port-response", &head)
}

/// What a server in the pod is asked.
fn port_request(request: &FetchRequest) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(request.header("x-port-request").unwrap()).unwrap()).unwrap()
}

impl Gateway {
    /// With the job `a` running in the run `a`.
    fn new() -> Self {
        let gateway = Self::of(World::new());
        gateway.start("a", &json!({}));
        gateway
    }

    /// Until a test says otherwise, the harness agrees to everything.
    fn of(world: World) -> Self {
        let agree = |request: &FetchRequest| match request.header("upgrade") {
            Some(_) => harness(101, ""),
            None => port_answer(200, &json!([]), "{}"),
        };
        let outside = Outside {
            harness: RefCell::new(Box::new(agree)),
            sent: RefCell::default(),
            object_calls: RefCell::default(),
            is_object_down: Cell::default(),
            logs: RefCell::default(),
        };
        Self { world: Rc::new(world), outside: Rc::new(outside) }
    }

    fn on_harness(&self, script: impl FnMut(&FetchRequest) -> Served + 'static) {
        *self.outside.harness.borrow_mut() = Box::new(script);
    }

    fn last_sent(&self) -> FetchRequest {
        self.outside.sent.borrow().last().unwrap().clone()
    }

    /// Sends as the admin, and lets time pass until the answer is over.
    fn send(&self, line: &str) -> Seen {
        self.send_as(ADMIN_TOKEN, line, &[])
    }

    fn send_as(&self, token: &str, line: &str, headers: &[(&str, &str)]) -> Seen {
        self.finish(&self.open(token, line, headers, None))
    }

    fn finish(&self, open: &Open) -> Seen {
        self.pass_until(secs(600), || open.seen().is_whole.is_some());
        open.seen().clone()
    }

    /// `line` is a method and a target below the workspace. An empty token is not sent.
    fn open(&self, token: &str, line: &str, headers: &[(&str, &str)], body: Option<&str>) -> Open {
        let mut headers: Headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        headers.extend((!token.is_empty()).then(|| ("authorization".to_owned(), format!("Bearer {token}"))));
        let head = head_of(line, &headers);
        assert!(matches!(gateway::destination(&head), Destination::Harness(_)), "{line}");

        let (connection, caller_left) = oneshot::channel();
        let (world, outside) = (Rc::downgrade(&self.world), self.outside.clone());
        let runtime = Simulated { world, clock: self.clock(), outside, caller_left: caller_left.shared() };
        let (request, settings) =
            (Incoming { head, headers, body: body.map(body_of) }, self.workspace().settings.clone());
        let open = Open { seen: Rc::default(), _connection: connection };
        let (seen, random) = (open.seen.clone(), self.workspace().host.random());
        self.clock().spawn(async move {
            let reply = gateway::transfer(runtime, request, &settings, random).await;
            seen.replace(Seen { status: reply.status, headers: reply.headers, ..Seen::default() });
            match reply.content {
                Content::Empty => {}
                Content::Bytes(bytes) => seen.borrow_mut().bytes = bytes,
                Content::Socket(socket) => seen.borrow_mut().socket = socket,
                Content::Body(mut body) => {
                    while let Some(chunk) = body.next().await {
                        let Ok(chunk) = chunk else { return seen.borrow_mut().is_whole = Some(false) };
                        seen.borrow_mut().bytes.extend(chunk);
                    }
                }
            }
            seen.borrow_mut().is_whole = Some(true);
        });
        self.pass(secs(0));
        open
    }

    /// Returns the token's id and its secret.
    fn new_token(&self, mut body: Value) -> (String, String) {
        body["name"] = "test".into();
        let created = self.post("/tokens", body).expect(201);
        (created["id"].as_str().unwrap().to_owned(), created["token"].as_str().unwrap().to_owned())
    }
}

fn head_of(line: &str, headers: &Headers) -> Request {
    let (method, target) = line.split_once(' ').unwrap();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let header = |name| header(headers, name).map(str::to_owned);
    Request {
        method: method.parse().unwrap(),
        own_origin: ORIGIN.to_owned(),
        path: format!("/workspaces/test{path}"),
        query: query.to_owned(),
        authorization: header("authorization"),
        origin: header("origin"),
        request_id: header("x-request-id"),
        headers: Vec::new(),
        body: None,
    }
}

/// A request in flight. Dropping it is a disconnect.
struct Open {
    seen: Rc<RefCell<Seen>>,
    _connection: oneshot::Sender<()>,
}

impl Open {
    fn seen(&self) -> Ref<'_, Seen> {
        self.seen.borrow()
    }
}

/// What has arrived so far.
#[derive(Clone, Debug, Default)]
struct Seen {
    /// 0 before the headers.
    status: u16,
    headers: Headers,
    bytes: Vec<u8>,
    /// `None` while the body is open.
    is_whole: Option<bool>,
    socket: Socket,
}

impl Seen {
    fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_default()
    }

    fn close(&self) -> Option<(u16, String)> {
        self.socket.borrow().clone().map(|Close { code, reason }| (code, reason))
    }

    #[track_caller]
    fn expect(self, status: u16) -> Self {
        assert_eq!((self.status, self.is_whole), (status, Some(true)), "{}", self.text());
        self
    }

    /// Asserts the status and `details.reason`, and returns the `error`.
    #[track_caller]
    fn expect_error(&self, status: u16, reason: &str) -> Value {
        let error = self.json()["error"].take();
        assert_eq!((self.status, &error["details"]["reason"]), (status, &json!(reason)), "{}", self.text());
        assert_eq!(error["requestId"].as_str(), self.header("x-request-id"));
        error
    }
}
