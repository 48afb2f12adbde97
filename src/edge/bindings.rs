//! The parts of the runtime that `worker` does not bind, or binds without catching their exceptions.

use js_sys::{Array, Object, Promise};
use wasm_bindgen::prelude::*;
use worker::web_sys::ReadableStream;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type Storage;

    #[wasm_bindgen(method, getter)]
    pub fn sql(this: &Storage) -> Sql;

    /// Rolls back if the callback throws.
    #[wasm_bindgen(method, catch, js_name = transactionSync)]
    pub fn transaction_sync(this: &Storage, work: &mut dyn FnMut() -> Result<(), JsValue>) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch, js_name = setAlarm)]
    pub fn set_alarm(this: &Storage, epoch_ms: f64) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method, catch, js_name = deleteAll)]
    pub fn delete_all(this: &Storage) -> Result<Promise, JsValue>;

    pub type Sql;

    #[wasm_bindgen(method, catch, variadic)]
    pub fn exec(this: &Sql, sql: &JsValue, params: &Array) -> Result<Cursor, JsValue>;

    pub type Cursor;

    /// An iterator of rows as arrays.
    #[wasm_bindgen(method)]
    pub fn raw(this: &Cursor) -> JsValue;

    #[wasm_bindgen(catch, js_namespace = Array, js_name = from)]
    pub fn collect(iterator: &JsValue) -> Result<Array, JsValue>;

    /// The global scope, a service binding or a Durable Object's stub.
    pub type Fetcher;

    #[wasm_bindgen(method, catch)]
    pub fn fetch(this: &Fetcher, target: &JsValue, init: &JsValue) -> Result<Promise, JsValue>;

    pub type Namespace;

    #[wasm_bindgen(method, catch, js_name = getByName)]
    pub fn get_by_name(this: &Namespace, name: &str) -> Result<Fetcher, JsValue>;

    /// A request or a response.
    pub type Message;

    #[wasm_bindgen(method, getter)]
    pub fn body(this: &Message) -> Option<ReadableStream>;

    #[wasm_bindgen(method, catch, js_name = arrayBuffer)]
    pub fn array_buffer(this: &Message) -> Result<Promise, JsValue>;

    pub type Reader;

    #[wasm_bindgen(method, catch)]
    pub fn read(this: &Reader) -> Result<Promise, JsValue>;

    pub type Chunk;

    /// `None` at the end of the stream.
    #[wasm_bindgen(method, getter)]
    pub fn value(this: &Chunk) -> Option<Vec<u8>>;

    /// A stream of unknown length, which is therefore sent chunked.
    #[wasm_bindgen(catch, js_namespace = ReadableStream, js_name = from)]
    pub fn stream_of(chunks: &Array) -> Result<ReadableStream, JsValue>;
}

pub fn object(fields: &[(&str, &JsValue)]) -> JsValue {
    let object = Object::new();
    for (key, value) in fields {
        // Setting a property of a plain object cannot throw.
        _ = js_sys::Reflect::set(&object, &JsValue::from_str(key), value);
    }
    object.into()
}

pub fn pairs<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> JsValue {
    pairs.map(|(name, value)| Array::of2(&name.into(), &value.into())).collect::<Array>().into()
}

pub fn describe(error: &JsValue) -> String {
    let message = error.dyn_ref::<js_sys::Error>().map(|error| error.message().into());
    message.or_else(|| error.as_string()).unwrap_or_else(|| "an unknown error".to_owned())
}
