//! The Workers runtime: the entry points, the Durable Objects, and [`crate::host::Host`] for workerd.

mod bindings;
mod fetch;
mod front;
mod host;
mod message;
mod objects;

use wasm_bindgen::JsValue;
use worker::Env;

use crate::settings::Settings;

fn read_settings(env: &Env) -> Settings {
    Settings::read(&|name| {
        let value = js_sys::Reflect::get(env, &JsValue::from_str(name)).ok().filter(|value| !value.is_undefined())?;
        // A variable in wrangler's config may be a table or a boolean as well as text.
        value.as_string().or_else(|| js_sys::JSON::stringify(&value).ok()?.as_string())
    })
}

fn fill_random(bytes: &mut [u8]) {
    if getrandom::fill(bytes).is_err() {
        // Going on would reuse nonces and hand out guessable tokens.
        wasm_bindgen::throw_str("the runtime has no source of randomness");
    }
}
