//! Request and response bodies, and the channels that connect them to code that blocks.

use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};

use axum::body::{Body, BodyDataStream};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task;
use tokio::time::timeout;

use crate::error::{Error, Reason, Result};
use crate::files::BUFFER_BYTES;
use crate::log;
use crate::server::IDLE_TIMEOUT;

/// Enough for the socket and the disk to work at the same time.
const QUEUED_CHUNKS: usize = 4;

pub async fn next_chunk(body: &mut BodyDataStream) -> io::Result<Option<Bytes>> {
    timeout(IDLE_TIMEOUT, body.next()).await?.transpose().map_err(io::Error::other)
}

pub fn cut(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("the body was cut: {error}"))
}

/// The whole body, or `None` if it is over the limit.
pub async fn collect(body: Body, limit: usize) -> Result<Option<Vec<u8>>> {
    let (mut body, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = next_chunk(&mut body).await.map_err(cut)? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

pub async fn json<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T> {
    let bytes = collect(body, limit).await?.ok_or_else(|| Error::invalid(format!("the body is over {limit} bytes")))?;
    serde_json::from_slice(&bytes).map_err(|error| Error::invalid(format!("invalid JSON: {error}")))
}

/// A request's body, for a thread that may block.
pub fn reader(body: Body) -> impl BufRead {
    let (sender, mut chunks) = mpsc::channel(QUEUED_CHUNKS);
    tokio::spawn(async move {
        let mut body = body.into_data_stream();
        loop {
            let chunk = next_chunk(&mut body).await;
            let is_last = !matches!(chunk, Ok(Some(_)));
            if sender.send(chunk).await.is_err() || is_last {
                break;
            }
        }
    });
    from_chunks(move || chunks.blocking_recv().ok_or(ErrorKind::UnexpectedEof)?)
}

/// Reads the chunks that `next` returns, until it returns `None`.
pub fn from_chunks(next: impl FnMut() -> io::Result<Option<Bytes>>) -> impl BufRead {
    Chunks { next, current: Some(Bytes::new()) }
}

struct Chunks<F> {
    next: F,
    /// Absent after the last one.
    current: Option<Bytes>,
}

impl<F: FnMut() -> io::Result<Option<Bytes>>> BufRead for Chunks<F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.current.as_ref().is_some_and(Bytes::is_empty) {
            self.current = (self.next)()?;
        }
        Ok(self.current.as_deref().unwrap_or_default())
    }

    fn consume(&mut self, size: usize) {
        if let Some(chunk) = &mut self.current {
            chunk.advance(size);
        }
    }
}

impl<F: FnMut() -> io::Result<Option<Bytes>>> Read for Chunks<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.fill_buf()?.read(buffer)?;
        self.consume(size);
        Ok(size)
    }
}

pub struct Writer(mpsc::Sender<Result<Bytes>>);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A body that a blocking thread writes. An error within the first buffer is returned; a later one breaks the stream.
pub async fn written_by(write: impl FnOnce(&mut BufWriter<Writer>) -> Result<()> + Send + 'static) -> Result<Body> {
    let (sender, mut chunks) = mpsc::channel(QUEUED_CHUNKS);
    task::spawn_blocking(move || {
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, Writer(sender));
        let result = write(&mut writer);
        let (Writer(sender), rest) = writer.into_parts();
        sender.blocking_send(result.map(|()| rest.unwrap_or_default().into())).ok();
    });
    let first = chunks.recv().await.transpose()?;
    let chunks = stream::iter(first.map(Ok)).chain(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(Body::from_stream(chunks.map(|chunk| {
        // The caller sees only that the stream broke, so the cause goes to the pod's log.
        chunk.map_err(|error| error.message).inspect_err(|message| log(format_args!("a download failed: {message}")))
    })))
}

/// The type keeps the apiserver from rewriting the body.
pub fn binary(body: Body) -> Response {
    ([(CONTENT_TYPE, "application/octet-stream")], body).into_response()
}

/// JSON that may be large. It is chunked, as the pod proxy now and then breaks large answers that have a length.
pub async fn chunked_json(value: impl Serialize + Send + 'static) -> Result<Response> {
    let write = move |writer: &mut BufWriter<Writer>| {
        serde_json::to_writer(writer, &value).map_err(|error| Reason::Io.error(error.to_string()))
    };
    Ok(([(CONTENT_TYPE, "application/json")], written_by(write).await?).into_response())
}
