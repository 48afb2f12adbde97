//! The events of a process: its start, its output and its end.

use std::sync::Arc;

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, stream};
use protocol::{JobState, data};
use serde_json::{Value, json};
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGTERM};
use tokio::time::sleep;

use super::connect::Call;
use super::failure::{Code, Result};
use crate::api::output::HEARTBEAT_INTERVAL;
use crate::job::Job;
use crate::output::{Batch, Piece, Pipe, Reader};
use crate::process::{Exit, Process};
use crate::run::{Command, Owner};
use crate::terminal::{Attachment, Event};

const MAX_DATA_BYTES: u64 = 32 << 10;

/// Where in a job's output a listener starts.
#[derive(Clone, Copy)]
pub enum Start {
    Beginning,
    Now,
}

pub fn of_running(call: Call, command: &Command, start: Start) -> Response {
    let listener = match &command.owner {
        // A new terminal's output is first read when this task yields, so the listener misses none of it.
        Owner::Terminal(terminal) => Listener::Terminal(terminal.listen()),
        Owner::Job(job) => {
            let offset = match start {
                Start::Beginning => 0,
                Start::Now => job.output.size().total(),
            };
            let reader = Reader::new(&job.output, data::Stream::Both, offset, false);
            Listener::Job(Arc::clone(job), Arc::clone(&command.process), reader)
        }
    };
    let batches = stream::try_unfold(Some(listener), async |listener| {
        let Some(mut listener) = listener else { return Ok(None) };
        Ok(Some(match listener.next().await? {
            Next::Output(events) => (events, Some(listener)),
            Next::End(event) => (vec![event], None),
        }))
    });
    respond(call, command.process.pid(), batches)
}

pub fn of_ended(call: Call, pid: i32, exit: Exit) -> Response {
    respond(call, pid, stream::iter([Ok(vec![end(exit, None)])]))
}

fn respond(call: Call, pid: i32, batches: impl Stream<Item = Result<Vec<Value>>> + Send + 'static) -> Response {
    call.respond(&json!({ "event": { "start": { "pid": pid } } }), json!({ "event": { "keepalive": {} } }), batches)
}

enum Listener {
    Job(Arc<Job>, Arc<Process>, Reader),
    Terminal(Attachment),
}

enum Next {
    Output(Vec<Value>),
    End(Value),
}

impl Listener {
    async fn next(&mut self) -> Result<Next> {
        match self {
            Self::Job(job, process, reader) => next_of_job(job, process, reader).await,
            Self::Terminal(attachment) => match attachment.next().await {
                Event::Output(bytes) => Ok(Next::Output(vec![output("pty", &bytes)])),
                Event::Exited(exit) => Ok(Next::End(end(exit, None))),
                Event::Detached => Err(Code::DataLoss.failure("output was lost, as it was not read for 5 minutes")),
            },
        }
    }
}

async fn next_of_job(job: &Job, process: &Process, reader: &mut Reader) -> Result<Next> {
    loop {
        // Both are taken before the read, so that no output can slip in after it.
        let (grown, has_ended) = (job.output.grown(), job.state() != JobState::Running);
        let mut batch = Batch::new(MAX_DATA_BYTES, 0);
        let lost = |error| Code::DataLoss.failure(format!("output was lost: {error}"));
        reader.read(&mut batch, u64::MAX).map_err(lost)?;
        if !batch.pieces.is_empty() {
            return batch.pieces.into_iter().map(piece).collect::<Result<_>>().map(Next::Output);
        } else if has_ended {
            let cause = job.view().error.filter(|_| job.ran_out_of_memory());
            return Ok(Next::End(end(process.exited().await, cause)));
        }
        tokio::select! {
            () = grown => {}
            () = job.ended() => {}
            // Reading again keeps the reader from counting as stalled.
            () = sleep(HEARTBEAT_INTERVAL) => {}
        }
    }
}

fn piece(piece: Piece) -> Result<Value> {
    match piece {
        Piece::Output(Pipe::Stdout, bytes) => Ok(output("stdout", &bytes)),
        Piece::Output(Pipe::Stderr, bytes) => Ok(output("stderr", &bytes)),
        Piece::Dropped(sizes) => {
            Err(Code::DataLoss.failure(format!("{} bytes of output were lost, as the disk is full", sizes.total())))
        }
    }
}

fn output(source: &str, bytes: &[u8]) -> Value {
    json!({ "event": { "data": { source: BASE64_STANDARD.encode(bytes) } } })
}

/// The status is worded as Go words it, to match E2B's own server.
fn end(exit: Exit, cause: Option<String>) -> Value {
    let (code, status) = match exit {
        Exit::Code(code) => (code, format!("exit status {code}")),
        Exit::Signal(SIGHUP) => (-1, "signal: hangup".into()),
        Exit::Signal(SIGINT) => (-1, "signal: interrupt".into()),
        Exit::Signal(SIGABRT) => (-1, "signal: aborted".into()),
        Exit::Signal(SIGKILL) => (-1, "signal: killed".into()),
        Exit::Signal(SIGSEGV) => (-1, "signal: segmentation fault".into()),
        Exit::Signal(SIGTERM) => (-1, "signal: terminated".into()),
        Exit::Signal(number) => (-1, format!("signal: signal {number}")),
    };
    let error = (code != 0).then(|| cause.unwrap_or_else(|| status.clone()));
    json!({ "event": { "end": { "exitCode": code, "exited": code >= 0, "status": status, "error": error } } })
}
