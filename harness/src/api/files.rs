//! The routes for files and archives.

use std::io::{self, Read, SeekFrom};
use std::ops::Range;

use axum::Json;
use axum::body::Body;
use axum::http::header::{CONTENT_RANGE, RANGE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use protocol::data::FILE_SIZE_HEADER;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body;
use super::extract::{Params, Scope};
use crate::error::{Context, Error, Reason, Result};
use crate::files::{Entry, Files, Part, WriteOptions};

const MAX_STAT_PATHS: usize = 20_000;
const MAX_STAT_BODY_BYTES: usize = 16 << 20;

/// Each route reads the parameters that apply to it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FileQuery {
    /// Empty for the run's folder.
    path: String,
    to: String,
    mode: Option<Mode>,
    size: Option<u64>,
    upload: Option<String>,
    offset: u64,
    last: bool,
    recursive: bool,
    depth: Option<usize>,
    gzip: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Mode(u32);

impl TryFrom<String> for Mode {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u32::from_str_radix(&text, 8).ok().filter(|mode| *mode <= 0o7777).map(Self).ok_or("must be octal, such as 644")
    }
}

fn required(name: &str, value: &str) -> Result<()> {
    if value.is_empty() { Err(Error::invalid(format!("invalid query: {name} is missing"))) } else { Ok(()) }
}

pub async fn read(scope: Scope, Params(query): Params<FileQuery>, headers: HeaderMap) -> Result<Response> {
    required("path", &query.path)?;
    download(&scope, query.path, headers.get(RANGE)).await
}

pub async fn download(scope: &Scope, path: String, range: Option<&HeaderValue>) -> Result<Response> {
    let open = move |files: &Files| Ok((files.open(&path)?, files.resolve(&path)));
    let ((mut content, size), path) = scope.files(open).await?;
    let range = range.map(|range| range.to_str().ok().and_then(|range| parse_range(range, size)));
    if range == Some(None) {
        let error = Reason::BadRange.error(format!("Range must be one range within the file's {size} bytes"));
        return Ok(([(CONTENT_RANGE, format!("bytes */{size}"))], error).into_response());
    }
    let Range { start, end } = range.clone().flatten().unwrap_or(0..size);
    let body = body::written_by(move |writer| {
        content.seek(SeekFrom::Start(start)).cannot("read", &path)?;
        if io::copy(&mut content.take(end - start), writer).cannot("read", &path)? < end - start {
            return Err(Reason::Io.error(format!("{} shrank while it was read", path.display())));
        }
        Ok(())
    });
    let response = ([(FILE_SIZE_HEADER, end - start)], body::binary(body.await?));
    if range.is_none() {
        return Ok(response.into_response());
    }
    Ok((StatusCode::PARTIAL_CONTENT, [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))], response)
        .into_response())
}

fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    let range = match header.strip_prefix("bytes=")?.trim().split_once('-')? {
        ("", length) => size.saturating_sub(length.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    };
    Some(range).filter(|range| !range.is_empty())
}

pub async fn write(scope: Scope, Params(query): Params<FileQuery>, body: Body) -> Result<Response> {
    required("path", &query.path)?;
    if query.offset > 0 {
        required("upload", query.upload.as_deref().unwrap_or_default())?;
    }
    let (path, body) = (query.path, body::reader(body));
    let options = WriteOptions { mode: query.mode.map(|mode| mode.0), size: query.size, ..WriteOptions::default() };
    let part = query.upload.map(|upload| Part { upload, offset: query.offset, is_last: query.last });
    let write = move |files: &Files| {
        let Some(part) = part else { return Ok(Json(files.write(&path, options, body)?).into_response()) };
        let offset = files.write_part(&path, &part, options, body)?;
        Ok(if part.is_last {
            Json(files.stat(&path)?).into_response()
        } else {
            Json(json!({ "offset": offset })).into_response()
        })
    };
    scope.files(write).await
}

pub async fn remove(scope: Scope, Params(query): Params<FileQuery>) -> Result<Json<Value>> {
    required("path", &query.path)?;
    scope.files(move |files| files.remove(&query.path, query.recursive)).await?;
    Ok(Json(json!({})))
}

pub async fn list(scope: Scope, Params(query): Params<FileQuery>) -> Result<Response> {
    let depth = query.depth.unwrap_or(1);
    if depth == 0 {
        return Err(Error::invalid("invalid query: depth must be at least 1"));
    }
    body::chunked_json(scope.files(move |files| files.list(&query.path, depth)).await?).await
}

pub async fn stat(scope: Scope, Params(query): Params<FileQuery>) -> Result<Json<Entry>> {
    scope.files(move |files| files.stat(&query.path)).await.map(Json)
}

#[derive(Deserialize)]
struct Paths {
    paths: Vec<String>,
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<Option<Entry>>,
}

pub async fn stat_many(scope: Scope, body: Body) -> Result<Response> {
    let Paths { paths } = body::json(body, MAX_STAT_BODY_BYTES).await?;
    if paths.len() > MAX_STAT_PATHS {
        return Err(Error::invalid(format!("paths: at most {MAX_STAT_PATHS} are allowed")));
    }
    let stat = |files: &Files, path: &str| match files.stat(path) {
        Err(error) if matches!(error.reason, Reason::PathNotFound | Reason::NotADirectory) => Ok(None),
        result => result.map(Some),
    };
    let entries = scope.files(move |files| paths.iter().map(|path| stat(files, path)).collect()).await?;
    body::chunked_json(Entries { entries }).await
}

pub async fn make_folder(scope: Scope, Params(query): Params<FileQuery>) -> Result<Json<Entry>> {
    required("path", &query.path)?;
    scope.files(move |files| files.make_folder(&query.path, query.mode.map(|mode| mode.0))).await.map(Json)
}

pub async fn rename(scope: Scope, Params(query): Params<FileQuery>) -> Result<Json<Entry>> {
    required("path", &query.path)?;
    required("to", &query.to)?;
    scope.files(move |files| files.rename(&query.path, &query.to)).await.map(Json)
}

pub async fn pack(scope: Scope, Params(query): Params<FileQuery>) -> Result<Response> {
    let run = scope.run().await?;
    body::written_by(move |writer| run.files.pack(&query.path, query.gzip, writer)).await.map(body::binary)
}

pub async fn unpack(scope: Scope, Params(query): Params<FileQuery>, body: Body) -> Result<Json<Value>> {
    let body = body::reader(body);
    let entries = scope.files(move |files| files.unpack(&query.path, query.gzip, body)).await?;
    Ok(Json(json!({ "entries": entries })))
}
