//! The HTTP server in a pod.
//!
//! A job's spec says what it does. It runs for `seconds` (for ever without them), takes `exitMillis` to exit, and fails
//! if `fails` is true. It writes `entries` entries, one a second, to the three lists in turn; a read empties the lists.
//! `entryBytes` and `resultBytes` pad each entry and the result.

use std::collections::{BTreeMap, BTreeSet};

use domain::time::Timestamp;
use futures_util::stream;
use host::FetchRequest;
use serde_json::{Value, json};

use super::apiserver::status;
use super::repos::Repos;
use super::wire::{Call, Verb};
use crate::machine::{RequestExt, Served, millis, secs};

pub const LISTS: [&str; 3] = ["spans", "followUps", "callMetrics"];

/// All but the first two answer `/health` and take jobs as they should, and misbehave once they have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarnessBehaviour {
    Normal,
    /// Answers every job with this status, and does not start it.
    Refuses(u16),
    IgnoresStop,
    Hangs,
    /// Answers with a Kubernetes `Status` of this code.
    ImitatesApiserver(u16),
    SendsEndlessBody,
    /// Answers 200 with malformed JSON.
    SendsGarbage,
    /// Answers its own 404 for a job that it took.
    ForgetsJobs,
}

pub struct Job {
    pub spec: Value,
    pub started_at: Timestamp,
    pub stopped_at: Option<Timestamp>,
    /// Its end has been sent on the channels that were open then.
    pub(super) is_reported: bool,
    entries_read: u64,
}

impl Job {
    pub(super) fn new(spec: Value, now: Timestamp) -> Self {
        Self { spec, started_at: now, stopped_at: None, is_reported: false, entries_read: 0 }
    }

    /// When it ends, if its pod lives that long.
    pub fn end(&self) -> Option<Timestamp> {
        let exit = millis(self.spec["exitMillis"].as_u64().unwrap_or(0));
        self.stopped_at.or(self.spec["seconds"].as_u64().map(|seconds| self.started_at + secs(seconds) + exit))
    }

    pub fn state(&self, now: Timestamp) -> &'static str {
        match self.end() {
            Some(end) if end <= now && (self.stopped_at.is_some() || self.spec["fails"] == true) => "failed",
            Some(end) if end <= now => "done",
            _ => "running",
        }
    }

    fn filler(&self, size_field: &str) -> String {
        "x".repeat(self.spec[size_field].as_u64().map_or(0, |bytes| bytes.try_into().unwrap()))
    }

    pub(super) fn read(&mut self, id: &str, now: Timestamp, call: &mut Call) -> Value {
        let state = self.state(now);
        call.reported = Some(state);
        let mut view = json!({"id": id, "state": state, "startedAt": self.started_at, "phase": "agent"});
        match state {
            "done" => {
                view["result"] = json!({"summary": format!("{id} is done"), "custom": self.filler("resultBytes")});
            }
            "failed" => view["error"] = if self.stopped_at.is_some() { "stopped" } else { "the command failed" }.into(),
            _ => {}
        }
        let total = self.spec["entries"].as_u64().unwrap_or(0);
        let due = if state == "done" { total } else { now.since(self.started_at).as_secs().min(total) };
        call.entries = std::mem::replace(&mut self.entries_read, due)..due;
        let text = self.filler("entryBytes");
        for (list, turn) in LISTS.into_iter().zip(0..) {
            let entries = call.entries.clone().filter(|seq| seq % 3 == turn);
            view[list] = entries.map(|seq| json!({"seq": seq, "promptText": text})).collect();
        }
        view
    }
}

pub struct Harness {
    pub behaviour: HarnessBehaviour,
    pub secret: String,
    pub listens_from: Option<Timestamp>,
    /// Every job that it has started.
    pub jobs: BTreeMap<String, Job>,
    pub repos: Repos,
    /// Ids that were stopped before their job arrived. A later post of one starts nothing.
    stopped_ids: BTreeSet<String>,
    has_channel: bool,
}

impl Harness {
    pub fn new(manifest: &Value, behaviour: HarnessBehaviour, has_channel: bool) -> Self {
        let mut variables = manifest["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        let secret = variables.rfind(|variable| variable["name"] == "HARNESS_SHARED_SECRET");
        let secret = secret.and_then(|variable| variable["value"].as_str()).unwrap_or_default().to_owned();
        Self {
            behaviour,
            secret,
            listens_from: None,
            jobs: BTreeMap::new(),
            repos: Repos::default(),
            stopped_ids: BTreeSet::new(),
            has_channel,
        }
    }

    pub(super) fn opens_channel(&self, request: &FetchRequest) -> bool {
        self.has_channel && request.header("x-harness-secret") == Some(&self.secret)
    }

    pub(super) fn reports_ends(&self) -> bool {
        self.has_channel && matches!(self.behaviour, HarnessBehaviour::Normal | HarnessBehaviour::IgnoresStop)
    }

    pub fn answer(&mut self, call: &mut Call, request: &FetchRequest, now: Timestamp) -> Served {
        let error = |code, text: &str| Served::json(code, &json!({"error": text}));
        if call.verb == Verb::Health {
            let features = Vec::from_iter(self.has_channel.then_some("channel"));
            return Served::json(200, &json!({"status": "ok", "capabilities": ["skills"], "features": features}));
        }
        if request.header("x-harness-secret") != Some(&self.secret) {
            return error(401, "unauthorized");
        }
        if call.verb == Verb::Repos {
            return Served::json(200, &self.repos.status(&request.json(), now));
        }
        let id = call.job.clone();
        if call.verb == Verb::Send {
            if let HarnessBehaviour::Refuses(code) = self.behaviour {
                return error(code, "unknown kind");
            }
            if self.stopped_ids.contains(&id) {
                return error(409, "the job was stopped before it arrived");
            }
            let start = || Job::new(request.json(), now);
            let job = self.jobs.entry(id.clone()).or_insert_with(start);
            let accepted = json!({"jobId": id, "state": job.state(now), "capabilities": ["skills"]});
            return job.with_output_size(Served::json(202, &accepted), now);
        }
        let Some(job) = self.jobs.get_mut(&id) else {
            if call.verb == Verb::Stop {
                self.stopped_ids.insert(id);
            }
            return error(404, "job not found");
        };
        match self.behaviour {
            HarnessBehaviour::Hangs => Served::hang(),
            HarnessBehaviour::ImitatesApiserver(code) => {
                status(code, "Forged", &format!("pods \"{}\" not found", call.pod))
            }
            HarnessBehaviour::SendsEndlessBody => Served::stream(200, stream::repeat_with(|| Ok(vec![b' '; 3 << 20]))),
            HarnessBehaviour::SendsGarbage => Served::text(200, r#"{"state": 7, "spans": {"#),
            HarnessBehaviour::ForgetsJobs => error(404, "job not found"),
            _ if call.verb == Verb::Output => job.serve_output(call, now),
            _ if call.verb == Verb::Read => {
                let view = job.read(&id, now, call);
                job.with_output_size(Served::json(200, &view), now)
            }
            _ if job.state(now) != "running" => Served::json(200, &json!({"jobId": id, "state": job.state(now)})),
            HarnessBehaviour::IgnoresStop => {
                Served::json(200, &json!({"jobId": id, "state": "running"})).after(secs(6))
            }
            _ => {
                job.stopped_at = Some(now);
                let view = (job.spec["hasViewInStop"] == true).then(|| job.read(&id, now, call));
                Served::json(200, &json!({"jobId": id, "state": "failed", "view": view}))
            }
        }
    }
}
