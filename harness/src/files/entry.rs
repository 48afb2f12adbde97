//! What is known of one path.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use crate::error::{Context, Result};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub path: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub size: u64,
    pub mode: u32,
    /// In epoch milliseconds.
    pub modified_at: i64,
    /// Of a symlink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip)]
    pub uid: u32,
    #[serde(skip)]
    pub gid: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Other,
}

impl Entry {
    pub(super) fn of(path: &Path) -> Result<Self> {
        let metadata = fs::symlink_metadata(path).cannot("read", path)?;
        let kind = match metadata.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_symlink() => Kind::Symlink,
            _ => Kind::Other,
        };
        let target = metadata.is_symlink().then(|| fs::read_link(path)).transpose().cannot("read", path)?;
        Ok(Self {
            name: path.components().next_back().map(|it| it.as_os_str().to_string_lossy().into()).unwrap_or_default(),
            path: path.to_string_lossy().into(),
            kind,
            size: metadata.len(),
            mode: metadata.mode() & 0o7777,
            modified_at: metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000),
            target: target.map(|target| target.to_string_lossy().into()),
            uid: metadata.uid(),
            gid: metadata.gid(),
        })
    }

    /// What a symlink leads to in the end. Absent for a broken one, and for anything else.
    pub fn followed(&self) -> Option<Self> {
        self.target.as_ref().and_then(|_| Self::of(&fs::canonicalize(&self.path).ok()?).ok())
    }
}
