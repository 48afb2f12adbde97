//! Starts a command as a job, or on a terminal.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Response;
use protocol::data::ENV_HEADER;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::connect::{Call, Framed};
use super::events::{self, Start};
use super::failure::{Failure, Result};
use super::process::Pty;
use super::sandbox::{DEFAULT_USER, Sandbox};
use crate::api::extract::json_header;
use crate::files::Accounts;
use crate::job::Job;
use crate::job::spec::{self, Spec};
use crate::process::Launch;
use crate::run::{Description, Owner, Run};
use crate::terminal::{Lifetime, Size};

const BASH: &str = "/bin/bash";
/// Holds the command's `PATH` while a login shell reads /etc/profile, which in Debian and Alpine replaces it.
const PATH_VARIABLE: &str = "EDGEPOOL_PATH";

#[derive(Deserialize)]
pub struct Request {
    process: Config,
    pty: Option<Pty>,
    stdin: Option<bool>,
    tag: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    cmd: String,
    args: Vec<String>,
    envs: Map<String, Value>,
    cwd: Option<String>,
}

pub async fn start(sandbox: Sandbox, headers: HeaderMap, Framed(request): Framed<Request>) -> Result<Response> {
    let (run, Config { cmd, args, envs, cwd }) = (&sandbox.run, request.process);
    if cmd.is_empty() {
        return Err(Failure::invalid("process.cmd is missing"));
    }
    let asked = Launch {
        program: cmd,
        arguments: args,
        env: spec::environment("envs", &envs.into()).map_err(Failure::invalid)?,
        cwd: cwd.map(|cwd| PathBuf::from(sandbox.path(&cwd))),
    };
    let (launch, call) = (complete(&asked, run, &headers)?, Call::new(run, &headers)?);
    let owner = if let Some(pty) = request.pty {
        start_terminal(run, &launch, pty.size().unwrap_or(Size { cols: 80, rows: 24 }), call.timeout)?
    } else {
        let stdin = request.stdin.unwrap_or(true);
        let job = Job::start(run, None, &Spec { launch, secrets: Vec::new(), timeout: call.timeout, stdin });
        if job.process().is_none() {
            return Err(Failure::invalid(job.view().error.unwrap_or_default()));
        }
        Owner::Job(job)
    };
    let command = run.commands.add(owner, Description { launch: asked, name: request.tag });
    let command = command.ok_or_else(|| Failure::invalid("the command was not started"))?;
    Ok(events::of_running(call, &command, Start::Beginning))
}

fn start_terminal(run: &Run, launch: &Launch, size: Size, limit: Option<Duration>) -> Result<Owner> {
    let terminal = run.terminals.open(run, launch, size, Lifetime::UntilExit)?;
    if let Some(limit) = limit {
        let terminal = Arc::clone(&terminal);
        tokio::spawn(async move { timeout(limit, terminal.ended()).await.unwrap_or_else(|_| terminal.hang_up()) });
    }
    Ok(Owner::Terminal(terminal))
}

/// Adds the sandbox's variables, and fits the SDKs' shell to the image.
fn complete(asked: &Launch, run: &Run, headers: &HeaderMap) -> Result<Launch> {
    let user = Accounts::read().own_user().unwrap_or(DEFAULT_USER).to_owned();
    let own = [("HOME", run.folder.to_string_lossy().into()), ("USER", user.clone()), ("LOGNAME", user)];
    let mut env = Vec::from(own.map(|(name, value)| (name.to_owned(), value)));
    if let Some(variables) = json_header::<Value>(headers, ENV_HEADER)? {
        env.extend(spec::environment("envVars", &variables).map_err(Failure::invalid)?);
    }
    env.extend(asked.env.iter().cloned());

    let (is_bash, mut arguments) = (asked.program == BASH, asked.arguments.clone());
    let path = env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
    if let (Some(path), [login, flag, line]) = (path.or_else(|| env::var("PATH").ok()), arguments.as_mut_slice())
        && (is_bash && login == "-l" && flag == "-c")
    {
        line.insert_str(0, &format!("PATH=${PATH_VARIABLE}:$PATH; "));
        env.push((PATH_VARIABLE.to_owned(), path));
    }
    let program = if is_bash && !Path::new(BASH).exists() { "/bin/sh" } else { &asked.program };
    Ok(Launch { program: program.to_owned(), arguments, env, cwd: asked.cwd.clone() })
}
