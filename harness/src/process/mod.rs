//! The table of the processes that the harness has started, for jobs and terminals alike.

pub mod cgroup;
mod launch;
mod tree;

use std::collections::HashMap;
use std::io;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait};
use tokio::sync::SetOnce;
use tokio::{signal, time};

pub use self::launch::{Launch, NotStarted};
use crate::lock;

/// The time between asking a process to end and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(3);
/// Descendants inherit it. It tells whose a process is once it has left its group and lost its parent.
const TAG_VARIABLE: &str = "EDGEPOOL_PROCESS_TAG";

#[derive(Clone, Copy)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => 128 + signal,
        }
    }
}

/// Names a set of processes. It includes the sets of its children, as a run includes its jobs.
#[derive(Clone, Default)]
pub struct Tag(String);

impl Tag {
    pub fn child(&self) -> Self {
        Self(format!("{}{:016x}", self.0, fastrand::u64(..)))
    }
}

/// The leader of a process group.
pub struct Process {
    pid: Pid,
    pub tag: Tag,
    exit: SetOnce<Exit>,
}

impl Process {
    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    pub fn has_exited(&self) -> bool {
        self.exit.initialized()
    }

    pub async fn exited(&self) -> Exit {
        *self.exit.wait().await
    }

    /// Signals the group, unless its leader has exited. Returns whether it did.
    pub fn signal(&self, signal: Signal) -> bool {
        !self.has_exited() && kill_process_group(self.pid, signal).is_ok()
    }
}

/// A process stays in the table until its whole group has gone.
pub struct Processes(Mutex<HashMap<Pid, Arc<Process>>>);

impl Processes {
    /// Nothing else may wait for a child of the harness, as this table reaps them all.
    pub fn new(mut child_exited: signal::unix::Signal) -> Arc<Self> {
        let processes = Arc::new(Self(Mutex::default()));
        let table = Arc::clone(&processes);
        tokio::spawn(async move {
            loop {
                // A group's last member need not be our child, and the group must be forgotten before its id is reused.
                time::timeout(Duration::from_secs(1), child_exited.recv()).await.ok();
                table.reap();
            }
        });
        processes
    }

    /// Starts `command` with `spawn`, which must make it the leader of a new group.
    pub fn start(
        &self,
        parent: &Tag,
        mut command: Command,
        spawn: impl FnOnce(Command) -> io::Result<Child>,
    ) -> io::Result<Arc<Process>> {
        let tag = parent.child();
        command.env(TAG_VARIABLE, &tag.0);
        // Locked first, so that the process is not reaped before it is in the table.
        let mut table = lock(&self.0);
        let pid = Pid::from_child(&spawn(command)?);
        let process = Arc::new(Process { pid, tag, exit: SetOnce::new() });
        table.insert(pid, Arc::clone(&process));
        Ok(process)
    }

    /// Ends the tag's processes and their descendants: SIGTERM, then SIGKILL for those still alive after [`GRACE`].
    pub async fn terminate(&self, tag: &Tag) {
        let groups = lock(&self.0).values().filter(|it| it.tag.0.starts_with(&tag.0)).map(|it| it.pid).collect();
        let variable = format!("{TAG_VARIABLE}={}", tag.0);
        tree::terminate(groups, variable).await;
    }

    /// Collects every child that has exited, adopted orphans included.
    fn reap(&self) {
        let mut table = lock(&self.0);
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let exit = status.terminating_signal().map_or(Exit::Code(status.exit_status().unwrap_or(1)), Exit::Signal);
            if let Some(process) = table.get(&pid) {
                process.exit.set(exit).ok();
            }
        }
        table.retain(|group, process| !process.has_exited() || test_kill_process_group(*group).is_ok());
    }
}
