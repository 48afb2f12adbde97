//! The Connect protocol, with JSON. A frame of a stream is a flag, four bytes of big-endian length, and a message.

use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use super::failure::{Code, Failure, Result};
use crate::api::body;
use crate::api::output::HEARTBEAT_INTERVAL;
use crate::run::Run;
use crate::server::MAX_CONNECTIONS;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Streams must leave connections for other calls.
const MAX_STREAMS: usize = MAX_CONNECTIONS / 2;
const HEADER_BYTES: usize = 5;
const MESSAGE: u8 = 0;
const LAST: u8 = 2;

/// The message of a unary call.
pub struct Unary<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Unary<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        Ok(Self(body::json(request.into_body(), MAX_MESSAGE_BYTES).await?))
    }
}

/// The only message of a call that is answered with a stream.
pub struct Framed<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync> FromRequest<S> for Framed<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let mut messages = Messages::new(request.into_body());
        match (messages.next().await?, messages.next::<Value>().await?) {
            (Some(message), None) => Ok(Self(message)),
            _ => Err(Failure::invalid("the request must be one frame")),
        }
    }
}

/// The messages of a request, as they arrive.
pub struct Messages {
    body: BodyDataStream,
    buffer: BytesMut,
}

impl Messages {
    pub fn new(body: Body) -> Self {
        Self { body: body.into_data_stream(), buffer: BytesMut::new() }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if !self.fill(1).await? {
            return Ok(None);
        }
        let mut header = self.take(HEADER_BYTES).await?;
        let (flag, size) = (header.get_u8(), header.get_u32() as usize);
        if flag != MESSAGE || size > MAX_MESSAGE_BYTES {
            return Err(Failure::invalid("a frame must hold uncompressed JSON of at most 16 MiB"));
        }
        let message = serde_json::from_slice(&self.take(size).await?);
        message.map(Some).map_err(|error| Failure::invalid(format!("invalid JSON: {error}")))
    }

    async fn take(&mut self, size: usize) -> Result<BytesMut> {
        let is_whole = self.fill(size).await?;
        is_whole.then(|| self.buffer.split_to(size)).ok_or_else(|| Failure::invalid("the body ended within a frame"))
    }

    /// False if the body ends first. There is no time limit, as a person may be typing.
    async fn fill(&mut self, size: usize) -> Result<bool> {
        while self.buffer.len() < size {
            let Some(chunk) = self.body.next().await else { return Ok(false) };
            self.buffer.extend_from_slice(&chunk.map_err(body::cut)?);
        }
        Ok(true)
    }
}

/// A streaming call. Create it before starting a process or a watcher, so that a refused call starts nothing.
pub struct Call {
    pub timeout: Option<Duration>,
    deadline: Pin<Box<Sleep>>,
    keepalive_interval: Duration,
    closing: watch::Receiver<bool>,
}

impl Call {
    pub fn new(run: &Run, headers: &HeaderMap) -> Result<Self> {
        if run.closing.receiver_count() >= MAX_STREAMS {
            return Err(Code::ResourceExhausted.failure(format!("a sandbox may have {MAX_STREAMS} streams open")));
        }
        let timeout = positive_number(headers, "connect-timeout-ms")?.map(Duration::from_millis);
        let interval = positive_number(headers, "keepalive-ping-interval")?.map_or(Duration::MAX, Duration::from_secs);
        Ok(Self {
            timeout,
            deadline: Box::pin(sleep(timeout.unwrap_or(Duration::MAX))),
            // A proxy may close an idle connection before the caller would.
            keepalive_interval: interval.min(HEARTBEAT_INTERVAL),
            closing: run.closing.subscribe(),
        })
    }

    /// Fails if the sandbox is killed or the call's time is up first.
    pub async fn wait_for<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            _ = self.closing.wait_for(|closing| *closing) => Err(Failure::sandbox_gone()),
            () = &mut self.deadline => Err(Code::DeadlineExceeded.failure("the call's timeout has passed")),
            result = work => result,
        }
    }

    /// Sends `first`, and then each batch of messages as it comes, up to the first failure.
    pub fn respond(
        self,
        first: &Value,
        keepalive: Value,
        batches: impl Stream<Item = Result<Vec<Value>>> + Send + 'static,
    ) -> Response {
        let answer = Answer { call: self, keepalive, batches: batches.boxed(), is_over: false };
        let rest = stream::unfold(answer, async |mut answer| answer.next_chunk().await.map(|chunk| (chunk, answer)));
        frames(Body::from_stream(stream::iter([frame(first)]).chain(rest).map(Ok::<_, Infallible>)))
    }
}

struct Answer {
    call: Call,
    keepalive: Value,
    batches: BoxStream<'static, Result<Vec<Value>>>,
    is_over: bool,
}

impl Answer {
    async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        if self.is_over {
            return None;
        }
        let interval = self.call.keepalive_interval;
        let next = async {
            let batch = tokio::time::timeout(interval, self.batches.next()).await;
            batch.unwrap_or_else(|_| Some(Ok(vec![self.keepalive.clone()]))).transpose()
        };
        let batch = self.call.wait_for(next).await;
        self.is_over = !matches!(batch, Ok(Some(_)));
        Some(match batch {
            Ok(Some(messages)) => messages.iter().map(frame).collect::<Vec<_>>().concat(),
            ended => last_frame(ended.err().as_ref()),
        })
    }
}

/// Zero counts as absent.
fn positive_number(headers: &HeaderMap, name: &str) -> Result<Option<u64>> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let number = value.to_str().ok().and_then(|text| text.parse::<u64>().ok());
    Ok(Some(number.ok_or_else(|| Failure::invalid(format!("{name} must be a whole number")))?).filter(|it| *it > 0))
}

pub fn frames(body: Body) -> Response {
    ([(CONTENT_TYPE, "application/connect+json")], body).into_response()
}

pub fn frame(message: &Value) -> Vec<u8> {
    encode(MESSAGE, message)
}

pub fn last_frame(failure: Option<&Failure>) -> Vec<u8> {
    encode(LAST, &failure.map_or_else(|| json!({}), |failure| json!({ "error": failure.to_json() })))
}

fn encode(flag: u8, message: &Value) -> Vec<u8> {
    let json = serde_json::to_vec(message).unwrap_or_default();
    [&[flag], u32::try_from(json.len()).unwrap_or(u32::MAX).to_be_bytes().as_slice(), &json].concat()
}
