//! Runs git. If it fails, the error holds what it printed.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

/// Garbage collection is off, as a live run's checkout may still use unreachable objects. Each fetch is kept as a pack.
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
        // The command holds git's end of the socket, which must close for the read to end.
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
    error_message(&String::from_utf8_lossy(&bytes))
}

/// Git's last lines, without its progress.
fn error_message(text: &str) -> String {
    let lines: Vec<_> = text.lines().filter_map(without_progress).map(str::trim).filter(|it| !it.is_empty()).collect();
    lines.get(lines.len().saturating_sub(MAX_LINES)..).unwrap_or_default().join(" ")
}

/// Each update of a progress meter ends with a carriage return, so an error that interrupts it is on the same line.
fn without_progress(line: &str) -> Option<&str> {
    match line.rsplit_once('\r') {
        Some((_, last)) => (!last.contains("100%") && !last.contains(", done.")).then_some(last),
        None => (!line.starts_with("Cloning into")).then_some(line),
    }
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
        let text = "Cloning into bare repository 'x'...\nCounting 1%\rCounting 100%, done.  \nssh: no\r\nfatal: EOF\n";
        assert_eq!(error_message(text), "ssh: no fatal: EOF");
    }

    #[test]
    fn an_error_that_interrupts_the_progress_is_kept() {
        let text = "Receiving 1%\rReceiving 2%\rfatal: write error: No space left on device\nfatal: invalid output\n";
        assert_eq!(error_message(text), "fatal: write error: No space left on device fatal: invalid output");
    }
}
