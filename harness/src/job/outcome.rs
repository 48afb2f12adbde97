//! How a job ended, with the exit codes and messages that a shell would give.

use std::time::Duration;

use signal_hook::low_level::signal_name;

use crate::process::{Exit, NotStarted};

/// Why the harness ended a job.
#[derive(Clone, Copy)]
pub enum Interruption {
    Stopped,
    TimedOut(Duration),
}

/// The kernel killed a process of the container while the job ran.
pub struct OutOfMemory {
    pub limit_in_mib: Option<u64>,
}

pub struct Outcome {
    pub exit_code: i32,
    pub output_tail: String,
    /// Absent for a success.
    pub error: Option<String>,
    pub timed_out: bool,
    pub out_of_memory: bool,
}

impl Outcome {
    pub fn not_started(NotStarted { exit_code, message }: NotStarted) -> Self {
        Self { exit_code, output_tail: String::new(), error: Some(message), timed_out: false, out_of_memory: false }
    }

    pub fn ended(exit: Exit, interruption: Option<Interruption>, oom: Option<OutOfMemory>, tail: String) -> Self {
        let exit_code = exit.code();
        let how = match exit {
            Exit::Code(code) => format!("exited with code {code}"),
            Exit::Signal(signal) => match signal_name(signal) {
                Some(name) => format!("was killed by {name}"),
                None => format!("was killed by signal {signal}"),
            },
        };
        let out_of_memory = oom.is_some() && interruption.is_none() && exit_code != 0;
        let error = match (interruption, oom) {
            (Some(Interruption::Stopped), _) => Some("the job was stopped".to_owned()),
            (Some(Interruption::TimedOut(limit)), _) => {
                Some(format!("the command timed out after {} s", limit.as_secs_f64()))
            }
            (None, _) if exit_code == 0 => None,
            (None, Some(OutOfMemory { limit_in_mib })) => {
                let limit = limit_in_mib.map(|mib| format!(" (the limit is {mib} MiB)")).unwrap_or_default();
                Some(format!("the command {how}: a process was killed for using too much memory{limit}"))
            }
            (None, None) => Some(format!("the command {how}")),
        };
        let timed_out = matches!(interruption, Some(Interruption::TimedOut(_)));
        Self { exit_code, output_tail: tail, error, timed_out, out_of_memory }
    }
}
