//! Shares, drains and webhooks, and the event log that shows what they did.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::history::History;
use super::transcript::{SECRET_MARK, has_ended, promise};
use super::{Counts, count};
use crate::machine::{ADMIN_TOKEN, secs};
use crate::operating::receiver::HOOKS;

/// What the workspace has had since it was last created.
#[derive(Default)]
pub struct Team {
    /// Each token's id, secret and `maxRuns`.
    shares: Vec<(String, String, usize)>,
    /// The last event before the webhook was certainly there.
    webhook_from: Option<u64>,
    pub is_draining: bool,
}

impl History<'_> {
    /// Call this after the workspace is created.
    pub fn set_up_team(&mut self) {
        self.team = Team::default();
        for max_runs in if self.mix.has_shares { 1..3 } else { 0..0 } {
            let body = json!({"name": "share", "scopes": ["dispatch"], "maxRuns": max_runs});
            let token = self.ask_until_answered("POST", "/tokens", &body);
            let [id, secret] = ["id", "token"].map(|key| token[key].as_str().unwrap().to_owned());
            self.team.shares.push((id, secret, max_runs));
        }
        // A webhook whose key is lost can deliver nothing.
        if self.mix.has_webhook && !self.mix.has_lost_keys {
            let body = json!({"url": format!("{HOOKS}/{SECRET_MARK}path"), "events": ["job.ended", "run.*"]});
            // Its answer shows the URL, so it stays out of the transcript, which must hold no secret.
            let send = || self.machine.request("POST", "/webhooks").json(body.clone()).start().reply();
            assert!((0..20).filter_map(|_| send()).any(|reply| reply.status == 201));
            self.team.webhook_from = self.all_events().last().and_then(|event| event["id"].as_u64());
            let mut rng = self.rng.fork();
            self.receiver.behave(move |_| rng.choice([Some(204), Some(204), Some(204), Some(500), None]).unwrap());
        }
    }

    pub fn any_dispatcher(&mut self) -> String {
        let secrets = self.team.shares.iter().map(|(_, secret, _)| secret.clone());
        let all: Vec<_> = secrets.chain([ADMIN_TOKEN.to_owned()]).collect();
        self.pick(&all)
    }

    pub fn set_draining(&mut self, is_draining: bool) {
        self.ask_until_answered(if is_draining { "POST" } else { "DELETE" }, "/runner-pool/drain", &Value::Null);
        self.team.is_draining = is_draining;
    }

    pub fn end_operating(&mut self) {
        self.receiver.behave(|_| Some(204));
        if self.team.is_draining {
            self.set_draining(false);
        }
    }

    fn all_events(&mut self) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.ask_until_answered("GET", &format!("/events?after={cursor}"), &Value::Null);
            match page["events"].as_array().unwrap() {
                events if events.is_empty() => return all,
                events => all.extend(events.clone()),
            }
            page["nextCursor"].as_str().unwrap().clone_into(&mut cursor);
        }
    }

    pub fn check_events(&mut self, counts: &mut Counts) {
        let events = self.all_events();
        for (id, record) in self.transcript.jobs.iter().filter(|(_, it)| !it.is_erased && has_ended(&it.view)) {
            let ends: Vec<_> = events.iter().filter(|it| it["type"] == "job.ended" && it["jobId"] == *id).collect();
            let is_one = matches!(ends[..], [end] if end["data"]["state"] == record.view["state"]);
            promise!("every ended job has exactly one job.ended", is_one, "{id} has {ends:?}");
        }
        self.check_shares_and_drains(&events, counts);
        if let Some(from) = self.team.webhook_from {
            // The pause after a failure is up to 15 minutes.
            self.pass(secs(900));
            let delivered: BTreeSet<_> = self.receiver.accepted().iter().map(|it| it["data"]["id"].as_u64()).collect();
            let is_wanted = |event: &&Value| event["type"] == "job.ended" || event["type"] == "run.released";
            let mut wanted = events.iter().filter(is_wanted).filter(|event| event["id"].as_u64() > Some(from));
            let missed = wanted.find(|event| !delivered.contains(&event["id"].as_u64()));
            promise!("a webhook gets each event at least once", missed.is_none(), "{missed:?}");
            count(counts, "(deliveries)", delivered.len());
        }
    }

    /// Replays the pods' stages. A runner belongs to whoever queued it.
    fn check_shares_and_drains(&self, events: &[Value], counts: &mut Counts) {
        let (mut holders, mut active, mut is_draining) = (BTreeMap::new(), BTreeMap::new(), false);
        let (mut last_queued, mut repeated_creates) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for event in events {
            is_draining = (is_draining || event["type"] == "drain.started") && event["type"] != "drain.ended";
            let (Some(pod), Some(stage)) = (event["data"]["pod"].as_str(), event["data"]["stage"].as_str()) else {
                continue;
            };
            let run = event["runId"].as_str();
            let queued = last_queued.entry(run).or_default();
            match stage {
                "Queued" => {
                    holders.insert(pod, event["actor"].as_str());
                    queued.push(pod);
                }
                "Creating" | "Starting" | "Ready" if run.is_some() && !active.contains_key(pod) => {
                    // A claimed warm pod, or a create that is repeated, has another name than the queued runner had.
                    let is_repeat = !queued.contains(&pod) && repeated_creates.entry(run).or_default().pop().is_some();
                    let is_new_slot = queued.contains(&pod) || (stage == "Starting" && !is_repeat);
                    promise!("no run gets a slot during a drain", !(is_draining && is_new_slot), "{event}");
                    let only = (queued.len() == 1).then(|| queued[0]).filter(|_| is_new_slot);
                    let name = Some(pod).filter(|pod| queued.contains(pod)).or(only);
                    queued.retain(|other| Some(*other) != name);
                    active.insert(pod, name.and_then(|name| holders[name]));
                }
                "Deleting" | "Gone" | "CreateUnconfirmed" => {
                    queued.retain(|other| *other != pod);
                    let held = active.remove(pod).filter(|_| stage == "CreateUnconfirmed");
                    repeated_creates.entry(run).or_default().extend(held);
                }
                _ => {}
            }
            for (id, _, max_runs) in &self.team.shares {
                let used = active.values().filter(|holder| **holder == Some(id)).count();
                promise!("no share is exceeded", used <= *max_runs, "{id} has {used} at {event}");
                count(counts, "(events at a full share)", usize::from(used == *max_runs));
            }
        }
    }
}
