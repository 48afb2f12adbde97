//! A job: one command, with its input, its output and how it ended.

mod outcome;
pub mod spec;
mod stdin;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use protocol::{ExecResult, FailureCause, JobState, JobView};
use rustix::process::Signal;
use tokio::sync::{Notify, SetOnce};
use tokio::time;

use self::outcome::{Interruption, OutOfMemory, Outcome};
use self::spec::Spec;
use self::stdin::Stdin;
use crate::error::{Reason, Result};
use crate::output::{Capture, Spool};
use crate::process::{Process, cgroup};
use crate::run::Run;

/// The longest that a stop waits for its job to end. It covers the time until SIGKILL, and reading the last output.
const STOP_WAIT: Duration = Duration::from_secs(6);

pub struct Job {
    /// Absent if the Worker did not post the job. Its end is then not reported.
    id: Option<String>,
    started_at: u64,
    pub output: Arc<Spool>,
    pub stdin: Stdin,
    /// Unset if the command could not be started.
    process: SetOnce<Arc<Process>>,
    stop: Notify,
    outcome: SetOnce<Outcome>,
}

impl Job {
    /// A command that cannot be started makes a job that has failed.
    pub fn start(run: &Arc<Run>, id: Option<&str>, spec: &Spec) -> Arc<Self> {
        run.secrets.add(&spec.secrets);
        let job = Arc::new(Self {
            id: id.map(str::to_owned),
            started_at: epoch_millis(),
            output: run.shared.store.new_spool(),
            stdin: Stdin::default(),
            process: SetOnce::new(),
            stop: Notify::new(),
            outcome: SetOnce::new(),
        });
        if let Err(error) = job.spawn(run, spec) {
            job.end(run, Outcome::not_started(spec.launch.explain(&run.folder, &error)));
        }
        job
    }

    fn spawn(self: &Arc<Self>, run: &Arc<Run>, spec: &Spec) -> io::Result<()> {
        let mut command = spec.launch.command(&run.folder)?;
        let stdin = if spec.stdin { self.stdin.open()?.into() } else { Stdio::null() };
        let (capture, stdout, stderr) = Capture::start(Arc::clone(&self.output), &run.secrets)?;
        command.stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        let oom_kills_before = cgroup::oom_kills();
        let process = run.shared.processes.start(&run.tag, command, |mut command| command.spawn())?;
        self.process.set(Arc::clone(&process)).ok();

        let (job, run, limit) = (Arc::clone(self), Arc::clone(run), spec.timeout.unwrap_or(Duration::MAX));
        tokio::spawn(async move {
            // If the command exits by itself, its background processes are left for later jobs to use.
            let interruption = tokio::select! {
                biased;
                _ = process.exited() => None,
                () = job.stop.notified() => Some(Interruption::Stopped),
                () = time::sleep(limit) => Some(Interruption::TimedOut(limit)),
            };
            if interruption.is_some() {
                run.shared.processes.terminate(&process.tag).await;
            }
            let exit = process.exited().await;
            let oom =
                (cgroup::oom_kills() > oom_kills_before).then(|| OutOfMemory { limit_in_mib: cgroup::limit_in_mib() });
            let tail = capture.finish().await;
            // The Worker learns from the cluster why a pod went, and reports its jobs as lost, which a caller may retry.
            if !run.shared.is_shutting_down() {
                job.end(&run, Outcome::ended(exit, interruption, oom, tail));
            }
        });
        Ok(())
    }

    fn end(&self, run: &Run, mut outcome: Outcome) {
        outcome.error = outcome.error.map(|error| run.secrets.mask(&error));
        self.stdin.job_ended();
        self.output.close();
        self.outcome.set(outcome).ok();
        if let Some(id) = &self.id {
            // This fails if no channel is open.
            run.ended_jobs.send(id.clone()).ok();
        }
    }

    /// Absent if the command could not be started.
    pub fn process(&self) -> Option<&Arc<Process>> {
        self.process.get()
    }

    /// Whether it failed while the kernel killed a process for memory. Its view's error then says so.
    pub fn ran_out_of_memory(&self) -> bool {
        self.outcome.get().is_some_and(|it| it.out_of_memory)
    }

    /// When this returns, all of the job's output is in its spool.
    pub async fn ended(&self) {
        self.outcome.wait().await;
    }

    pub fn state(&self) -> JobState {
        match self.outcome.get() {
            None => JobState::Running,
            Some(Outcome { error: None, .. }) => JobState::Done,
            Some(_) => JobState::Failed,
        }
    }

    /// The view stays the same until the job ends, because the Worker stores every change and writes are billed.
    pub fn view(&self) -> JobView {
        let outcome = self.outcome.get();
        JobView {
            id: self.id.clone().unwrap_or_default(),
            state: self.state(),
            started_at: self.started_at,
            result: outcome.map(|it| ExecResult { exit_code: it.exit_code, output_tail: it.output_tail.clone() }),
            error: outcome.and_then(|it| it.error.clone()),
            failure_cause: outcome.and_then(|it| it.timed_out.then_some(FailureCause::MaxDuration)),
        }
    }

    /// Ends the job, and waits up to 6 s for that.
    pub async fn stop(&self) {
        self.stop.notify_one();
        time::timeout(STOP_WAIT, self.ended()).await.ok();
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let sent = self.process.get().is_some_and(|process| process.signal(signal));
        if sent { Ok(()) } else { Err(Reason::JobEnded.error("the job has ended")) }
    }
}

fn epoch_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|since| since.as_millis().try_into().ok()).unwrap_or(0)
}
