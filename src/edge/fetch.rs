//! Outbound requests.

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use js_sys::{Array, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use worker::wasm_bindgen_futures::JsFuture;
use worker::web_sys::{self, AbortController, Headers, ReadableStream};

use super::bindings::{self, Chunk, Fetcher, Message, Reader, describe, object, pairs};
use crate::host::{ByteStream, FetchRequest, FetchResponse, NetworkError};

const HEADERS_OF_SUCCESS: [&str; 2] = ["content-type", "warning"];
/// A body of this size is read in one call, which costs far less than a stream. It is under every cap.
const SMALL_BODY_BYTES: usize = 16 << 10;

/// Aborts the exchange unless its body was read to the end, which leaves the connection open for the next.
#[derive(Default)]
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
    let (status, headers) = (response.status(), response.headers());
    let named = |name: &&str| Some(((*name).to_owned(), headers.get(name).ok()??));
    let header = |pair: JsValue| {
        let pair: Array = pair.unchecked_into();
        pair.get(0).as_string().zip(pair.get(1).as_string())
    };
    // Every header is a trip out of the wasm, and only a refusal or a stranger's page needs them all.
    let mut read: Vec<_> = HEADERS_OF_SUCCESS.iter().filter_map(named).collect();
    if !(response.ok() && read.iter().any(|(_, value)| value.starts_with("application/json"))) {
        read = bindings::collect(&headers)?.iter().filter_map(header).collect();
    }
    Ok(FetchResponse { status, headers: read, body: body_of(response.unchecked_into(), &headers, abandon) })
}

/// Nothing is read before the stream is polled.
pub fn body_of(message: Message, headers: &Headers, abandon: Abandon) -> ByteStream {
    let header = |name| headers.get(name).ok().flatten();
    let length = header("content-length").and_then(|length| length.parse::<usize>().ok());
    let chunks = if length.is_some_and(|length| length <= SMALL_BODY_BYTES) && header("content-encoding").is_none() {
        stream::once(async move {
            let bytes = JsFuture::from(message.array_buffer()?).await?;
            abandon.disarm();
            Ok(Uint8Array::new(&bytes).to_vec())
        })
        .boxed_local()
    } else if let Some(body) = message.body() {
        read_in_chunks(body, abandon)
    } else {
        abandon.disarm();
        stream::empty().boxed_local()
    };
    chunks.map(|chunk| chunk.map_err(|error| NetworkError(describe(&error)))).boxed_local()
}

fn read_in_chunks(body: ReadableStream, abandon: Abandon) -> LocalBoxStream<'static, Result<Vec<u8>, JsValue>> {
    let chunks = stream::try_unfold((body, None, abandon), |(body, reader, abandon)| async move {
        let reader: Reader = reader.unwrap_or_else(|| body.get_reader().unchecked_into());
        let chunk: Chunk = JsFuture::from(reader.read()?).await?.unchecked_into();
        let Some(bytes) = chunk.value() else {
            abandon.disarm();
            return Ok(None);
        };
        Ok(Some((bytes, (body, Some(reader), abandon))))
    });
    chunks.boxed_local()
}
