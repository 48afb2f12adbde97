//! The gateway's runtime, in front of the simulated machine and a scripted harness.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use edgepool::api::{self, Request};
use edgepool::gateway::runtime::{Close, Content, Fetched, Reply, Runtime};
use futures_channel::{mpsc, oneshot};
use futures_util::future::{LocalBoxFuture, Shared};
use futures_util::{StreamExt, TryStreamExt, stream};
use host::{ByteStream, FetchRequest, NetworkError, header};
use serde_json::Value;

use crate::machine::{Clock, Served};
use crate::stories::World;

/// How the gateway closed it, once it has.
pub type Socket = Rc<RefCell<Option<Close>>>;
type Script = Box<dyn FnMut(&FetchRequest) -> Served>;

/// What all of a test's requests share.
pub struct Outside {
    pub harness: RefCell<Script>,
    /// The requests that went to a harness, each with its body.
    pub sent: RefCell<Vec<FetchRequest>>,
    /// The paths that the object was called at.
    pub object_calls: RefCell<Vec<String>>,
    pub is_object_down: Cell<bool>,
    pub logs: RefCell<Vec<Value>>,
}

pub struct Simulated {
    pub world: Weak<World>,
    pub clock: Clock,
    pub outside: Rc<Outside>,
    pub caller_left: Shared<oneshot::Receiver<()>>,
}

pub struct Writer(mpsc::UnboundedSender<Result<Vec<u8>, NetworkError>>);

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.unbounded_send(Err(lost())).ok();
    }
}

fn lost() -> NetworkError {
    NetworkError("Network connection lost.".to_owned())
}

pub fn body_of(bytes: impl Into<Vec<u8>>) -> ByteStream {
    stream::iter([Ok(bytes.into())]).boxed_local()
}

impl Runtime for Simulated {
    type Body = ByteStream;
    type Socket = Socket;
    type Writer = Writer;

    async fn call_object(&self, request: FetchRequest, body: Option<ByteStream>) -> Fetched<Self> {
        let (path, query) = request.url.split_once('?').unwrap_or((&request.url, ""));
        self.outside.object_calls.borrow_mut().push(path.to_owned());
        let header = |name| header(&request.headers, name).map(str::to_owned);
        let request = Request {
            method: request.method.clone(),
            own_origin: "https://workspace".to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            authorization: header("authorization"),
            origin: None,
            request_id: header("x-request-id"),
            headers: Vec::new(),
            body: body.or(request.body.clone().map(body_of)),
        };
        let call = self.world.upgrade().filter(|_| !self.outside.is_object_down.get()).ok_or_else(lost)?.call(request);
        let response = call.await.ok_or_else(lost)?;
        let content = match response.body {
            api::Body::Empty => Content::Empty,
            api::Body::Text(text) => Content::Body(body_of(text)),
            api::Body::Stream(body) => Content::Body(body),
        };
        let headers = response.headers.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Ok(Reply { status: response.status, headers, content })
    }

    async fn fetch(&self, mut request: FetchRequest, body: Option<ByteStream>) -> Fetched<Self> {
        if let Some(body) = body {
            request.body = Some(body.try_concat().await?);
        }
        self.outside.sent.borrow_mut().push(request.clone());
        let served = self.outside.harness.borrow_mut()(&request);
        let response = served.arrival(&self.clock).await?;
        let is_socket = response.status == 101;
        let content = if is_socket { Content::Socket(Socket::default()) } else { Content::Body(response.body) };
        Ok(Reply { status: response.status, headers: response.headers, content })
    }

    fn read(body: ByteStream) -> ByteStream {
        body
    }

    fn channel(_length: Option<u64>) -> (Writer, ByteStream) {
        let (sender, receiver) = mpsc::unbounded();
        (Writer(sender), receiver.boxed_local())
    }

    async fn write(writer: &Writer, bytes: &[u8]) -> Result<(), NetworkError> {
        writer.0.unbounded_send(Ok(bytes.to_vec())).map_err(|_| lost())
    }

    async fn pipe(writer: &Writer, mut body: ByteStream) -> Result<(), NetworkError> {
        while let Some(chunk) = body.next().await {
            Self::write(writer, &chunk?).await?;
        }
        Ok(())
    }

    async fn close(writer: Writer) {
        writer.0.close_channel();
    }

    fn relay(&self, pod: Socket, stop: LocalBoxFuture<'static, Close>) -> Result<Socket, NetworkError> {
        let socket = pod.clone();
        self.clock.spawn(async move { drop(socket.replace(Some(stop.await))) });
        Ok(pod)
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        self.clock.spawn(task);
    }

    async fn caller_left(&self) {
        self.caller_left.clone().await.ok();
    }

    async fn sleep(&self, duration: Duration) {
        self.clock.sleep(duration).await;
    }

    fn log(&self, event: &Value) {
        self.outside.logs.borrow_mut().push(event.clone());
    }
}
