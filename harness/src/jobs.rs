//! The jobs of this pod and their processes. Each job is a process group, watched by a thread of its own.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait};
use serde_json::{Value, json};

use crate::outcome::{Exit, Interruption, OutOfMemory, Outcome};
use crate::output::Output;
use crate::spec::Spec;
use crate::{SETTINGS, memory, workdir};

/// Between SIGTERM and SIGKILL. With the time to drain the output, it fits into `STOP_WAIT`.
const GRACE: Duration = Duration::from_secs(3);
const STOP_WAIT: Duration = Duration::from_secs(6);

enum Event {
    Exited(Exit),
    Stop,
}

enum Progress {
    Accepted(Spec),
    Running { group: Pid, events: Sender<Event> },
    Ended(Outcome),
}

struct Job {
    started_at: u64,
    progress: Progress,
}

impl Job {
    fn state(&self) -> &'static str {
        match &self.progress {
            Progress::Accepted(_) | Progress::Running { .. } => "running",
            Progress::Ended(Outcome { error: None, .. }) => "done",
            Progress::Ended(_) => "failed",
        }
    }

    fn process(&self) -> Option<(Pid, &Sender<Event>)> {
        match &self.progress {
            Progress::Running { group, events } => Some((*group, events)),
            Progress::Accepted(_) | Progress::Ended(_) => None,
        }
    }
}

pub struct Jobs {
    workdir: PathBuf,
    /// Held while spawning and while reaping, so that no exit is collected before its job is listed.
    by_id: Mutex<HashMap<String, Job>>,
    one_ended: Condvar,
}

impl Jobs {
    pub fn new(workdir: PathBuf) -> Self {
        Self { workdir, by_id: Mutex::default(), one_ended: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Job>> {
        self.by_id.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn state(&self, id: &str) -> Option<&'static str> {
        self.lock().get(id).map(Job::state)
    }

    /// Changes only when the job ends, so that a poll with no news costs its reader no write.
    pub fn view(&self, id: &str) -> Option<Value> {
        let jobs = self.lock();
        let job = jobs.get(id)?;
        let mut view = vec![("id", json!(id)), ("state", json!(job.state())), ("startedAt", json!(job.started_at))];
        if let Progress::Ended(outcome) = &job.progress {
            view.push(("result", json!({ "exitCode": outcome.exit_code, "outputTail": outcome.output_tail })));
            view.extend(outcome.error.as_ref().map(|error| ("error", json!(error))));
            view.extend(outcome.timed_out.then(|| ("failureCause", json!("max-duration"))));
        }
        Some(Value::from_iter(view))
    }

    /// Lists the job unless its id is known, and returns its state. [`Self::launch_accepted`] must follow.
    pub fn accept(&self, id: &str, spec: Spec) -> &'static str {
        let job = Job { started_at: epoch_millis(), progress: Progress::Accepted(spec) };
        self.lock().entry(id.to_owned()).or_insert(job).state()
    }

    pub fn launch_accepted(self: &Arc<Self>) {
        self.launch(&mut self.lock());
    }

    fn launch(self: &Arc<Self>, jobs: &mut HashMap<String, Job>) {
        for (id, job) in jobs {
            if let Progress::Accepted(spec) = &job.progress {
                let spawned = self.spawn(id.clone(), spec);
                job.progress =
                    spawned.unwrap_or_else(|error| Progress::Ended(Outcome::not_started(&spec.program, &error)));
            }
        }
    }

    fn spawn(self: &Arc<Self>, id: String, spec: &Spec) -> io::Result<Progress> {
        let (reader, writer) = io::pipe()?;
        let output = Output::capture(reader)?;
        let oom_kills_before = memory::oom_kills();
        let group = Pid::from_child(&self.command(spec)?.stdout(writer.try_clone()?).stderr(writer).spawn()?);

        let (events, inbox) = mpsc::channel();
        let (jobs, timeout) = (Arc::clone(self), spec.timeout);
        let watch = move || {
            let (exit, interruption) = supervise(group, &inbox, timeout);
            let oom =
                (memory::oom_kills() > oom_kills_before).then(|| OutOfMemory { limit_in_mib: memory::limit_in_mib() });
            let outcome = Outcome::ended(exit, interruption, oom, output.into_tail());
            if let Some(job) = jobs.lock().get_mut(&id) {
                job.progress = Progress::Ended(outcome);
            }
            jobs.one_ended.notify_all();
        };
        thread::Builder::new().spawn(watch).inspect_err(|_| signal(group, Signal::KILL))?;
        Ok(Progress::Running { group, events })
    }

    fn command(&self, spec: &Spec) -> io::Result<Command> {
        let cwd = spec.cwd.as_ref().map_or_else(|| self.workdir.clone(), |cwd| self.workdir.join(cwd));
        if !cwd.is_dir() {
            // The spawn would fail just as it does for a missing program.
            return Err(io::Error::other(format!("cwd {} is not a directory", cwd.display())));
        }
        let mut command = Command::new(&spec.program);
        command.args(&spec.arguments).current_dir(&cwd).env("PWD", &cwd).stdin(Stdio::null()).process_group(0);
        for name in SETTINGS {
            command.env_remove(name);
        }
        if !workdir::has_writable_home() {
            command.env("HOME", &self.workdir);
        }
        command.envs(spec.env.iter().cloned());
        Ok(command)
    }

    /// Ends the job, waits a while for that to happen, and returns its state.
    pub fn stop(self: &Arc<Self>, id: &str) -> Option<&'static str> {
        let mut jobs = self.lock();
        self.launch(&mut jobs);
        if let Some((_, events)) = jobs.get(id)?.process() {
            events.send(Event::Stop).ok();
        }
        let (jobs, _) = self
            .one_ended
            .wait_timeout_while(jobs, STOP_WAIT, |jobs| jobs.get(id).and_then(Job::process).is_some())
            .unwrap_or_else(PoisonError::into_inner);
        jobs.get(id).map(Job::state)
    }

    /// Collects every child that has exited: jobs, and the orphans that PID 1 inherits.
    pub fn reap(&self) {
        let jobs = self.lock();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            let exit = status.terminating_signal().map_or(Exit::Code(status.exit_status().unwrap_or(1)), Exit::Signal);
            if let Some((_, events)) = jobs.values().filter_map(Job::process).find(|(group, _)| *group == pid) {
                events.send(Event::Exited(exit)).ok();
            }
        }
    }

    /// Ends every job and then the harness. The lock is kept throughout, so that no poll sees these jobs as failed:
    /// their pod was taken away, which the caller learns from the cluster and may answer with a retry.
    pub fn exit(&self) -> ! {
        let jobs = self.lock();
        let groups: Vec<Pid> = jobs.values().filter_map(Job::process).map(|(group, _)| group).collect();
        terminate(&groups, || while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {});
        process::exit(0)
    }
}

/// Waits for the job's first process. What a finished job leaves in the background lives on for the run's later jobs.
fn supervise(group: Pid, inbox: &Receiver<Event>, timeout: Option<Duration>) -> (Exit, Option<Interruption>) {
    let limit = timeout.unwrap_or(Duration::MAX);
    let interruption = match inbox.recv_timeout(limit) {
        Ok(Event::Exited(exit)) => return (exit, None),
        Ok(Event::Stop) => Interruption::Stopped,
        Err(_) => Interruption::TimedOut(limit),
    };
    terminate(&[group], || ());
    let exit = inbox.iter().find_map(|event| if let Event::Exited(exit) = event { Some(exit) } else { None });
    (exit.unwrap_or(Exit::Signal(Signal::KILL.as_raw())), Some(interruption))
}

/// SIGTERM, then SIGKILL for what outlasts the grace period. A group counts as alive until its members are reaped.
fn terminate(groups: &[Pid], reap: impl Fn()) {
    let alive = || groups.iter().copied().filter(|group| test_kill_process_group(*group).is_ok());
    alive().for_each(|group| signal(group, Signal::TERM));
    let deadline = Instant::now() + GRACE;
    while alive().next().is_some() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
        reap();
    }
    alive().for_each(|group| signal(group, Signal::KILL));
}

fn signal(group: Pid, signal: Signal) {
    // It fails only for a group that has just gone.
    kill_process_group(group, signal).ok();
}

fn epoch_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|since| since.as_millis().try_into().ok()).unwrap_or(0)
}
