//! The control plane's routes for one sandbox.

use std::time::Duration;

use domain::input::Invalid;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::views::{Handle, Info};
use crate::api::Response;
use crate::api::call::{Call, Reply};
use crate::api::jobs::MAX_WAIT_SECONDS;
use crate::service::ServiceError;
use crate::service::new_sandbox::{DEFAULT_TIMEOUT_SECONDS, NewSandbox};
use crate::service::sandboxes::{SandboxInfo, Sandboxes};

const LONGEST_WAIT_SECONDS: u64 = 3600;

#[derive(Default, Deserialize)]
struct Timeout {
    timeout: Option<u32>,
}

#[derive(Default, Deserialize)]
struct Pause {
    memory: Option<bool>,
}

/// The gateway chooses the id, so that it can kill a sandbox whose caller has left.
pub async fn create(sandboxes: &Sandboxes, mut call: Call) -> Reply {
    let id = call.query.id("sandboxId")?.ok_or_else(|| Invalid::at("sandboxId", "is required"))?;
    let (new, wait): (NewSandbox, _) = (call.take_json()?, wait_time(&call)?);
    refuse_memory(&call, new.auto_pause_memory)?;
    let sandbox = sandboxes.create(&call.caller, &id, new, wait).await?;
    handle(sandboxes, &call, 201, sandbox)
}

pub async fn connect(sandboxes: &Sandboxes, call: Call) -> Reply {
    let seconds = optional_body::<Timeout>(&call)?.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let (id, timeout) = (call.parameter("sandboxId")?, Duration::from_secs(seconds.into()));
    let (sandbox, was_paused) = sandboxes.connect(&call.caller, &id, timeout, wait_time(&call)?).await?;
    handle(sandboxes, &call, if was_paused { 201 } else { 200 }, sandbox)
}

pub fn read(sandboxes: &Sandboxes, call: &Call) -> Reply {
    Ok(Response::json(200, &Info::from(sandboxes.read(&call.caller, &call.parameter("sandboxId")?)?)))
}

pub fn set_timeout(sandboxes: &Sandboxes, call: &Call) -> Reply {
    let seconds = call.json::<Timeout>()?.timeout.ok_or_else(|| Invalid::at("timeout", "is required"))?;
    sandboxes.set_timeout(&call.caller, &call.parameter("sandboxId")?, Duration::from_secs(seconds.into()))?;
    Ok(Response::empty(204))
}

pub async fn pause(sandboxes: &Sandboxes, call: Call) -> Reply {
    refuse_memory(&call, optional_body::<Pause>(&call)?.memory)?;
    sandboxes.pause(&call.caller, &call.parameter("sandboxId")?).await?;
    Ok(Response::empty(204))
}

pub fn kill(sandboxes: &Sandboxes, call: &Call) -> Reply {
    sandboxes.kill(&call.caller, &call.parameter("sandboxId")?)?;
    Ok(Response::empty(204))
}

fn handle(sandboxes: &Sandboxes, call: &Call, status: u16, sandbox: SandboxInfo) -> Reply {
    let access_token = sandboxes.tickets.create_access_token(&call.caller, &sandbox.run.id)?;
    Ok(Response::json(status, &Handle::new(sandbox, access_token)))
}

/// Before 2.51, the SDKs ask for memory whether or not the program does, so they could never pause.
fn refuse_memory(call: &Call, keeps_memory: Option<bool>) -> Result<(), ServiceError> {
    let minor =
        call.query.text("sdkVersion").and_then(|it| it.strip_prefix("2.")?.split('.').next()?.parse::<u32>().ok());
    if keeps_memory == Some(true) && minor.is_none_or(|minor| minor >= 51) {
        return Err(ServiceError::NotOffered("memory snapshots: a pause keeps files, and ends processes"));
    }
    Ok(())
}

/// The default is just under the SDKs' own limit, so that they hear why a sandbox is late.
fn wait_time(call: &Call) -> Result<Duration, Invalid> {
    Ok(Duration::from_secs(call.query.number("wait", 1..=LONGEST_WAIT_SECONDS)?.unwrap_or(MAX_WAIT_SECONDS)))
}

fn optional_body<T: Default + DeserializeOwned>(call: &Call) -> Result<T, Invalid> {
    if call.body.bytes.is_empty() { Ok(T::default()) } else { call.json() }
}
