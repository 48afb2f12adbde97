//! `runtime.ts`, and the parts of the runtime that `worker` does not bind, or binds without catching their exceptions.

use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;
use worker::web_sys::ReadableStream;

#[wasm_bindgen(module = "/src/edge/runtime.ts")]
extern "C" {
    #[wasm_bindgen(js_name = targetOf)]
    pub fn target_of(request: &Message) -> String;

    #[wasm_bindgen(js_name = headOf)]
    pub fn head_of(request: &Message) -> String;

    #[wasm_bindgen(js_name = hasSmallBody)]
    pub fn has_small_body(message: &Message) -> bool;

    #[wasm_bindgen(catch)]
    pub fn respond(status: u16, headers: &str, body: &JsValue) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(js_name = callObject)]
    pub fn call_object(env: &JsValue, binding: &str, name: &str, request: &JsValue) -> Promise;

    #[wasm_bindgen(catch, js_name = startExchange)]
    pub fn start_exchange(
        fetcher: &JsValue,
        head: &str,
        body: Option<&[u8]>,
        chunked: bool,
        needs_text: bool,
    ) -> Result<Exchange, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    pub type Exchange;

    #[wasm_bindgen(method, getter)]
    pub fn answer(this: &Exchange) -> Promise;

    #[wasm_bindgen(method, getter)]
    pub fn response(this: &Exchange) -> Message;

    #[wasm_bindgen(method)]
    pub fn abort(this: &Exchange);

    #[wasm_bindgen(js_name = setTimeout)]
    pub fn set_timeout(callback: &Closure<dyn Fn()>, milliseconds: f64) -> JsValue;

    #[wasm_bindgen(js_name = clearTimeout)]
    pub fn clear_timeout(id: &JsValue);

    /// A Durable Object's.
    pub type State;

    #[wasm_bindgen(method, getter)]
    pub fn storage(this: &State) -> Storage;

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

    /// A request or a response.
    #[derive(Clone)]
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
}

pub fn describe(error: &JsValue) -> String {
    let message = error.dyn_ref::<js_sys::Error>().map(|error| error.message().into());
    message.or_else(|| error.as_string()).unwrap_or_else(|| "an unknown error".to_owned())
}
