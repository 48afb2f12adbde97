//! Reports the changes in a folder. A watcher that cannot keep up ends with an error, so no change is lost unsaid.

#[cfg(target_os = "linux")]
mod inotify;

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Entry, Files};
use crate::error::{Context, Error, Reason, Result};
use crate::lock;

const MAX_WATCHERS: usize = 64;
/// Beyond these, changes wait in the kernel's queue, which by default takes 16,384.
const QUEUED_CHANGES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Created,
    Written,
    Removed,
    /// Under its old name. The new one is `Created`.
    Renamed,
    /// Its mode, owner or times.
    Changed,
}

pub struct Change {
    /// Relative to the watched folder, which itself is `.`.
    pub name: String,
    pub action: Action,
    /// If entries were asked for, and the file is still there.
    pub entry: Option<Entry>,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub recursive: bool,
    pub with_entries: bool,
}

/// Watches until it is dropped.
pub struct Watcher {
    changes: mpsc::Receiver<Result<Change>>,
    /// Kept for the next poll, as the changes before it are returned first.
    error: Option<Error>,
    _permit: OwnedSemaphorePermit,
}

impl Watcher {
    /// Waits for at least one change.
    pub async fn wait(&mut self) -> Result<Vec<Change>> {
        let mut changes = self.poll()?;
        if changes.is_empty() {
            changes.extend(self.changes.recv().await.transpose()?);
        }
        Ok(changes)
    }

    /// The changes since the last call.
    pub fn poll(&mut self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        while self.error.is_none() && changes.len() < QUEUED_CHANGES {
            match self.changes.try_recv() {
                Ok(Ok(change)) => changes.push(change),
                Ok(Err(error)) => self.error = Some(error),
                Err(mpsc::error::TryRecvError::Empty) => break,
                Err(_) => self.error = Some(Reason::Io.error("the watcher has ended")),
            }
        }
        match &self.error {
            Some(error) if changes.is_empty() => Err(error.reason.error(&error.message)),
            _ => Ok(changes),
        }
    }
}

pub struct Watchers {
    permits: Arc<Semaphore>,
    /// Those that outlive a request, by id.
    kept: Mutex<HashMap<String, Watcher>>,
}

impl Default for Watchers {
    fn default() -> Self {
        Self { permits: Arc::new(Semaphore::new(MAX_WATCHERS)), kept: Mutex::default() }
    }
}

impl Watchers {
    /// Returns its id.
    pub fn keep(&self, watcher: Watcher) -> String {
        let id = format!("{:016x}", fastrand::u64(..));
        lock(&self.kept).insert(id.clone(), watcher);
        id
    }

    pub fn poll(&self, id: &str) -> Option<Result<Vec<Change>>> {
        lock(&self.kept).get_mut(id).map(Watcher::poll)
    }

    pub fn remove(&self, id: &str) -> Option<Watcher> {
        lock(&self.kept).remove(id)
    }
}

impl Files {
    /// Every change after this returns is reported. A symlink is followed only at `path`.
    pub fn watch(&self, path: &str, options: Options) -> Result<Watcher> {
        let folder = self.resolve(path);
        fs::read_dir(&folder).cannot("watch", &folder)?;
        let too_many = |_| Reason::TooMany.error(format!("a run may have {MAX_WATCHERS} watchers"));
        let permit = Arc::clone(&self.watchers.permits).try_acquire_owned().map_err(too_many)?;
        let (sender, changes) = mpsc::channel(QUEUED_CHANGES);
        inotify::start(folder, options, sender)?;
        Ok(Watcher { changes, error: None, _permit: permit })
    }
}

#[cfg(not(target_os = "linux"))]
mod inotify {
    pub fn start<T>(_: std::path::PathBuf, _: super::Options, _: T) -> super::Result<()> {
        Err(super::Reason::Io.error("watching a folder needs Linux"))
    }
}
