//! A run's files. Paths are absolute, or relative to the run's folder. Every function here blocks its thread.

mod accounts;
pub mod attributes;
mod entry;
mod pack;
mod unpack;
pub mod watch;
mod write;

use std::fs::{self, File, Permissions};
use std::io::{self, Cursor, ErrorKind, Read, Seek};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};
use serde::Serialize;
use walkdir::WalkDir;

pub use self::accounts::Accounts;
pub use self::entry::{Entry, Kind};
use self::watch::Watchers;
pub use self::write::{Part, WriteOptions};
use crate::error::{Context, Error, Reason, Result};
use crate::recent_ids::RecentIds;

pub const BUFFER_BYTES: usize = 256 << 10;
pub const MAX_LISTED: usize = 100_000;
/// Files in /proc and /sys state a size that is not theirs: 0, or one page. Such a file is read to learn its size.
const UNSURE_SIZE: u64 = 64 << 10;
const MAX_UNSURE_BYTES: u64 = 16 << 20;
const PARTIAL_PREFIX: &str = ".edgepool-partial-";
/// Ends the name of a partial file that will replace another. It tells a watcher that the file is not new.
const REPLACES_SUFFIX: &str = ".replaces";

pub trait Content: Read + Seek + Send {}
impl<T: Read + Seek + Send> Content for T {}

#[derive(Serialize)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// There were too many entries, or a folder among them could not be read.
    pub truncated: bool,
}

pub struct Files {
    folder: PathBuf,
    finished_uploads: Mutex<RecentIds>,
    pub watchers: Watchers,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, finished_uploads: Mutex::default(), watchers: Watchers::default() }
    }

    /// Without `.` and a final slash. `..` stays, as only the file system knows where it leads after a symlink.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.folder.join(path).components().collect()
    }

    /// The content of a regular file, and its size.
    pub fn open(&self, path: &str) -> Result<(Box<dyn Content>, u64)> {
        let path = self.resolve(path);
        let (file, metadata) = open_regular(&path)?;
        if metadata.len() > UNSURE_SIZE {
            return Ok((Box::new(file), metadata.len()));
        }
        let mut bytes = Vec::new();
        let size = file.take(MAX_UNSURE_BYTES + 1).read_to_end(&mut bytes).cannot("read", &path)? as u64;
        if size > MAX_UNSURE_BYTES {
            return Err(Reason::NotAFile.error(format!("{} is far longer than its stated size", path.display())));
        }
        Ok((Box::new(Cursor::new(bytes)), size))
    }

    /// Describes a symlink itself, not its target.
    pub fn stat(&self, path: &str) -> Result<Entry> {
        Entry::of(&self.resolve(path))
    }

    /// Each folder is followed by its contents, by name.
    pub fn list(&self, path: &str, depth: usize) -> Result<Listing> {
        let path = self.resolve(path);
        fs::read_dir(&path).cannot("list", &path)?;
        let mut listing = Listing { entries: Vec::new(), truncated: false };
        for found in WalkDir::new(&path).min_depth(1).max_depth(depth).sort_by_file_name() {
            match found.map_err(|error| walk_error(&path, error)).and_then(|found| Entry::of(found.path())) {
                Ok(_) if listing.entries.len() == MAX_LISTED => return Ok(Listing { truncated: true, ..listing }),
                Ok(entry) => listing.entries.push(entry),
                // A job has just deleted it.
                Err(error) if error.reason == Reason::PathNotFound => {}
                Err(_) => listing.truncated = true,
            }
        }
        Ok(listing)
    }

    /// Makes parents too. A folder that exists is no error.
    pub fn make_folder(&self, path: &str, mode: Option<u32>) -> Result<Entry> {
        let path = self.resolve(path);
        fs::create_dir_all(&path).cannot("create", &path)?;
        if let Some(mode) = mode {
            fs::set_permissions(&path, Permissions::from_mode(mode)).cannot("set the mode of", &path)?;
        }
        Entry::of(&path)
    }

    pub fn remove(&self, path: &str, recursive: bool) -> Result<()> {
        let path = self.resolve(path);
        let is_folder = fs::symlink_metadata(&path).cannot("delete", &path)?.is_dir();
        if !is_folder {
            return fs::remove_file(&path).cannot("delete", &path);
        }
        self.keep_own_folder(&path)?;
        if recursive { remove_folder(&path) } else { fs::remove_dir(&path).cannot("delete", &path) }
    }

    /// Makes the parents of `to`, and replaces a file or an empty folder that is there.
    pub fn rename(&self, from: &str, to: &str) -> Result<Entry> {
        let (source, target) = (self.resolve(from), self.resolve(to));
        if fs::symlink_metadata(&source).cannot("move", &source)?.is_dir() {
            self.keep_own_folder(&source)?;
        }
        let parent = make_parent(&target)?;
        let action = format!("move {} to", source.display());
        match fs::rename(&source, &target) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                let partial = partial_name().tempdir_in(parent).cannot(&action, &target)?;
                let copy = partial.path().join("copy");
                copy_tree(&source, &copy).and_then(|()| fs::rename(&copy, &target)).cannot(&action, &target)?;
                self.remove(from, true)?;
            }
            result => result.cannot(&action, &target)?,
        }
        Entry::of(&target)
    }

    /// No job could start without it.
    fn keep_own_folder(&self, folder: &Path) -> Result<()> {
        match (folder.canonicalize(), self.folder.canonicalize()) {
            (Ok(folder), Ok(own)) if own.starts_with(&folder) => {
                Err(Error::invalid(format!("{} is or holds the run's working directory", folder.display())))
            }
            _ => Ok(()),
        }
    }
}

/// Also removes read-only folders, which Go's module cache is made of.
pub fn remove_folder(folder: &Path) -> Result<()> {
    fn make_writable(folder: &Path) {
        fs::set_permissions(folder, Permissions::from_mode(0o700)).ok();
        let children = fs::read_dir(folder).into_iter().flatten().flatten();
        children.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).for_each(|it| make_writable(&it.path()));
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            make_writable(folder);
            fs::remove_dir_all(folder).cannot("delete", folder)
        }
        result => result.cannot("delete", folder),
    }
}

fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(source)?;
    if metadata.is_symlink() {
        return symlink(fs::read_link(source)?, target);
    } else if metadata.is_dir() {
        fs::create_dir(target)?;
        for child in fs::read_dir(source)? {
            let name = child?.file_name();
            copy_tree(&source.join(&name), &target.join(&name))?;
        }
    } else if metadata.is_file() {
        fs::copy(source, target)?;
    } else {
        return Err(io::Error::other(format!("{} is a special file", source.display())));
    }
    File::open(target)?.set_modified(metadata.modified()?)?;
    fs::set_permissions(target, metadata.permissions())
}

fn open_regular(path: &Path) -> Result<(File, fs::Metadata)> {
    if !fs::metadata(path).cannot("read", path)?.is_file() {
        return Err(not_a_file(path));
    }
    // Not blocking, in case a named pipe has just taken the file's place.
    let opened = rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let file = File::from(opened.map_err(io::Error::from).cannot("read", path)?);
    let metadata = file.metadata().cannot("read", path)?;
    Ok((file, metadata))
}

fn not_a_file(path: &Path) -> Error {
    Reason::NotAFile.error(format!("{} is not a regular file", path.display()))
}

fn make_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().ok_or_else(|| not_a_file(path))?;
    make_folders(parent).map(|()| parent)
}

fn make_folders(folder: &Path) -> Result<()> {
    match fs::create_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Err(Reason::NotADirectory.error(format!("{} is not a directory", folder.display())))
        }
        result => result.cannot("create", folder),
    }
}

/// For what is written beside its place and then renamed, so that it appears whole or not at all.
fn partial_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PARTIAL_PREFIX);
    builder
}

fn walk_error(root: &Path, error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(root).to_owned();
    Error::io("read", &path, &error.into_io_error().unwrap_or_else(|| ErrorKind::Other.into()))
}
