//! What callers asked for, and what they were answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use domain::time::Timestamp;
use serde_json::Value;

use crate::cluster::LISTS;
use crate::machine::Reply;

/// Part of every token and spec. It must appear in no answer, log line or stored value.
pub const SECRET_MARK: &str = "SECRET-";

/// Fails the history, and names the promise that it broke.
macro_rules! promise {
    ($name:literal, $holds:expr, $($detail:tt)+) => {{
        let holds: bool = $holds;
        assert!(holds, "broken: {}: {}", $name, format_args!($($detail)+))
    }};
}
pub(super) use promise;

#[derive(Clone, Debug)]
pub enum Purpose {
    Dispatch { job: String, attempt: u32 },
    Poll { job: String, drains: bool },
    Release { run: String },
    Other,
}

/// Requests are numbered, which orders those that are made at one instant.
#[derive(Default)]
pub struct JobRecord {
    pub run: String,
    pub body: Value,
    pub points: i64,
    pub attempts: u32,
    /// The number and the time of its first dispatch.
    pub first_request: usize,
    pub first_asked_at: Timestamp,
    /// How many registrations came before it.
    pub connection: u32,
    /// The earliest attempt that was answered with success, and that request's number.
    pub accepted: Option<(u32, usize)>,
    pub refusals: u32,
    /// When a caller first did something that may cancel it.
    pub cancellable_from: Option<Timestamp>,
    pub stop_asked_at: Option<Timestamp>,
    /// When a caller first asked for a release, which cancels at once and leaves the stopping to the pod's deletion.
    pub released_from: Option<Timestamp>,
    /// Its workspace was deleted.
    pub is_erased: bool,
    /// The view with the highest version so far.
    pub view: Value,
    pub viewed_at: Timestamp,
    pub drained: BTreeSet<u64>,
}

pub struct Release {
    pub run: String,
    pub number: usize,
    pub at: Timestamp,
}

pub struct Asked {
    pub line: String,
    pub purpose: Purpose,
    pub number: usize,
    pub at: Timestamp,
    pub time_limit: Duration,
}

#[derive(Default)]
pub struct Transcript {
    pub jobs: BTreeMap<String, JobRecord>,
    /// The releases that were answered with success.
    pub releases: Vec<Release>,
    /// Every release that was asked for, with its run.
    pub release_requests: Vec<(String, Timestamp)>,
    pub pause_requests: Vec<(String, Timestamp)>,
    /// Every answer's body, to search for secrets.
    pub answers: String,
    pub allows_storage_errors: bool,
}

pub fn has_ended(view: &Value) -> bool {
    matches!(view["state"].as_str(), Some("done" | "failed" | "lost" | "cancelled"))
}

pub fn time(value: &Value) -> Timestamp {
    Timestamp(value.as_i64().unwrap_or_else(|| panic!("{value} is no time")))
}

pub fn entry_numbers(view: &Value) -> impl Iterator<Item = u64> {
    LISTS.iter().filter_map(|list| view[list].as_array()).flatten().map(|entry| entry["seq"].as_u64().unwrap())
}

impl Transcript {
    pub fn record(&mut self, asked: &Asked, reply: &Reply) {
        let Asked { line, number, .. } = asked;
        self.answers.push_str(&reply.text);
        let took = reply.at.since(asked.at);
        promise!("every wait has a deadline", took <= asked.time_limit, "{line} took {took:?}");
        let is_excused = self.allows_storage_errors && reply.reason() == "storage_failed";
        promise!("no input panics", reply.status < 500 || is_excused, "{line}: {}", reply.text);
        if reply.status >= 400 {
            promise!("every failure says why", !reply.reason().is_empty(), "{line}: {}", reply.text);
        }
        if reply.status == 429 {
            promise!("a full queue says when to retry", reply.header("retry-after").is_some(), "{line}");
        }
        match (&asked.purpose, reply.status) {
            (Purpose::Dispatch { job, attempt }, 200 | 202) => {
                let record = self.jobs.get_mut(job).unwrap();
                let this = (*attempt, *number);
                let is_new_again = reply.status == 202 && record.accepted.is_some_and(|first| first < this);
                promise!("a job starts at most once", !is_new_again, "{line} made {job} a second time");
                record.accepted = Some(record.accepted.map_or(this, |first| first.min(this)));
                record.see(job, asked, reply);
            }
            (Purpose::Dispatch { job, .. }, 400 | 409 | 429) => self.jobs.get_mut(job).unwrap().refusals += 1,
            (Purpose::Poll { job, drains }, 200) => {
                let record = self.jobs.get_mut(job).unwrap();
                record.see(job, asked, reply);
                for number in entry_numbers(&reply.json).filter(|_| *drains) {
                    promise!(
                        "what a harness told us is kept",
                        record.drained.insert(number),
                        "{job} drained {number} twice"
                    );
                }
            }
            (Purpose::Poll { job, .. }, 404) => {
                let record = &self.jobs[job];
                let must_exist = record.accepted.is_some_and(|(_, accepted)| accepted < *number) && !record.is_erased;
                promise!("accepted means stored", !must_exist, "{job} is unknown");
            }
            (Purpose::Release { run }, 200 | 204) => {
                self.releases.push(Release { run: run.clone(), number: *number, at: reply.at });
            }
            _ => {}
        }
    }

    pub fn expect_pause(&mut self, now: Timestamp, run: &str, is_forced: bool) {
        for record in self.jobs.values_mut().filter(|record| is_forced && record.run == run) {
            record.cancellable_from.get_or_insert(now);
            record.released_from.get_or_insert(now);
        }
        self.pause_requests.push((run.to_owned(), now));
    }

    pub fn expect_release(&mut self, now: Timestamp, is_meant: impl Fn(&JobRecord) -> bool) {
        for record in self.jobs.values_mut().filter(|record| is_meant(record)) {
            record.cancellable_from.get_or_insert(now);
            record.released_from.get_or_insert(now);
            self.release_requests.push((record.run.clone(), now));
        }
    }
}

impl JobRecord {
    pub fn ended_at(&self) -> Option<Timestamp> {
        self.view["endedAt"].as_i64().map(Timestamp)
    }

    /// `spec` is what a harness or a pool started the job with.
    pub fn check_start(&self, id: &str, spec: &Value) {
        promise!("a refused job never starts", self.refusals < self.attempts, "{id} started");
        let attempt = spec["attempt"].as_u64().unwrap();
        let is_first = self.accepted.is_none_or(|(first, _)| attempt <= first.into());
        promise!("the first spec wins", is_first, "{id} ran the spec of attempt {attempt}");
    }

    fn see(&mut self, id: &str, asked: &Asked, reply: &Reply) {
        let view = &reply.json;
        let has_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        match view["state"].as_str() {
            Some("queued" | "starting") => {
                let has_reason = has_text(&view["waiting"]["on"]) && has_text(&view["waiting"]["message"]);
                promise!("every wait has a reason", has_reason, "{view}");
            }
            Some("failed" | "lost") => {
                let has_reason = has_text(&view["failure"]["reason"]) && has_text(&view["error"]);
                promise!("every failure says why", has_reason, "{view}");
            }
            _ => {}
        }
        let (old, new) = (self.view["version"].as_u64(), view["version"].as_u64());
        if old == new || (has_ended(&self.view) && old < new) {
            let is_same = ["state", "failure", "result", "endedAt"].iter().all(|key| self.view[key] == view[key]);
            promise!("final views stay", is_same, "{id} was {} and is {view}", self.view);
        }
        promise!(
            "versions only rise",
            old <= new || asked.at <= self.viewed_at,
            "{id} was {} and is {view}",
            self.view
        );
        if old <= new {
            let accepted_at = &self.view["acceptedAt"];
            let is_kept = accepted_at.is_null() || (*accepted_at == view["acceptedAt"] && view["state"] != "starting");
            promise!("`running` is never taken back", is_kept, "{id} was {} and is {view}", self.view);
            (self.view, self.viewed_at) = (view.clone(), reply.at);
        }
    }
}
