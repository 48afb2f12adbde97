//! `edgepool-harness mirror`: updates the listed mirrors, removes the others, and answers the harness.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread;

use protocol::repos::{Checkout, GIT_CONFIG_FILE, Reason, Repo, Request, SETTINGS_VARIABLE, Settings, Status};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag::register_conditional_shutdown;

use super::checkout::{Files, Target};
use super::mirror::Mirror;
use super::{Failure, SOCKET_FILE, shared_folder, write_line};
use crate::{log, setting};

/// The mirrors belong to root, and so may the working directory. Git reads `safe.directory` from no repository.
const GIT_CONFIG: &str = "[include]\n\tpath = /etc/gitconfig\n[safe]\n\tdirectory = *\n";
const MAX_REQUEST_BYTES: u64 = 4096;

struct Listed {
    repo: Repo,
    mirror: Mirror,
    hold: io::Result<File>,
    first_update: OnceLock<io::Result<()>>,
}

pub fn run() -> Result<(), String> {
    // A container's first process ignores the signals that it does not handle.
    for signal in [SIGINT, SIGTERM] {
        register_conditional_shutdown(signal, 0, Arc::new(AtomicBool::new(true)))
            .map_err(|error| format!("cannot handle signals: {error}"))?;
    }
    // Jobs read the mirrors as any user.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let Settings { cache, repos } = serde_json::from_str(&setting(SETTINGS_VARIABLE)?.unwrap_or_default())
        .map_err(|error| format!("{SETTINGS_VARIABLE} must list the repositories: {error}"))?;
    let (cache, shared) = (PathBuf::from(cache), shared_folder()?);
    let listed: Vec<_> = repos.into_iter().map(|repo| Listed::new(&cache, repo)).collect();
    let listener = publish(&shared, &listed).map_err(|error| format!("cannot write {}: {error}", shared.display()))?;
    thread::scope(|scope| {
        for one in &listed {
            scope.spawn(|| one.start());
        }
        scope.spawn(|| remove_unlisted(&cache, &listed).inspect_err(|error| complain("remove old mirrors", error)));
        for stream in listener.incoming().flatten() {
            answer(&stream, &listed).inspect_err(|error| complain("answer the harness", error)).ok();
        }
    });
    Ok(())
}

/// A sidecar that has restarted finds its earlier files here.
fn publish(shared: &Path, listed: &[Listed]) -> io::Result<UnixListener> {
    fs::write(shared.join(GIT_CONFIG_FILE), GIT_CONFIG)?;
    for one in listed {
        let link = shared.join(&one.repo.key);
        if !link.is_symlink() {
            symlink(&one.mirror.path, link)?;
        }
    }
    let socket = shared.join(SOCKET_FILE);
    fs::remove_file(&socket).ok();
    let listener = UnixListener::bind(&socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o666)).map(|()| listener)
}

fn remove_unlisted(cache: &Path, listed: &[Listed]) -> io::Result<()> {
    let hashes = Mirror::hashes_in(cache)?.into_iter();
    let mut unlisted = hashes.filter(|hash| listed.iter().all(|one| one.repo.hash != *hash));
    unlisted.try_for_each(|hash| Mirror::new(cache, &hash).remove_if_unused())
}

fn complain(action: &str, error: &io::Error) {
    log(format_args!("cannot {action}: {error}"));
}

fn answer(stream: &UnixStream, listed: &[Listed]) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line)?;
    let request: Request = serde_json::from_str(&line)?;
    let waiting = |message| drop(write_line(stream, &Status::Waiting { message }));
    match prepare(request.checkout.as_ref(), listed, &waiting) {
        Ok((files, notices)) => {
            write_line(stream, &Status::Ready { commit: files.as_ref().map(|it| it.commit.clone()), notices })?;
            files.map_or(Ok(()), |files| files.pack(stream))
        }
        Err(failure) => write_line(stream, &Status::from(failure)),
    }
}

/// The checkout if one is asked for, and a notice for each stale mirror.
fn prepare(
    checkout: Option<&Checkout>,
    listed: &[Listed],
    waiting: &impl Fn(String),
) -> Result<(Option<Files>, Vec<String>), Failure> {
    let (mut files, mut notices) = (None, Vec::new());
    let mut source = None;
    for one in listed {
        let wanted = checkout.filter(|checkout| checkout.repo == one.repo.key);
        let notice = one.wait(wanted.is_some_and(|it| it.fetches_again), waiting)?;
        source = source.or(wanted.map(|_| (one, notice.clone())));
        notices.extend(notice);
    }
    if let Some(checkout) = checkout {
        let unlisted = || Failure(Reason::Checkout, format!("the pod has no repository {}", checkout.repo));
        let (one, notice) = source.ok_or_else(unlisted)?;
        waiting(format!("the repository {} is being checked out", checkout.repo));
        files = Some(one.check_out(checkout, notice.as_deref())?);
    }
    Ok((files, notices))
}

impl Listed {
    fn new(cache: &Path, repo: Repo) -> Self {
        let mirror = Mirror::new(cache, &repo.hash);
        Self { hold: mirror.hold(), repo, mirror, first_update: OnceLock::new() }
    }

    fn start(&self) {
        let held = self.hold.as_ref().map_err(|error| io::Error::other(error.to_string()));
        if self.first_update.get_or_init(|| held.and_then(|_| self.mirror.update(&self.repo))).is_ok() {
            self.mirror.merge_packs().inspect_err(|error| complain("repack a mirror", error)).ok();
        }
    }

    /// Waits until the mirror can be used. Returns a notice if it is stale.
    fn wait(&self, fetches_again: bool, waiting: &impl Fn(String)) -> Result<Option<String>, Failure> {
        let key = &self.repo.key;
        let action = if self.mirror.exists() { "fetched" } else { "cloned to the node" };
        waiting(format!("the repository {key} is being {action}"));
        let first = self.first_update.wait();
        let again = fetches_again.then(|| self.mirror.update(&self.repo));
        match again.as_ref().unwrap_or(first) {
            Ok(()) => Ok(None),
            Err(error) if self.hold.is_ok() && self.mirror.exists() => {
                Ok(Some(format!("The mirror of {key} may be stale, as its fetch failed: {error}")))
            }
            Err(error) => Err(Failure(Reason::Clone, format!("the repository {key} could not be cloned: {error}"))),
        }
    }

    fn check_out(&self, checkout: &Checkout, notice: Option<&str>) -> Result<Files, Failure> {
        let (key, git_ref) = (&self.repo.key, checkout.git_ref.as_deref());
        let target = Target::find(&self.mirror.path, git_ref).ok_or_else(|| {
            let missing = git_ref.map_or("default branch".to_owned(), |name| format!("branch, tag or commit {name}"));
            let meant = git_ref.and_then(|name| Target::without_remote(&self.mirror.path, name));
            let hint =
                meant.map(|branch| format!("; in the mirror, that branch is called {branch}")).unwrap_or_default();
            let cause = notice.map(|notice| format!(". {notice}")).unwrap_or_default();
            Failure(Reason::UnknownRef, format!("the repository {key} has no {missing}{hint}{cause}"))
        })?;
        Files::check_out(&self.mirror.path, &self.repo.url, &target, checkout).map_err(|error| {
            Failure(Reason::Checkout, format!("the repository {key} could not be checked out: {error}"))
        })
    }
}
