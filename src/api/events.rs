//! The event log.

use domain::ids::{JobId, RunId};
use domain::input::Invalid;
use domain::time::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Response;
use super::call::{Call, Reply};
use super::jobs::{MAX_VERSION, wait_time};
use super::page::{MAX_PAGE, Page};
use crate::service::events::{EventFilter, EventPage, Events, StoredEvent, check_types};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Event"))]
#[serde(rename_all = "camelCase")]
struct EventView {
    /// Later events have higher ids, with gaps between them.
    id: u64,
    /// Such as `job.ended`. New types may be added.
    r#type: String,
    at: Timestamp,
    /// `admin`, or the id of a token or a trust. `null` where edgepool acted by itself.
    actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actor_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<JobId>,
    /// Depends on the type, and holds no secret.
    data: Map<String, Value>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct EventList {
    events: Vec<EventView>,
    /// Pass it as `after` to get later events. It is present even on an empty page.
    next_cursor: String,
}

impl From<StoredEvent> for EventView {
    fn from(StoredEvent { id, at, r#type, actor, run, job, data }: StoredEvent) -> Self {
        let (actor, actor_name) = actor.map(|actor| (actor.id, actor.name)).unzip();
        Self { id, r#type, at, actor, actor_name, run_id: run, job_id: job, data }
    }
}

pub async fn list(events: &Events, call: Call) -> Reply {
    let query = &call.query;
    // Every other list calls it `cursor`.
    let name = if query.text("after").is_some() { "after" } else { "cursor" };
    let after = query.number(name, 0..=MAX_VERSION);
    let after = after.map_err(|_| Invalid::at(name, "must be an event's id, or the nextCursor of an earlier page"))?;
    let filter = EventFilter {
        types: check_types("type", query.list("type"))?,
        run: query.id("runId")?,
        since: Timestamp(query.number("since", 0..=MAX_VERSION)?.unwrap_or(0).cast_signed()),
    };
    let (tail, limit) = (query.number("tail", 0..=MAX_VERSION)?, Page::of(query, MAX_PAGE)?.size());
    let page = EventPage { after: after.unwrap_or(0), tail, limit };
    let (found, cursor) = events.list(&call.caller, filter, page, wait_time(&call)?).await?;
    Ok(Response::json(200, &EventList { events: domain::convert::each(found), next_cursor: cursor.to_string() }))
}
