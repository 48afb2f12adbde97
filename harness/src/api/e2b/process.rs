//! The calls about processes that have been started, by either API.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::connect::{self, Call, Framed, Messages, Unary};
use super::events::{self, Start};
use super::failure::{Code, Failure, Result};
use super::sandbox::Sandbox;
use crate::api::body;
use crate::process::Launch;
use crate::run::{Command, Description, Known, Owner, Run};
use crate::terminal::Size;

/// How long a kill waits for the process to exit. A process that is blocked on I/O can outlast this.
const KILL_WAIT: Duration = Duration::from_secs(1);

/// Each call reads the fields that apply to it.
#[derive(Deserialize)]
pub struct Request {
    process: Selector,
    input: Option<Input>,
    signal: Option<String>,
    pty: Option<Pty>,
}

#[derive(Deserialize)]
struct Selector {
    pid: Option<i64>,
    tag: Option<String>,
}

/// In base64.
#[derive(Deserialize)]
struct Input {
    stdin: Option<String>,
    pty: Option<String>,
}

#[derive(Deserialize)]
pub struct Pty {
    size: Option<PtySize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PtySize {
    cols: u16,
    rows: u16,
}

impl Pty {
    pub fn size(&self) -> Option<Size> {
        self.size.as_ref().map(|&PtySize { cols, rows }| Size { cols, rows })
    }
}

impl Selector {
    fn find(&self, run: &Run) -> Result<(i32, Known)> {
        let pid = match (self.pid, &self.tag) {
            (Some(pid), _) => i32::try_from(pid).ok(),
            (None, None) => return Err(Failure::invalid("process must have a pid or a tag")),
            (None, tag) => {
                run.commands.running().iter().find(|it| it.description.name == *tag).map(|it| it.process.pid())
            }
        };
        pid.and_then(|pid| Some((pid, run.commands.get(pid)?))).ok_or_else(|| self.not_found())
    }

    fn running(&self, run: &Run) -> Result<Arc<Command>> {
        match self.find(run)? {
            (_, Known::Running(command)) => Ok(command),
            (_, Known::Ended(_)) => Err(self.not_found()),
        }
    }

    fn not_found(&self) -> Failure {
        Code::NotFound.failure(match self.pid {
            Some(pid) => format!("process with pid {pid} not found"),
            None => format!("process with tag {} not found", self.tag.as_deref().unwrap_or_default()),
        })
    }
}

pub async fn list(Sandbox { run, .. }: Sandbox, _: Unary<IgnoredAny>) -> Result<Response> {
    let mask = |text: &str| run.secrets.mask(text);
    let describe = |command: &Arc<Command>| {
        let Description { launch: Launch { program, arguments, env, cwd }, name } = &command.description;
        let config = json!({
            "cmd": mask(program),
            "args": arguments.iter().map(|it| mask(it)).collect::<Value>(),
            "envs": env.iter().map(|(name, value)| (name.clone(), mask(value).into())).collect::<Map<_, _>>(),
            "cwd": cwd.as_ref().map(|cwd| mask(&run.folder.join(cwd).to_string_lossy())),
        });
        json!({ "pid": command.process.pid(), "config": config, "tag": name })
    };
    let processes: Value = run.commands.running().iter().map(describe).collect();
    Ok(body::chunked_json(json!({ "processes": processes })).await?)
}

pub async fn connect(sandbox: Sandbox, headers: HeaderMap, Framed(request): Framed<Request>) -> Result<Response> {
    let call = Call::new(&sandbox.run, &headers)?;
    Ok(match request.process.find(&sandbox.run)? {
        (_, Known::Running(command)) => events::of_running(call, &command, Start::Now),
        (pid, Known::Ended(exit)) => events::of_ended(call, pid, exit),
    })
}

pub async fn send_input(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let command = request.process.running(&sandbox.run)?;
    write(&command, request.input).await?;
    Ok(Json(json!({})))
}

/// An event has one of these fields. With neither, it is a keepalive.
#[derive(Deserialize)]
struct InputEvent {
    start: Option<Request>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    input: Option<Input>,
}

/// Nothing is sent before the request has ended, as a proxy may stop reading a request once it is answered.
pub async fn stream_input(Sandbox { run, .. }: Sandbox, headers: HeaderMap, body: Body) -> Result<Response> {
    let pass_on = async {
        let (mut messages, mut command) = (Messages::new(body), None);
        while let Some(InputEvent { start, data }) = messages.next().await? {
            if let Some(start) = start {
                command = Some(start.process.running(&run)?);
            } else if let Some(Data { input }) = data {
                write(command.as_ref().ok_or_else(|| Failure::invalid("data came before start"))?, input).await?;
            }
        }
        Ok(())
    };
    Call::new(&run, &headers)?.wait_for(pass_on).await?;
    Ok(connect::frames([connect::frame(&json!({})), connect::last_frame(None)].concat().into()))
}

async fn write(command: &Command, input: Option<Input>) -> Result<()> {
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| Failure::invalid("input is not in base64"));
    match (&command.owner, input) {
        (Owner::Job(job), Some(Input { stdin: Some(text), .. })) => job.stdin.write(None, &decode(text)?).await?,
        (Owner::Terminal(terminal), Some(Input { pty: Some(text), .. })) => terminal.write(&decode(text)?).await,
        (Owner::Job(_), Some(Input { pty: Some(_), .. })) => return Err(no_pty()),
        (Owner::Terminal(_), Some(Input { stdin: Some(_), .. })) => return Err(no_stdin()),
        _ => return Err(Failure::invalid("input must have stdin or pty")),
    }
    Ok(())
}

fn no_pty() -> Failure {
    Code::Internal.failure("the process has no PTY")
}

fn no_stdin() -> Failure {
    Code::Internal
        .failure("the process has a PTY in place of stdin: send it input there, and Ctrl+D (0x04) to end that")
}

pub async fn close_stdin(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let Owner::Job(job) = &request.process.running(&sandbox.run)?.owner else { return Err(no_stdin()) };
    job.stdin.close();
    Ok(Json(json!({})))
}

pub async fn send_signal(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let signal = match request.signal.as_deref() {
        Some("SIGNAL_SIGKILL") => Signal::KILL,
        Some("SIGNAL_SIGTERM") => Signal::TERM,
        _ => return Err(Failure::invalid("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")),
    };
    let command = request.process.running(&sandbox.run)?;
    if !command.process.signal(signal) {
        return Err(request.process.not_found());
    } else if signal == Signal::KILL {
        timeout(KILL_WAIT, command.process.exited()).await.ok();
    }
    Ok(Json(json!({})))
}

pub async fn update(sandbox: Sandbox, Unary(request): Unary<Request>) -> Result<Json<Value>> {
    let Owner::Terminal(terminal) = &request.process.running(&sandbox.run)?.owner else { return Err(no_pty()) };
    if let Some(size) = request.pty.as_ref().and_then(Pty::size) {
        terminal.resize(size);
    }
    Ok(Json(json!({})))
}
