//! Outbound requests.

use futures_util::{StreamExt, stream};
use js_sys::{Array, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{self, AbortController, ReadableStream};

use super::bindings::{self, Chunk, Fetcher, Reader, describe, object, pairs};
use crate::host::{ByteStream, FetchRequest, FetchResponse, NetworkError};

/// Aborts the exchange unless its body was read to the end, which leaves the connection open for the next.
pub struct Abandon(Option<AbortController>);

impl Abandon {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortController::abort);
    }
}

pub async fn send(env: JsValue, request: FetchRequest) -> Result<FetchResponse, NetworkError> {
    let fetcher = match &request.binding {
        Some(name) => js_sys::Reflect::get(&env, &name.into()).ok().filter(JsValue::is_object).ok_or_else(|| {
            NetworkError(format!("the Worker has no binding named {name}; add it to wrangler.toml and deploy again"))
        })?,
        None => js_sys::global().into(),
    };
    exchange(fetcher.unchecked_ref(), request).await.map_err(|error| NetworkError(describe(&error)))
}

async fn exchange(fetcher: &Fetcher, request: FetchRequest) -> Result<FetchResponse, JsValue> {
    let body = match request.body.map(|bytes| Uint8Array::from(bytes.as_slice())) {
        Some(bytes) if request.chunked => bindings::stream_of(&Array::of1(&bytes))?.into(),
        Some(bytes) => bytes.into(),
        None => JsValue::UNDEFINED,
    };
    let controller = AbortController::new()?;
    let init = object(&[
        ("method", &request.method.as_str().into()),
        ("headers", &pairs(request.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))),
        ("body", &body),
        // Only `Authorization` would be kept from another origin, and a proxied path can look like a cacheable file.
        ("redirect", &"manual".into()),
        ("cache", &"no-store".into()),
        ("signal", &controller.signal()),
    ]);
    let abandon = Abandon(Some(controller));
    let response: web_sys::Response =
        JsFuture::from(fetcher.fetch(&request.url.into(), &init)?).await?.unchecked_into();
    let header = |pair: JsValue| {
        let pair: Array = pair.unchecked_into();
        pair.get(0).as_string().zip(pair.get(1).as_string())
    };
    let headers = bindings::collect(&response.headers())?.iter().filter_map(header).collect();
    let body = if let Some(body) = response.body() {
        byte_stream(body, Some(abandon))
    } else {
        abandon.disarm();
        stream::empty().boxed_local()
    };
    Ok(FetchResponse { status: response.status(), headers, body })
}

pub fn byte_stream(body: ReadableStream, abandon: Option<Abandon>) -> ByteStream {
    let chunks = stream::try_unfold((body, None, abandon), |(body, reader, abandon)| async move {
        let reader: Reader = reader.unwrap_or_else(|| body.get_reader().unchecked_into());
        let chunk: Chunk = JsFuture::from(reader.read()?).await?.unchecked_into();
        let Some(bytes) = chunk.value() else {
            abandon.into_iter().for_each(Abandon::disarm);
            return Ok(None);
        };
        Ok(Some((bytes, (body, Some(reader), abandon))))
    });
    chunks.map(|chunk| chunk.map_err(|error| NetworkError(describe(&error)))).boxed_local()
}
