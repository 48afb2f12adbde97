//! Watches a folder, as a stream or by polling.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::stream;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task;

use super::connect::{Call, Framed, Unary};
use super::entry::EntryInfo;
use super::failure::{Code, Failure, Result};
use super::sandbox::Sandbox;
use crate::api::body;
use crate::error::Error;
use crate::files::Accounts;
use crate::files::watch::{Action, Change, Options, Watcher};

/// `allowNetworkMounts` is not read: any folder may be watched, and the changes that this node makes are seen.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    path: String,
    recursive: bool,
    include_entry: bool,
    watcher_id: String,
}

async fn watch(sandbox: &Sandbox, request: &Request) -> Result<Watcher> {
    let path = sandbox.path(&request.path);
    let options = Options { recursive: request.recursive, with_entries: request.include_entry };
    Ok(sandbox.scope.files(move |files| files.watch(&path, options)).await?)
}

pub async fn stream(sandbox: Sandbox, headers: HeaderMap, Framed(request): Framed<Request>) -> Result<Response> {
    let call = Call::new(&sandbox.run, &headers)?;
    let batches = stream::try_unfold(watch(&sandbox, &request).await?, async |mut watcher| {
        let events = events(watcher.wait().await?).await?;
        Ok(Some((events.into_iter().map(|event| json!({ "filesystem": event })).collect(), watcher)))
    });
    Ok(call.respond(&json!({ "start": {} }), json!({ "keepalive": {} }), batches))
}

pub async fn create(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let watcher = watch(&sandbox, &request).await?;
    Ok(Json(json!({ "watcherId": sandbox.run.files.watchers.keep(watcher) })))
}

pub async fn poll(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Response> {
    let changes = sandbox.run.files.watchers.poll(&request.watcher_id).ok_or_else(|| unknown(&request))??;
    Ok(body::chunked_json(json!({ "events": events(changes).await? })).await?)
}

pub async fn remove(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    sandbox.run.files.watchers.remove(&request.watcher_id).ok_or_else(|| unknown(&request))?;
    Ok(Json(json!({})))
}

fn unknown(request: &Request) -> Failure {
    Code::NotFound.failure(format!("watcher with id {} not found", request.watcher_id))
}

async fn events(changes: Vec<Change>) -> Result<Vec<Value>> {
    let describe = move || {
        let accounts = Accounts::read();
        let event = |Change { name, action, entry }| {
            let kind = match action {
                Action::Created => "EVENT_TYPE_CREATE",
                Action::Written => "EVENT_TYPE_WRITE",
                Action::Removed => "EVENT_TYPE_REMOVE",
                Action::Renamed => "EVENT_TYPE_RENAME",
                Action::Changed => "EVENT_TYPE_CHMOD",
            };
            json!({ "name": name, "type": kind, "entry": entry.map(|entry| EntryInfo::new(entry, &accounts)) })
        };
        changes.into_iter().map(event).collect()
    };
    Ok(task::spawn_blocking(describe).await.map_err(Error::from)?)
}
