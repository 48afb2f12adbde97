//! The runtime's requests and responses, to and from ours.

use futures_util::TryStreamExt;
use http::Method;
use wasm_bindgen::JsValue;
use worker::web_sys;

use super::bindings::{Message, head_of, respond, target_of};
use super::body::body_of;
use super::join_lines;
use crate::api::{Body, Request, Response};

/// The method and path.
pub fn target(request: &Message) -> (Method, String) {
    let Request { method, path, .. } = parse_head(&target_of(request));
    (method, path)
}

pub fn read_request(message: Message) -> Request {
    let request = parse_head(&head_of(&message));
    Request { body: (request.method != Method::GET).then(|| body_of(message, Box::new(|| ()))), ..request }
}

/// The runtime has already parsed and normalised the URL.
fn parse_head(head: &str) -> Request {
    let mut lines = head.split('\n');
    // The runtime takes only methods that are valid; were it otherwise, no route has this one.
    let method = lines.next().and_then(|method| method.parse().ok()).unwrap_or(Method::TRACE);
    let after_host = lines.next().and_then(|url| url.splitn(4, '/').nth(3)).unwrap_or_default();
    let (path, query) = after_host.split_once('?').unwrap_or((after_host, ""));
    let mut header = || lines.next().filter(|value| !value.is_empty()).map(str::to_owned);
    let (authorization, origin, request_id) = (header(), header(), header());
    Request {
        method,
        path: ["/", path].concat(),
        query: query.to_owned(),
        authorization,
        origin,
        request_id,
        body: None,
    }
}

pub fn write_response(response: Response) -> Result<JsValue, JsValue> {
    let headers = join_lines(response.headers.iter().map(|(name, value)| (*name, value.as_str())))?;
    let body = match response.body {
        Body::Empty => JsValue::UNDEFINED,
        Body::Text(text) => text.into(),
        Body::Stream(chunks) => {
            let carrier = worker::Response::from_stream(chunks.map_err(|error| worker::Error::RustError(error.0)))?;
            web_sys::Response::from(carrier).body().into()
        }
    };
    respond(response.status, &headers, &body)
}
