//! The runtime's requests and responses, to and from ours.

use futures_util::TryStreamExt;
use http::Method;
use wasm_bindgen::{JsCast, JsValue};
use worker::web_sys;

use super::bindings::{object, pairs};
use super::fetch::{Abandon, body_of};
use crate::api::{Body, Request, Response};

/// The method, path and query. The runtime has already parsed and normalised the URL.
pub fn target(request: &web_sys::Request) -> (Method, String, String) {
    let url = request.url();
    let after_host = url.splitn(4, '/').nth(3).unwrap_or_default();
    let (path, query) = after_host.split_once('?').unwrap_or((after_host, ""));
    // The runtime takes only methods that are valid; were it otherwise, no route has this one.
    (request.method().parse().unwrap_or(Method::TRACE), format!("/{path}"), query.to_owned())
}

pub fn read_request(request: &web_sys::Request) -> Request {
    let ((method, path, query), headers) = (target(request), request.headers());
    let header = |name| headers.get(name).ok().flatten();
    let body = || body_of(JsValue::from(request).unchecked_into(), &headers, Abandon::default());
    Request {
        body: (method != Method::GET).then(body),
        method,
        path,
        query,
        authorization: header("authorization"),
        origin: header("origin"),
        request_id: header("x-request-id"),
    }
}

pub fn write_response(response: Response) -> worker::Result<web_sys::Response> {
    let headers = pairs(response.headers.iter().map(|(name, value)| (*name, value.as_str())));
    let init = object(&[("status", &response.status.into()), ("headers", &headers)]);
    let init = init.unchecked_ref();
    Ok(match response.body {
        Body::Empty => web_sys::Response::new_with_opt_str_and_init(None, init),
        Body::Text(text) => web_sys::Response::new_with_opt_str_and_init(Some(&text), init),
        Body::Stream(chunks) => {
            let carrier = worker::Response::from_stream(chunks.map_err(|error| worker::Error::RustError(error.0)))?;
            web_sys::Response::new_with_opt_readable_stream_and_init(
                web_sys::Response::from(carrier).body().as_ref(),
                init,
            )
        }
    }?)
}
