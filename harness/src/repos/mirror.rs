//! A node's mirror of one repository, which the sidecars of many pods share.
//!
//! ```text
//! mirrors/HASH               the bare repository; it is whole, or absent
//! state/HASH/use.lock        shared by each live pod that lists the repository
//! state/HASH/write.lock      held while the mirror is changed
//! state/HASH/update.json     the latest clone or fetch
//! state/HASH/tmp/            a clone in progress, or a mirror being removed
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use protocol::repos::{MIRRORS_FOLDER, Repo};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::git::Git;
use super::remote::Remote;

const STATE_FOLDER: &str = "state";
const CLONE_PATIENCE: Duration = Duration::from_mins(1);
/// Shorter, so that if the server hangs, the run can still start in time from the stale mirror.
const FETCH_PATIENCE: Duration = Duration::from_secs(20);
const MAX_PACKS: usize = 20;

#[derive(Default, Serialize, Deserialize)]
struct Update {
    number: u64,
    /// `None` while it runs, or if it was killed.
    outcome: Option<Result<(), String>>,
}

pub struct Mirror {
    pub path: PathBuf,
    state: PathBuf,
}

impl Mirror {
    pub fn new(cache: &Path, hash: &str) -> Self {
        Self { path: cache.join(MIRRORS_FOLDER).join(hash), state: cache.join(STATE_FOLDER).join(hash) }
    }

    pub fn hashes_in(cache: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(cache.join(STATE_FOLDER))?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned())).collect()
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// No pod removes the mirror while the returned file is open.
    pub fn hold(&self) -> io::Result<File> {
        let file = self.lock_file("use.lock")?;
        file.lock_shared().map(|()| file)
    }

    /// Clones or fetches. If another pod starts and ends an update while this waits for the lock, that result is used.
    pub fn update(&self, repo: &Repo) -> io::Result<()> {
        let before = self.latest_update().number;
        let lock = self.lock_file("write.lock")?;
        lock.lock()?;
        let latest = self.latest_update();
        match latest.outcome {
            Some(outcome) if latest.number > before => return outcome.map_err(io::Error::other),
            Some(Ok(())) => {}
            _ => self.remove_leftovers()?,
        }
        let number = latest.number + 1;
        self.record(&Update { number, outcome: None })?;
        let outcome = if self.exists() { self.fetch(repo) } else { self.clone_from(repo) };
        self.record(&Update { number, outcome: Some(outcome.as_ref().map_err(ToString::to_string).copied()) })?;
        outcome
    }

    /// Each fetch adds a pack. A geometric repack merges the small ones, and keeps unreachable objects too.
    pub fn merge_packs(&self) -> io::Result<()> {
        let files = fs::read_dir(self.path.join("objects/pack"))?.flatten();
        let packs = files.filter(|file| file.path().extension().is_some_and(|it| it == "pack")).count();
        let lock = self.lock_file("write.lock")?;
        if packs > MAX_PACKS && lock.try_lock().is_ok() {
            Git::at(&self.path).run(&["repack", "-d", "--geometric=2", "--no-write-bitmap-index"])?;
        }
        Ok(())
    }

    /// The lock files stay, as another pod may be waiting on one.
    pub fn remove_if_unused(&self) -> io::Result<()> {
        let lock = self.lock_file("use.lock")?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        if self.exists() {
            // Moved first, so that a killed removal leaves no half of a mirror.
            fs::rename(&self.path, self.new_temporary_folder()?)?;
        }
        self.remove_leftovers()
    }

    fn clone_from(&self, repo: &Repo) -> io::Result<()> {
        let partial = self.new_temporary_folder()?;
        let remote = Remote { repo, patience: CLONE_PATIENCE };
        remote.run(&partial, &["clone", "--mirror", "--progress", "--", &repo.url, "."])?;
        self.path.parent().map(fs::create_dir_all).transpose()?;
        fs::rename(partial, &self.path)
    }

    fn fetch(&self, repo: &Repo) -> io::Result<()> {
        let remote = Remote { repo, patience: FETCH_PATIENCE };
        // A fetch does not follow a change of the default branch.
        let (fetched, head) = thread::scope(|scope| {
            let head = scope.spawn(|| remote.run(&self.path, &["ls-remote", "--symref", "origin", "HEAD"]));
            (remote.run(&self.path, &["fetch", "--prune", "--progress", "origin"]), head.join())
        });
        fetched?;
        let head = head.map_err(|_| io::Error::other("the default branch could not be read"))??;
        if let Some(branch) = head.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD")) {
            Git::at(&self.path).run(&["symbolic-ref", "--", "HEAD", branch])?;
        }
        Ok(())
    }

    /// A killed git leaves partial packs, and lock files that would fail every later fetch.
    fn remove_leftovers(&self) -> io::Result<()> {
        for file in WalkDir::new(&self.path).into_iter().flatten().filter(|it| it.file_type().is_file()) {
            let is_partial = file.file_name().to_string_lossy().starts_with("tmp_")
                && file.path().starts_with(self.path.join("objects"));
            if is_partial || file.path().extension().is_some_and(|it| it == "lock") {
                fs::remove_file(file.path())?;
            }
        }
        match fs::remove_dir_all(self.state.join("tmp")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn new_temporary_folder(&self) -> io::Result<PathBuf> {
        let folder = self.state.join(format!("tmp/{:016x}", fastrand::u64(..)));
        fs::create_dir_all(&folder).map(|()| folder)
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.state.join(name);
        (fs::create_dir_all(&self.state).and_then(|()| File::create(&path)))
            .map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
    }

    fn latest_update(&self) -> Update {
        let json = fs::read(self.state.join("update.json")).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Renamed into place, as it is read without the lock.
    fn record(&self, update: &Update) -> io::Result<()> {
        let partial = self.state.join("update.partial");
        fs::write(&partial, serde_json::to_vec(update)?)?;
        fs::rename(partial, self.state.join("update.json"))
    }
}
