//! The list of sandboxes, with its filters and pages.

use domain::convert::each;
use domain::input::Invalid;
use domain::time::Timestamp;
use percent_encoding::percent_decode_str;

use super::views::Info;
use crate::api::call::{Call, Reply};
use crate::api::jobs::MAX_VERSION;
use crate::api::page::Page;
use crate::api::{Query, Response};
use crate::service::sandboxes::{SandboxFilter, Sandboxes};

const DEFAULT_PAGE: u16 = 100;

pub fn list(sandboxes: &Sandboxes, call: &Call) -> Reply {
    let query = &call.query;
    let is_oldest_first = query.one_of("order", &["asc", "desc"], |word| word)? == Some("asc");
    let (page, after) = (Page::of(query, DEFAULT_PAGE)?, query.number("nextToken", 1..=MAX_VERSION)?);
    let mut found = sandboxes.list(&call.caller, (is_oldest_first, after, page.rows_to_read()), &filter(query)?)?;
    let next_token = page.cut(&mut found).map(|last| ("x-next-token", last.run.number.to_string()));
    let infos: Vec<Info> = each(found);
    let mut response = Response::json(200, &infos);
    response.headers.extend(next_token);
    Ok(response)
}

fn filter(query: &Query) -> Result<SandboxFilter<'_>, Invalid> {
    let states: Vec<_> = query.list("state").collect();
    if states.iter().any(|state| !["running", "paused"].contains(state)) {
        return Err(Invalid::at("state", "must list running, paused or both"));
    }
    let not_a_time = || Invalid::at("startedAfter", "must be a time in RFC 3339");
    let started_since =
        query.text("startedAfter").map(|text| Timestamp::from_rfc3339(text).ok_or_else(not_a_time)).transpose()?;
    let (lists_running, lists_paused) = (states.contains(&"running"), states.contains(&"paused"));
    Ok(SandboxFilter {
        is_paused: (lists_running != lists_paused).then_some(lists_paused),
        template: query.text("template"),
        started_since,
        labels: metadata(query.text("metadata").unwrap_or_default()),
    })
}

/// It is a query within the query, and the SDKs encode its keys and values once more.
fn metadata(filter: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    url::form_urlencoded::parse(filter.as_bytes()).map(|(key, value)| (decode(&key), decode(&value))).collect()
}
