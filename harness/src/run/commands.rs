//! Finds a run's jobs and terminals by the id of their process, whichever API started them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::sleep;

use crate::job::Job;
use crate::lock;
use crate::process::{Exit, Launch, Process};
use crate::terminal::Terminal;

/// How long an exit is remembered, for a caller that comes just too late.
const EXIT_LIFETIME: Duration = Duration::from_secs(30);

/// What has the process's input and output.
pub enum Owner {
    Job(Arc<Job>),
    Terminal(Arc<Terminal>),
}

/// What a list shows of a command.
pub struct Description {
    pub launch: Launch,
    /// The caller's name for it.
    pub name: Option<String>,
}

impl Description {
    /// Without the variables, any of which may be secret.
    pub fn of(Launch { program, arguments, cwd, .. }: &Launch) -> Self {
        let (program, arguments, cwd) = (program.clone(), arguments.clone(), cwd.clone());
        Self { launch: Launch { program, arguments, env: Vec::new(), cwd }, name: None }
    }
}

pub struct Command {
    pub process: Arc<Process>,
    pub owner: Owner,
    pub description: Description,
}

#[derive(Clone)]
pub enum Known {
    Running(Arc<Command>),
    Ended(Exit),
}

#[derive(Default)]
pub struct Commands(Arc<Mutex<BTreeMap<i32, Known>>>);

impl Commands {
    /// Returns nothing for a job that could not be started.
    pub fn add(&self, owner: Owner, description: Description) -> Option<Arc<Command>> {
        let process = Arc::clone(match &owner {
            Owner::Job(job) => job.process()?,
            Owner::Terminal(terminal) => &terminal.process,
        });
        let (pid, command) = (process.pid(), Arc::new(Command { process, owner, description }));
        lock(&self.0).insert(pid, Known::Running(Arc::clone(&command)));

        let (by_pid, running) = (Arc::clone(&self.0), Arc::clone(&command));
        tokio::spawn(async move {
            match &running.owner {
                Owner::Job(job) => job.ended().await,
                Owner::Terminal(terminal) => terminal.ended().await,
            }
            let exit = running.process.exited().await;
            // At both steps, a later command may have got the same id.
            lock(&by_pid).entry(pid).and_modify(|known| {
                if matches!(known, Known::Running(it) if Arc::ptr_eq(it, &running)) {
                    *known = Known::Ended(exit);
                }
            });
            drop(running);
            sleep(EXIT_LIFETIME).await;
            let mut by_pid = lock(&by_pid);
            if let Some(Known::Ended(_)) = by_pid.get(&pid) {
                by_pid.remove(&pid);
            }
        });
        Some(command)
    }

    pub fn get(&self, pid: i32) -> Option<Known> {
        lock(&self.0).get(&pid).cloned()
    }

    /// Those whose process has not exited, by id.
    pub fn running(&self) -> Vec<Arc<Command>> {
        let alive = |known: &Known| match known {
            Known::Running(command) if !command.process.has_exited() => Some(Arc::clone(command)),
            _ => None,
        };
        lock(&self.0).values().filter_map(alive).collect()
    }
}
