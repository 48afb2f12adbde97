//! Makes a checkout from a mirror, in a folder of the sidecar's own.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use protocol::repos::{Checkout, is_ref};
use tempfile::TempDir;

use super::git::Git;

/// The files are copied to the job's container, where only their sizes and times still match the index.
const CLONE: [&str; 4] = ["clone", "--shared", "--config=core.checkStat=minimal", "--config=core.trustCtime=false"];

pub enum Target {
    Branch(String),
    Commit(String),
}

impl Target {
    /// A branch comes before a tag of the same name, as in `git clone --branch`.
    pub fn find(mirror: &Path, git_ref: Option<&str>) -> Option<Self> {
        let name = match git_ref {
            Some(name) => is_ref(name).then(|| name.to_owned())?,
            None => Git::at(mirror).run(&["symbolic-ref", "HEAD"]).ok()?,
        };
        let commit_of =
            |name: &str| Git::at(mirror).run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]).ok();
        let branch = name.strip_prefix("refs/heads/").unwrap_or(&name);
        match commit_of(&format!("refs/heads/{branch}")) {
            Some(_) => Some(Self::Branch(branch.to_owned())),
            None => commit_of(&name).map(Self::Commit),
        }
    }

    /// `main` for `origin/main`, if the mirror has that branch. A mirror has no remote-tracking branches.
    pub fn without_remote(mirror: &Path, git_ref: &str) -> Option<String> {
        let prefixes = ["origin/", "remotes/origin/", "refs/remotes/origin/"];
        match Self::find(mirror, Some(prefixes.iter().find_map(|prefix| git_ref.strip_prefix(prefix))?))? {
            Self::Branch(branch) => Some(branch),
            Self::Commit(_) => None,
        }
    }
}

pub struct Files {
    folder: TempDir,
    pub commit: String,
}

impl Files {
    pub fn check_out(mirror: &Path, url: &str, target: &Target, checkout: &Checkout) -> io::Result<Self> {
        let folder = TempDir::new()?;
        let git = |arguments: &[&str]| Git::at(folder.path()).run(arguments);
        let clone = |option: &str| git(&[&CLONE[..], &[option, "--", &mirror.to_string_lossy(), "."]].concat());
        match target {
            Target::Branch(branch) => clone(&format!("--branch={branch}"))?,
            Target::Commit(commit) => clone("--no-checkout").and_then(|_| git(&["checkout", "--detach", commit]))?,
        };
        git(&["remote", "set-url", "--", "origin", url])?;
        if checkout.is_persistent {
            git(&["repack", "-a", "-d"])?;
            let dot_git = folder.path().join(".git");
            fs::remove_file(dot_git.join("objects/info/alternates"))?;
            // A volume's root may have a lost+found, which git would show as untracked.
            fs::create_dir_all(dot_git.join("info"))?;
            fs::write(dot_git.join("info/exclude"), "/lost+found\n")?;
        }
        let commit = git(&["rev-parse", "HEAD"])?;
        Ok(Self { folder, commit })
    }

    pub fn pack(&self, stream: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(64 << 10, stream));
        archive.follow_symlinks(false);
        archive.append_dir_all("", self.folder.path())?;
        archive.into_inner()?.flush()
    }
}
