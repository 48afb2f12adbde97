//! A file's entry in E2B's form. Making one reads the disk.

use std::path::Path;

use chrono::{DateTime, SecondsFormat};
use serde::Serialize;

use crate::files::attributes::{self, Attributes};
use crate::files::{Accounts, Entry, Kind};

/// A file's metadata are the extended attributes whose names start with this.
pub const METADATA_PREFIX: &str = "user.e2b.";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryInfo {
    name: String,
    path: String,
    #[serde(rename = "type")]
    kind: &'static str,
    size: String,
    mode: u32,
    permissions: String,
    owner: String,
    group: String,
    modified_time: String,
    is_symlink: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    symlink_target: Option<String>,
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    metadata: Attributes,
}

impl EntryInfo {
    /// A symlink has the type and mode of its target, if there is one.
    pub fn new(entry: Entry, accounts: &Accounts) -> Self {
        let followed = entry.followed();
        let &Entry { kind, mode, .. } = followed.as_ref().unwrap_or(&entry);
        Self {
            kind: match kind {
                Kind::File => "FILE_TYPE_FILE",
                Kind::Directory => "FILE_TYPE_DIRECTORY",
                Kind::Symlink => "FILE_TYPE_SYMLINK",
                Kind::Other => "FILE_TYPE_UNSPECIFIED",
            },
            size: entry.size.to_string(),
            mode: mode & 0o777,
            permissions: permissions(&entry),
            owner: accounts.user(entry.uid),
            group: accounts.group(entry.gid),
            modified_time: timestamp(entry.modified_at),
            is_symlink: entry.kind == Kind::Symlink,
            symlink_target: followed.map(|target| target.path).or(entry.target),
            metadata: attributes::read(Path::new(&entry.path), METADATA_PREFIX),
            name: entry.name,
            path: entry.path,
        }
    }
}

fn permissions(entry: &Entry) -> String {
    let kind = match entry.kind {
        Kind::File | Kind::Other => '-',
        Kind::Directory => 'd',
        Kind::Symlink => 'L',
    };
    let bit = |(place, letter)| if entry.mode & (0o400_u32 >> place) == 0 { '-' } else { letter };
    std::iter::once(kind).chain("rwxrwxrwx".char_indices().map(bit)).collect()
}

/// RFC 3339. The SDKs refuse a time outside the years 1 to 9999, which a file can have.
pub fn timestamp(epoch_millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(epoch_millis.clamp(-62_135_596_800_000, 253_402_300_799_000));
    time.unwrap_or_default().to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
