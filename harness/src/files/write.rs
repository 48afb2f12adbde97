//! Writes a file so that it appears whole or not at all, from one body or from several parts.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufRead, Seek, SeekFrom, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::attributes::{self, Attributes};
use super::{Entry, Files, PARTIAL_PREFIX, REPLACES_SUFFIX, make_parent, not_a_file, partial_name};
use crate::error::{Context, Error, Reason, Result};
use crate::lock;

const DEFAULT_MODE: u32 = 0o644;

#[derive(Clone, Default)]
pub struct WriteOptions {
    /// By default, that of the file that is replaced.
    pub mode: Option<u32>,
    /// The body's length, if the caller knows it.
    pub size: Option<u64>,
    /// Those of the file that is replaced are not kept.
    pub attributes: Attributes,
}

pub struct Part {
    /// The caller's id for the upload.
    pub upload: String,
    pub offset: u64,
    pub is_last: bool,
}

impl Files {
    pub fn write(&self, path: &str, options: WriteOptions, body: impl BufRead) -> Result<Entry> {
        let target = Target::new(self.resolve(path), options)?;
        let suffix = if target.exists { REPLACES_SUFFIX } else { "" };
        let mut partial = partial_name().suffix(suffix).tempfile_in(make_parent(&target.path)?).map_err(|error| {
            // The library's message names the temporary file.
            Error::io("write", &target.path, &error.kind().into())
        })?;
        target.copy(body, partial.as_file_mut())?;
        target.finish(partial.as_file()).cannot("write", &target.path)?;
        partial.persist(&target.path).map_err(|it| it.error).cannot("write", &target.path)?;
        Entry::of(&target.path)
    }

    /// Returns where the next part starts. The last part puts the file in place. Any part may be sent again.
    pub fn write_part(&self, path: &str, part: &Part, options: WriteOptions, body: impl BufRead) -> Result<u64> {
        let target = Target::new(self.resolve(path), options)?;
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((&target.path, &part.upload));
        let partial = make_parent(&target.path)?.join(format!("{PARTIAL_PREFIX}{key:016x}"));
        let received = fs::metadata(&partial).map_or(0, |metadata| metadata.len());
        if part.offset > received {
            if part.is_last && lock(&self.finished_uploads).contains((key, part.offset)) {
                return Ok(part.offset + target.copy(body, &mut io::sink())?);
            }
            let message = format!("offset {} leaves a gap: {received} bytes were received", part.offset);
            return Err(Reason::WrongOffset(received).error(message));
        }

        let opened = File::options().write(true).create(true).truncate(false).mode(0o600).open(&partial);
        let mut file = opened.cannot("write", &target.path)?;
        file.seek(SeekFrom::Start(part.offset)).cannot("write", &target.path)?;
        let size = target.copy(body, &mut file).inspect_err(|error| {
            // Left there, the parts would keep the disk full.
            if error.reason == Reason::DiskFull {
                fs::remove_file(&partial).ok();
            }
        })?;
        if part.is_last {
            (file.set_len(part.offset + size))
                .and_then(|()| target.finish(&file))
                .and_then(|()| fs::rename(&partial, &target.path))
                .cannot("write", &target.path)?;
            lock(&self.finished_uploads).insert((key, part.offset));
        }
        Ok(part.offset + size)
    }
}

struct Target {
    path: PathBuf,
    exists: bool,
    permissions: Permissions,
    attributes: Attributes,
    size: Option<u64>,
}

impl Target {
    /// A symlink is written through, as by a shell's `>`.
    fn new(path: PathBuf, options: WriteOptions) -> Result<Self> {
        let path = if path.is_symlink() { path.canonicalize().unwrap_or(path) } else { path };
        let replaced = fs::metadata(&path).ok();
        if replaced.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Err(not_a_file(&path));
        }
        let (exists, WriteOptions { mode, size, attributes }) = (replaced.is_some(), options);
        let mode = mode.or(replaced.map(|metadata| metadata.permissions().mode())).unwrap_or(DEFAULT_MODE);
        Ok(Self { path, exists, permissions: Permissions::from_mode(mode), attributes, size })
    }

    /// The mode comes last, as a read-only file takes no attributes.
    fn finish(&self, file: &File) -> io::Result<()> {
        attributes::write(file, &self.attributes)?;
        file.set_permissions(self.permissions.clone())
    }

    fn copy(&self, body: impl BufRead, file: &mut impl Write) -> Result<u64> {
        // One byte more than was announced shows that the body is too long.
        let body = body.take(self.size.map_or(u64::MAX, |size| size.saturating_add(1)));
        let copied = copy(body, file, &self.path, |error| Error::invalid(format!("the body was cut: {error}")))?;
        match self.size {
            Some(size) if copied > size => Err(Error::invalid(format!("the body is longer than its size of {size}"))),
            Some(size) if copied < size => {
                Err(Error::invalid(format!("the body ended after {copied} of {size} bytes")))
            }
            _ => Ok(copied),
        }
    }
}

/// Unlike `io::copy`, it tells a failed read from a failed write.
pub fn copy(
    mut from: impl BufRead,
    to: &mut impl Write,
    path: &Path,
    unreadable: fn(io::Error) -> Error,
) -> Result<u64> {
    let mut copied = 0;
    while let chunk @ [_, ..] = from.fill_buf().map_err(unreadable)? {
        to.write_all(chunk).cannot("write", path)?;
        let size = chunk.len();
        from.consume(size);
        copied += size as u64;
    }
    Ok(copied)
}
