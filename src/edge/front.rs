//! The stateless Worker.

use wasm_bindgen::{JsCast, JsValue};
use worker::wasm_bindgen_futures::JsFuture;
use worker::{Context, Env, event, web_sys};

use super::bindings::{Namespace, describe, object};
use super::message::{read_request, target, write_response};
use super::{fill_random, read_settings};
use crate::api::front::{self, Destination};
use crate::ids::WorkspaceId;

const DIRECTORY_NAME: &str = "directory";

#[event(fetch)]
async fn fetch(request: web_sys::Request, env: Env, _context: Context) -> worker::Result<web_sys::Response> {
    let (method, path, _) = target(&request);
    let forwarded = match front::destination(&method, &path) {
        Destination::Workspace(id) => Some(call_workspace(&env, &id, &request).await),
        Destination::WorkspaceThenDirectory(id) => Some(call_workspace_then_directory(&env, &id, &request).await),
        Destination::Directory => Some(call(&env, "DIRECTORY", DIRECTORY_NAME, &request, &JsValue::UNDEFINED).await),
        Destination::Here => None,
    };
    let failure = match forwarded {
        Some(Ok(response)) => return Ok(response),
        Some(Err(error)) => Some(describe(&error)),
        None => None,
    };
    let mut random = [0; 16];
    fill_random(&mut random);
    let (request, settings) = (read_request(&request), read_settings(&env));
    let Some(cause) = failure else { return write_response(front::answer(&request, &settings, random)) };
    let response = front::unavailable(&request, &settings, random);
    let request_id = response.headers.iter().find(|(name, _)| *name == "x-request-id").map(|(_, id)| id);
    let event =
        serde_json::json!({"event": "object_unavailable", "requestId": request_id, "path": path, "error": cause});
    worker::console_log!("{event}");
    write_response(response)
}

async fn call_workspace(env: &Env, id: &WorkspaceId, request: &web_sys::Request) -> Result<web_sys::Response, JsValue> {
    call(env, "WORKSPACES", id.as_str(), request, &JsValue::UNDEFINED).await
}

/// If the directory fails, the caller gets an error and repeats a request that is safe to repeat.
async fn call_workspace_then_directory(
    env: &Env,
    id: &WorkspaceId,
    request: &web_sys::Request,
) -> Result<web_sys::Response, JsValue> {
    let response = call_workspace(env, id, request).await?;
    if !response.ok() {
        return Ok(response);
    }
    let mut url = format!("https://directory/workspaces/{id}");
    if response.status() != 204 {
        let summary = JsFuture::from(web_sys::Response::clone(&response)?.json()?).await?;
        let created_at = js_sys::Reflect::get(&summary, &"createdAt".into())?;
        url = format!("{url}?createdAt={}", js_sys::JSON::stringify(&created_at)?);
    }
    let init = object(&[("method", &request.method().into()), ("headers", &request.headers())]);
    let noted = call(env, "DIRECTORY", DIRECTORY_NAME, &url.into(), &init).await?;
    Ok(if noted.ok() { response } else { noted })
}

async fn call(
    env: &Env,
    binding: &str,
    name: &str,
    target: &JsValue,
    init: &JsValue,
) -> Result<web_sys::Response, JsValue> {
    let namespace: Namespace = js_sys::Reflect::get(env, &binding.into())?.unchecked_into();
    Ok(JsFuture::from(namespace.get_by_name(name)?.fetch(target, init)?).await?.unchecked_into())
}
