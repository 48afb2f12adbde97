//! Turns inotify's events into changes. The harness's own partial files are hidden, so that its writes look like any.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::mpsc::Sender;
use tokio::task;
use walkdir::WalkDir;

use super::{Action, Change, Options};
use crate::error::{Context, Error, Reason, Result};
use crate::files::{Entry, MAX_LISTED, PARTIAL_PREFIX, REPLACES_SUFFIX};

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::DELETE_SELF)
    .union(WatchFlags::EXCL_UNLINK)
    .union(WatchFlags::ONLYDIR);

/// Sends changes until the receiver is dropped, or an error is sent.
pub fn start(root: PathBuf, options: Options, sender: Sender<Result<Change>>) -> Result<()> {
    let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(|it| refused(&root, it))?;
    let events = inotify.try_clone().and_then(Receiver::from_owned_fd_unchecked).cannot("watch", &root)?;
    let mut tree = Tree { inotify, root, options, folders: HashMap::new(), own_move: None, changes: Vec::new() };
    tree.add(Path::new(""), false)?;
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            Err(error) = forward(tree, &events, &sender) => drop(sender.send(Err(error)).await),
        }
    });
    Ok(())
}

async fn forward(mut tree: Tree, inotify: &Receiver, sender: &Sender<Result<Change>>) -> Result<()> {
    loop {
        let events = match inotify.readable().await.and_then(|()| inotify.try_io(|| read_events(inotify))) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            result => result.cannot("watch", &tree.root)?,
        };
        let handled;
        (handled, tree) =
            task::spawn_blocking(move || (events.iter().try_for_each(|it| tree.handle(it)), tree)).await?;
        for change in tree.changes.drain(..) {
            sender.send(Ok(change)).await.ok();
        }
        handled?;
    }
}

struct Event {
    descriptor: i32,
    flags: ReadFlags,
    /// The same in the two events of a move.
    cookie: u32,
    /// Absent if it is about the watched folder itself.
    name: Option<OsString>,
}

/// One buffer's worth.
fn read_events(inotify: &Receiver) -> io::Result<Vec<Event>> {
    let (mut buffer, mut events) = ([MaybeUninit::uninit(); 8192], Vec::new());
    let mut reader = inotify::Reader::new(inotify, &mut buffer);
    while events.is_empty() || !reader.is_buffer_empty() {
        let event = reader.next()?;
        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).to_owned());
        events.push(Event { descriptor: event.wd(), flags: event.events(), cookie: event.cookie(), name });
    }
    Ok(events)
}

fn refused(path: &Path, error: Errno) -> Error {
    let limit = match error {
        Errno::MFILE => "fs.inotify.max_user_instances",
        Errno::NOSPC => "fs.inotify.max_user_watches",
        _ => return Error::io("watch", path, &error.into()),
    };
    Reason::TooMany.error(format!("cannot watch {}: the node's limit {limit} is reached", path.display()))
}

fn overflow() -> Error {
    Reason::TooMany.error("changes came faster than they were read, and some were lost: watch again")
}

fn is_partial(name: &OsStr) -> bool {
    name.as_bytes().starts_with(PARTIAL_PREFIX.as_bytes())
}

struct Tree {
    inotify: OwnedFd,
    root: PathBuf,
    options: Options,
    /// Relative to the root, by watch descriptor.
    folders: HashMap<i32, PathBuf>,
    /// The cookie of the latest move of a partial file, and whether that replaces a file.
    own_move: Option<(u32, bool)>,
    /// Not yet sent.
    changes: Vec<Change>,
}

impl Tree {
    /// Watches the folder, and those in it if recursive. What a new folder holds was made before it could be watched.
    fn add(&mut self, folder: &Path, is_new: bool) -> Result<()> {
        let is_root = folder.as_os_str().is_empty();
        let depth = if self.options.recursive { usize::MAX } else { 0 };
        let walk = WalkDir::new(self.root.join(folder)).max_depth(depth).follow_root_links(is_root).into_iter();
        for found in walk.filter_entry(|it| !is_partial(it.file_name())).flatten() {
            let name = found.path().strip_prefix(&self.root).unwrap_or(folder);
            if found.file_type().is_dir() || (is_root && found.depth() == 0) {
                match inotify::add_watch(&self.inotify, found.path(), EVENTS) {
                    Ok(descriptor) => drop(self.folders.insert(descriptor, name.to_owned())),
                    // It has just gone, or is not ours to read.
                    Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                    Err(error) => return Err(refused(found.path(), error)),
                }
            }
            if is_new && found.depth() > 0 {
                self.report(name, Action::Created);
                if found.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
                    self.report(name, Action::Written);
                }
            }
            if self.changes.len() > MAX_LISTED {
                return Err(overflow());
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: &Event) -> Result<()> {
        let has = |flag| event.flags.intersects(flag);
        if has(ReadFlags::QUEUE_OVERFLOW) {
            return Err(overflow());
        } else if has(ReadFlags::IGNORED) {
            self.folders.remove(&event.descriptor);
        }
        let Some(folder) = self.folders.get(&event.descriptor) else { return Ok(()) };
        let Some(name) = &event.name else {
            // What happens to any other folder is reported by its parent.
            if has(ReadFlags::DELETE_SELF) && folder.as_os_str().is_empty() {
                self.report(Path::new("."), Action::Removed);
            }
            return Ok(());
        };
        let path = folder.join(name);
        if is_partial(name) {
            if has(ReadFlags::MOVED_FROM) {
                self.own_move = Some((event.cookie, name.as_bytes().ends_with(REPLACES_SUFFIX.as_bytes())));
            }
        } else if let Some((_, replaces)) = self.own_move.take_if(|(cookie, _)| *cookie == event.cookie) {
            if !replaces {
                self.report(&path, Action::Created);
            }
            self.report(&path, Action::Written);
        } else if has(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            self.report(&path, Action::Created);
            if has(ReadFlags::ISDIR) && self.options.recursive {
                self.add(&path, has(ReadFlags::CREATE))?;
            }
        } else if has(ReadFlags::MOVED_FROM) {
            self.report(&path, Action::Renamed);
            if has(ReadFlags::ISDIR) {
                for (descriptor, _) in self.folders.extract_if(|_, folder| folder.starts_with(&path)) {
                    inotify::remove_watch(&self.inotify, descriptor).ok();
                }
            }
        } else if has(ReadFlags::MODIFY) {
            self.report(&path, Action::Written);
        } else if has(ReadFlags::DELETE) {
            self.report(&path, Action::Removed);
        } else if has(ReadFlags::ATTRIB) {
            self.report(&path, Action::Changed);
        }
        Ok(())
    }

    fn report(&mut self, name: &Path, action: Action) {
        let has_entry = self.options.with_entries && !matches!(action, Action::Removed | Action::Renamed);
        let entry = has_entry.then(|| Entry::of(&self.root.join(name)).ok()).flatten();
        self.changes.push(Change { name: name.to_string_lossy().into(), action, entry });
    }
}
