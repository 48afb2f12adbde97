//! Runs git, and turns its failure into its own words.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

/// Git's own upkeep would remove unreachable objects, which a live run may borrow. Each fetch is kept as a pack.
const SETTINGS: [&str; 4] = ["gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1", "checkout.workers=2"];
const MAX_LINES: usize = 8;

pub struct Git {
    pub command: Command,
    /// Git is ended once it has reported no progress for this long.
    pub patience: Option<Duration>,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(folder).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.envs([("GIT_TERMINAL_PROMPT", "0"), ("GIT_LFS_SKIP_SMUDGE", "1"), ("LC_ALL", "C")]);
        Self { command, patience: None }
    }

    /// Returns what git printed.
    pub fn run(mut self, arguments: &[&str]) -> io::Result<String> {
        // A socket and not a pipe, as only that has a read timeout.
        let (errors, theirs) = UnixStream::pair()?;
        errors.set_read_timeout(self.patience)?;
        self.command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(OwnedFd::from(theirs));
        let child = self.command.process_group(0).spawn();
        let child = child.map_err(|error| io::Error::other(format!("cannot run git in repoCache.image: {error}")))?;
        // It holds the other end open.
        drop(self.command);
        let group = Pid::from_child(&child);
        let (output, words) = thread::scope(|scope| {
            let words = scope.spawn(|| read_until_silent(&errors, group));
            (child.wait_with_output(), words.join().unwrap_or_default())
        });
        let output = output?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        Err(io::Error::other(if words.is_empty() { format!("git ended with {}", output.status) } else { words }))
    }
}

fn read_until_silent(mut errors: &UnixStream, group: Pid) -> String {
    let mut bytes = Vec::new();
    if errors.read_to_end(&mut bytes).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        kill_process_group(group, Signal::KILL).ok();
        let seconds = errors.read_timeout().ok().flatten().unwrap_or_default().as_secs();
        return format!("git made no progress for {seconds} s");
    }
    last_words(&String::from_utf8_lossy(&bytes))
}

/// The last lines, without those that only show progress.
fn last_words(text: &str) -> String {
    let is_progress = |line: &str| line.contains('\r') || line.starts_with("Cloning into");
    let lines = text.lines().filter(|line| !is_progress(line)).map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.collect();
    lines.get(lines.len().saturating_sub(MAX_LINES)..).unwrap_or_default().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_git_is_ended_with_its_children() {
        let git = Git { patience: Some(Duration::from_secs(1)), ..Git::at(Path::new(".")) };
        let error = git.run(&["-c", "alias.hang=!sleep 3600", "hang"]).unwrap_err();
        assert_eq!(error.to_string(), "git made no progress for 1 s");
    }

    #[test]
    fn progress_is_left_out_of_an_error() {
        let text = "Cloning into bare repository 'x'...\nReceiving 1%\rReceiving 2%\nssh: no\r\nfatal: early EOF\n";
        assert_eq!(last_words(text), "ssh: no fatal: early EOF");
    }
}
