//! The route `/files`, which carries the content of files.

use std::io::{BufRead, BufReader};
use std::path::Path;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use flate2::bufread::MultiGzDecoder;
use protocol::e2b::ENCODING_HEADER;
use serde::{Deserialize, Serialize};
use tokio::task;

use super::entry::METADATA_PREFIX;
use super::failure::{Failure, Result};
use super::multipart::Multipart;
use super::sandbox::{Sandbox, check_user};
use crate::api::extract::Params;
use crate::api::{body, files};
use crate::error::{self, Error};
use crate::files::attributes::Attributes;
use crate::files::{BUFFER_BYTES, MAX_LISTED, WriteOptions};

const METADATA_HEADER_PREFIX: &str = "x-metadata-";
const MAX_METADATA_BYTES: usize = 4096;
/// Linux allows 255 bytes for an attribute's name.
const MAX_KEY_BYTES: usize = 255 - METADATA_PREFIX.len();

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Query {
    path: String,
    username: String,
    /// The body's length before it is decompressed.
    size: Option<u64>,
}

#[derive(Serialize)]
struct Written {
    name: String,
    path: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    metadata: Attributes,
}

pub async fn download(sandbox: Sandbox, query: error::Result<Params<Query>>) -> Result<Response> {
    let Params(query) = query?;
    check_user(&query.username)?;
    Ok(files::download(&sandbox.scope, sandbox.path(required(&query.path)?), None).await?)
}

pub async fn upload(
    sandbox: Sandbox,
    query: error::Result<Params<Query>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let Params(Query { path, username, size }) = query?;
    check_user(&username)?;
    let upload = Upload { sandbox, metadata: metadata(&headers)? };
    let (boundary, is_gzip, body) = (boundary(&headers)?, is_gzip(&headers)?, body::reader(body));
    let write = move || {
        // Only a plain body needs its size: gzip and multipart mark their own ends.
        let (body, size): (Box<dyn BufRead>, _) = if is_gzip {
            (Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(body))), None)
        } else {
            (Box::new(body), size)
        };
        match boundary {
            Some(boundary) => upload.write_parts(&path, Multipart::new(body, boundary)),
            None => Ok(vec![upload.write(&path, size, body)?]),
        }
    };
    let written = task::spawn_blocking(write).await.map_err(Error::from)??;
    Ok(body::chunked_json(written).await?)
}

struct Upload {
    sandbox: Sandbox,
    metadata: Attributes,
}

impl Upload {
    /// After an error, the files that were already written are kept.
    fn write_parts(&self, path: &str, mut parts: Multipart<impl BufRead>) -> Result<Vec<Written>> {
        let mut written = Vec::new();
        let invalid = |error| Failure::invalid(format!("invalid multipart: {error}"));
        while let Some((name, content)) = parts.next_file().map_err(invalid)? {
            if !path.is_empty() && !written.is_empty() {
                return Err(Failure::invalid("the query has one path for several files: only the first was written"));
            } else if written.len() == MAX_LISTED {
                return Err(Failure::invalid(format!("only the first {MAX_LISTED} files were written")));
            }
            written.push(self.write(if path.is_empty() { &name } else { path }, None, content)?);
        }
        Ok(written)
    }

    fn write(&self, path: &str, size: Option<u64>, content: impl BufRead) -> Result<Written> {
        let path = self.sandbox.path(required(path)?);
        let attributes = self.metadata.iter().map(|(key, value)| (format!("{METADATA_PREFIX}{key}"), value.clone()));
        let options = WriteOptions { mode: None, size, attributes: attributes.collect() };
        self.sandbox.run.files.write(&path, options, content)?;
        let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Written { name, path, kind: "file", metadata: self.metadata.clone() })
    }
}

fn required(path: &str) -> Result<&str> {
    if path.is_empty() { Err(Failure::invalid("the file's path is missing")) } else { Ok(path) }
}

fn is_gzip(headers: &HeaderMap) -> Result<bool> {
    match headers.get(ENCODING_HEADER).map(HeaderValue::as_bytes) {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip") => Ok(true),
        Some(_) => Err(Failure::invalid("Content-Encoding must be gzip or identity")),
    }
}

/// Absent if the body is one file.
fn boundary(headers: &HeaderMap) -> Result<Option<String>> {
    let content_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match (media_type.as_str(), multer::parse_boundary(content_type)) {
        ("application/octet-stream", _) => Ok(None),
        (_, Ok(boundary)) => Ok(Some(boundary)),
        _ => Err(Failure::invalid(
            "Content-Type must be application/octet-stream, or multipart/form-data with a boundary",
        )),
    }
}

fn metadata(headers: &HeaderMap) -> Result<Attributes> {
    let mut metadata = Attributes::new();
    for (name, value) in headers {
        let Some(key) = name.as_str().strip_prefix(METADATA_HEADER_PREFIX) else { continue };
        let value = value.to_str().ok().filter(|_| (1..=MAX_KEY_BYTES).contains(&key.len())).ok_or_else(|| {
            Failure::invalid(format!("metadata {key:?}: a key has 1 to {MAX_KEY_BYTES} bytes, and a value is ASCII"))
        })?;
        metadata.insert(key.to_owned(), value.to_owned());
    }
    let size: usize = metadata.iter().map(|(key, value)| METADATA_PREFIX.len() + key.len() + value.len()).sum();
    if size > MAX_METADATA_BYTES {
        return Err(Failure::invalid(format!("the metadata are over {MAX_METADATA_BYTES} bytes")));
    }
    Ok(metadata)
}
