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
    read_target(&mut target_of(request).split('\n'))
}

pub fn read_request(message: Message) -> Request {
    let head = head_of(&message);
    let mut lines = head.split('\n');
    let (method, path) = read_target(&mut lines);
    let mut line = || lines.next().filter(|line| !line.is_empty()).map(str::to_owned);
    let (query, authorization, origin, request_id) = (line().unwrap_or_default(), line(), line(), line());
    let body = (method != Method::GET).then(|| body_of(message, Box::new(|| ())));
    Request { method, path, query, authorization, origin, request_id, body }
}

fn read_target(lines: &mut std::str::Split<char>) -> (Method, String) {
    // The runtime takes only methods that are valid; were it otherwise, no route has this one.
    let method = lines.next().and_then(|method| method.parse().ok()).unwrap_or(Method::TRACE);
    (method, lines.next().unwrap_or_default().to_owned())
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
