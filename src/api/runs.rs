//! Opening, listing, following, pausing and releasing runs.

use domain::lifecycle::Run;
use serde::Serialize;

use super::call::{Call, Reply};
use super::jobs::{MAX_VERSION, wait_time};
use super::page::{DEFAULT_PAGE, Page};
use super::run_view::RunView;
use super::{Response, filter};
use crate::service::new_run::NewRun;
use crate::service::runs::{Opened, Runs};
use crate::service::{Caller, ServiceError};

const JOBS_SHOWN: usize = 1000;
const JOBS_SHOWN_IN_LIST: usize = 20;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunList {
    runs: Vec<RunView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

pub async fn open(runs: &Runs, mut call: Call) -> Reply {
    let (id, wait) = (call.parameter("runId")?, wait_time(&call)?);
    let new_run = if call.body.bytes.is_empty() { NewRun::default() } else { call.take_json()? };
    show_opened(runs, &call.caller, runs.open(&call.caller, id, new_run, wait).await?)
}

pub fn list(runs: &Runs, call: &Call) -> Reply {
    let (of_runs, filter) = (filter::read_for_runs(&call.query)?, filter::read(&call.query)?);
    let page = Page::of(&call.query, DEFAULT_PAGE)?;
    let mut found = runs.list(&call.caller, filter, &of_runs, page.below_cursor(&call.query)?)?;
    let next_cursor = page.cut(&mut found).map(|last| last.number.to_string());
    let views = found.into_iter().map(|run| view(runs, &call.caller, run, JOBS_SHOWN_IN_LIST));
    Ok(Response::json(200, &RunList { runs: views.collect::<Result<_, _>>()?, next_cursor }))
}

pub async fn read(runs: &Runs, call: Call) -> Reply {
    let (wait, after) = (wait_time(&call)?, call.query.number("after", 0..=MAX_VERSION)?);
    let run = runs.poll(&call.caller, &call.parameter("runId")?, wait, after).await?;
    Ok(Response::json(200, &view(runs, &call.caller, run, JOBS_SHOWN)?))
}

pub fn keep_alive(runs: &Runs, call: &Call) -> Reply {
    let run = runs.keep_alive(&call.caller, &call.parameter("runId")?)?;
    Ok(Response::json(200, &view(runs, &call.caller, run, JOBS_SHOWN)?))
}

pub async fn pause(runs: &Runs, call: Call) -> Reply {
    let run = runs.pause(&call.caller, &call.parameter("runId")?, call.query.flag("force")?, wait_time(&call)?).await?;
    Ok(Response::json(200, &view(runs, &call.caller, run, JOBS_SHOWN)?))
}

pub async fn resume(runs: &Runs, call: Call) -> Reply {
    show_opened(runs, &call.caller, runs.resume(&call.caller, call.parameter("runId")?, wait_time(&call)?).await?)
}

pub fn release(runs: &Runs, call: &Call) -> Reply {
    runs.release(&call.caller, &call.parameter("runId")?)?;
    Ok(Response::empty(204))
}

fn show_opened(runs: &Runs, caller: &Caller, Opened { run, has_new_pod, notice }: Opened) -> Reply {
    let mut view = view(runs, caller, run, JOBS_SHOWN)?;
    if let Some(notice) = notice {
        view.notices.get_or_insert_default().push(notice.into());
    }
    Ok(Response::json(if has_new_pod { 202 } else { 200 }, &view))
}

fn view(runs: &Runs, caller: &Caller, run: Run, jobs_shown: usize) -> Result<RunView, ServiceError> {
    let jobs = runs.jobs_of(caller, &run, jobs_shown + 1)?;
    let waiting = runs.waiting(caller, &run)?;
    let details = runs.details(caller, &run)?;
    Ok(RunView::new(run, details, waiting, jobs, jobs_shown))
}
