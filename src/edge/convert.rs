//! Converts between the `worker` crate's requests and responses and those of [`api`].

use futures_util::stream::{self, StreamExt, TryStreamExt};
use host::{ByteStream, NetworkError};
use http::Method;
use worker::web_sys::ReadableStream;
use worker::{Error, Headers, Request, Response, Result};

use super::error_message;
use crate::api::{self, Body};

/// Leaves the body alone, so the request can still be forwarded.
pub fn read_head(request: &Request) -> api::Request {
    let header = |name| request.headers().get(name).ok().flatten().filter(|value| !value.is_empty());
    api::Request {
        // `Request::method` reports a method that it does not know, such as PROPFIND, as GET. No route takes TRACE.
        method: request.inner().method().parse().unwrap_or(Method::TRACE),
        own_origin: request.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
        path: request.path(),
        query: request.inner().url().split_once('?').map(|(_, query)| query.to_owned()).unwrap_or_default(),
        authorization: header("authorization"),
        origin: header("origin"),
        request_id: header("x-request-id"),
        // An empty `If-Match` comes from an unset variable, and must not pass for none.
        headers: (api::ROUTE_HEADERS.into_iter())
            .filter_map(|name| Some((name.to_owned(), request.headers().get(name).ok()??)))
            .collect(),
        body: None,
    }
}

pub fn read_request(request: &Request) -> api::Request {
    // The body is opened only when it is first read. Dropping an open body would cancel the caller's upload.
    let body = request.inner().body().map(|body| stream::once(async { read_body(body) }).flatten().boxed_local());
    api::Request { body, ..read_head(request) }
}

pub fn read_body(body: ReadableStream) -> ByteStream {
    worker::ByteStream::from(body).map_err(|error| NetworkError(error_message(error))).boxed_local()
}

pub fn write_response(response: api::Response) -> Result<Response> {
    let builder = Response::builder().with_status(response.status).with_headers(write_headers(&response.headers)?);
    match response.body {
        Body::Empty => Ok(builder.empty()),
        Body::Text(text) => Ok(builder.fixed(text.into_bytes())),
        Body::Stream(chunks) => builder.from_stream(chunks.map_err(|error| Error::RustError(error.0))),
    }
}

/// Fails on an invalid header, which collecting into `Headers` would silently leave out.
pub fn write_headers(pairs: &[(impl AsRef<str>, String)]) -> Result<Headers> {
    let headers = Headers::new();
    for (name, value) in pairs {
        headers.append(name.as_ref(), value)?;
    }
    Ok(headers)
}
