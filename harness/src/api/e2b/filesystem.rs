//! The calls that describe, make, move and remove files.

use axum::Json;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connect::Unary;
use super::entry::EntryInfo;
use super::failure::{Failure, Result};
use super::sandbox::Sandbox;
use crate::api::body;
use crate::error::{self, Reason};
use crate::files::{Accounts, Entry, Files, Kind, MAX_LISTED};

/// Each call reads the fields that apply to it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    path: String,
    depth: usize,
    source: String,
    destination: String,
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<EntryInfo>,
}

async fn answer_with_entry(
    sandbox: &Sandbox,
    work: impl FnOnce(&Files) -> error::Result<Entry> + Send + 'static,
) -> Result<Json<Value>> {
    let entry = sandbox.scope.files(|files| Ok(EntryInfo::new(work(files)?, &Accounts::read()))).await?;
    Ok(Json(json!({ "entry": entry })))
}

pub async fn stat(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let path = sandbox.path(&request.path);
    // For a path below a file, the SDKs expect "not found".
    let missing = |error: error::Error| match error.reason {
        Reason::NotADirectory => Reason::PathNotFound.error(error.message),
        _ => error,
    };
    answer_with_entry(&sandbox, move |files| files.stat(&path).map_err(missing)).await
}

pub async fn make_folder(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let path = sandbox.path(&request.path);
    let make = move |files: &Files| match files.stat(&path).map(|entry| entry.followed().unwrap_or(entry).kind) {
        Ok(Kind::Directory) => Err(Reason::AlreadyExists.error(format!("{path} already exists"))),
        Ok(_) => Err(Reason::NotADirectory.error(format!("{path} already exists, and is not a directory"))),
        Err(_) => files.make_folder(&path, None),
    };
    answer_with_entry(&sandbox, make).await
}

pub async fn rename(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    if request.source.is_empty() || request.destination.is_empty() {
        return Err(Failure::invalid("source and destination must both be given"));
    }
    let (from, to) = (sandbox.path(&request.source), sandbox.path(&request.destination));
    answer_with_entry(&sandbox, move |files| files.rename(&from, &to)).await
}

/// A folder that may not be read is listed without its contents.
pub async fn list(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Response> {
    let path = sandbox.path(&request.path);
    let list = move |files: &Files| {
        let (listing, accounts) = (files.list(&path, request.depth.max(1))?, Accounts::read());
        if listing.truncated && listing.entries.len() == MAX_LISTED {
            return Err(error::Error::invalid(format!("{path} holds over {MAX_LISTED} entries at that depth")));
        }
        Ok(Entries { entries: listing.entries.into_iter().map(|entry| EntryInfo::new(entry, &accounts)).collect() })
    };
    Ok(body::chunked_json(sandbox.scope.files(list).await?).await?)
}

pub async fn remove(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let path = sandbox.path(&request.path);
    match sandbox.scope.files(move |files| files.remove(&path, true)).await {
        Err(error) if error.reason != Reason::PathNotFound => Err(error.into()),
        _ => Ok(Json(json!({}))),
    }
}
