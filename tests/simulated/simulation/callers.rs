//! What callers do.

use domain::text::encode_component;
use serde_json::{Value, json};

use super::history::History;
use super::transcript::{JobRecord, Purpose, SECRET_MARK, has_ended, promise};
use crate::cluster::{Cluster, NAMESPACE};

/// The first two differ only in what a pod's name cannot hold.
const SHARED_RUNS: [&str; 3] = ["Run_A", "run-a", "運行/3"];

impl History<'_> {
    pub fn call(&mut self) {
        match self.rng.u8(..100) {
            0..10 if self.mix.has_drains => self.set_draining(!self.team.is_draining),
            36..43 | 52..60 | 73..80 if self.mix.has_volumes && self.rng.bool() => self.with_job(Self::pause_or_resume),
            10..30 | 77..85 if self.mix.has_volumes && self.rng.bool() => self.change_pods(),
            0..36 => self.dispatch_new(),
            36..43 => self.with_job(Self::dispatch),
            43..46 if self.mix.has_tokens => self.dispatch_past_a_pin(),
            46..52 if self.mix.has_tokens => self.with_job(Self::poll_until_the_token_ends),
            43..60 => self.with_job(Self::poll),
            60..67 => self.with_job(Self::stop),
            67..73 => self.with_job(Self::release),
            73..77 => self.with_job(Self::look_at_run),
            77..85 => self.check_queue(),
            85..87 => self.disconnect_a_caller(),
            87..90 => self.send_bad_input(),
            90..92 => self.rotate_credentials(),
            _ if self.connection.namespace.is_none() => self.register(NAMESPACE),
            _ if self.mix.has_reconfiguration => self.administer(),
            _ => self.dispatch_new(),
        }
    }

    pub fn with_job(&mut self, action: fn(&mut Self, &str)) {
        let known = self.transcript.jobs.iter().filter(|(_, record)| !record.is_erased);
        let (ended, open): (Vec<_>, Vec<_>) =
            known.partition(|(_, record)| has_ended(&record.view) || record.refusals == record.attempts);
        let candidates = if open.is_empty() || self.rng.u8(..5) == 0 { ended } else { open };
        match self.rng.choice(candidates).map(|(id, _)| id.clone()) {
            Some(id) => action(self, &id),
            None => self.dispatch_new(),
        }
    }

    pub fn dispatch_new(&mut self) {
        let id = format!("job/{}", self.transcript.jobs.len());
        let run = if self.transcript.jobs.len() >= self.mix.burst && self.rng.bool() {
            self.pick(&SHARED_RUNS).to_owned()
        } else {
            id.clone()
        };
        self.dispatch_new_to(run);
    }

    pub fn dispatch_new_to(&mut self, run: String) {
        let id = format!("job/{}", self.transcript.jobs.len());
        let spec = json!({
            "ghToken": format!("{SECRET_MARK}of-{id}"),
            "seconds": self.pick(&[Some(0), Some(1), Some(3), Some(3), Some(8), Some(20), Some(45), None]),
            "fails": self.rng.u8(..6) == 0,
            "entries": self.pick(&[0, 2, 12]),
            "outputBytes": self.pick(&[None, None, Some(0), Some(5000)]),
        });
        let mut options = json!({"replaceLostPod": self.rng.u8(..3) > 0, "releaseWhenDone": self.rng.u8(..3) == 0});
        if self.mix.has_volumes && run != SHARED_RUNS[0] {
            options["persistent"] = (self.rng.u8(..4) > 0).into();
        }
        match self.rng.u8(..10) {
            0 => options["timeoutSeconds"] = 5.into(),
            1 => options["queueTimeoutSeconds"] = 3.into(),
            2 if run != id => options["image"] = "ui".into(),
            _ => {}
        }
        let (base, interactive, unblocks) =
            (self.pick(&[0, 0, 5, -20, 60]), self.rng.u8(..5) == 0, self.pick(&[0, 0, 1, 12]));
        let body = json!({
            "jobId": id, "runId": run, "spec": spec, "options": options,
            "priority": {"base": base, "interactive": interactive}, "dependency": {"unblocksCount": unblocks},
        });
        let points = base + i64::from(interactive) * 100 + (unblocks * 50).min(500);
        let (first_request, connection) = (self.requests + 1, self.connection.count);
        let first_asked_at = self.machine.now();
        let record = JobRecord { run, body, points, first_request, first_asked_at, connection, ..JobRecord::default() };
        self.transcript.jobs.insert(id.clone(), record);
        self.dispatch(&id);
    }

    pub fn dispatch(&mut self, id: &str) {
        let record = self.transcript.jobs.get_mut(id).unwrap();
        let (attempt, mut body) = (record.attempts, record.body.clone());
        record.attempts += 1;
        body["spec"]["attempt"] = attempt.into();
        let target = self.pick(&["/jobs", "/jobs", "/jobs?wait=20"]);
        let token = self.any_dispatcher();
        let reply = self.ask_as(&token, "POST", target, &body, Purpose::Dispatch { job: id.to_owned(), attempt });
        if reply.is_some_and(|reply| reply.status < 300 && !has_ended(&reply.json)) {
            promise!("accepted means stored", self.machine.alarm().is_some(), "{id} was accepted with no alarm set");
        }
    }

    fn poll(&mut self, id: &str) {
        let version = self.transcript.jobs[id].view["version"].as_u64().unwrap_or(0);
        let after = format!("wait=10&after={version}");
        let query = self.pick(&["", "", "wait=5", "drain=true", "drain=true&wait=3", "after=0", &after]);
        let purpose = Purpose::Poll { job: id.to_owned(), drains: query.contains("drain") };
        self.ask("GET", &format!("/jobs/{}?{query}", encode_component(id)), &Value::Null, purpose);
    }

    pub fn stop(&mut self, id: &str) {
        let record = self.transcript.jobs.get_mut(id).unwrap();
        record.cancellable_from.get_or_insert(self.machine.now());
        // A stop of a job that was refused does not apply to a later dispatch of it.
        if record.refusals < record.attempts {
            record.stop_asked_at.get_or_insert(self.machine.now());
        }
        self.ask("DELETE", &format!("/jobs/{}", encode_component(id)), &Value::Null, Purpose::Other);
    }

    fn release(&mut self, id: &str) {
        let (run, is_known) = (self.transcript.jobs[id].run.clone(), self.transcript.jobs[id].accepted.is_some());
        self.transcript.expect_release(self.machine.now(), |record| record.run == run);
        let target = if is_known && self.rng.bool() {
            format!("/jobs/{}?release=true", encode_component(id))
        } else {
            format!("/runs/{}", encode_component(&run))
        };
        self.ask("DELETE", &target, &Value::Null, Purpose::Release { run });
    }

    fn look_at_run(&mut self, id: &str) {
        let run = format!("/runs/{}", encode_component(&self.transcript.jobs[id].run));
        let (keepalive, held) = (format!("{run}/keepalive"), format!("{run}?after=3&wait=5"));
        let (method, target) =
            self.pick(&[("POST", &*keepalive), ("POST", &keepalive), ("GET", &held), ("GET", "/runs")]);
        self.ask(method, target, &Value::Null, Purpose::Other);
    }

    fn disconnect_a_caller(&mut self) {
        if let Some((asked, _)) = self.in_flight.pop() {
            self.note(|| format!("caller #{} disconnects", asked.number));
        }
    }

    fn send_bad_input(&mut self) {
        let with_ca = Cluster::registration(&json!({"caCertPem": "-----BEGIN CERTIFICATE-----"}), "SECRET-refused");
        let huge = json!({"timeoutSeconds": u64::MAX, "queueTimeoutSeconds": u64::MAX});
        let (method, target, body) = self.pick(&[
            ("POST", "/runner-pool/connection", with_ca),
            ("POST", "/jobs", r#"{"jobId": "bad", "spec": {"ghToken": "SECRET-cut"#.into()),
            ("POST", "/jobs", json!({"jobId": "bad", "spec": "SECRET-text"})),
            ("POST", "/jobs", json!({"jobId": "bad", "spec": {}, "options": huge})),
            ("POST", "/jobs", json!({"jobId": "bad", "spec": {}, "priority": {"base": i64::MIN}})),
            ("GET", "/jobs/%ff?after=18446744073709551615", Value::Null),
            ("GET", "/runs?cursor=%00&limit=-1", Value::Null),
        ]);
        let reply = self.ask_until_answered(method, target, &body);
        promise!("bad input is refused", (400..500).contains(&reply.status), "{method} {target}: {}", reply.text);
        if target.starts_with("/runner-pool") {
            let has_remedy = reply.status == 422 && reply["error"]["details"]["remedy"].is_string();
            promise!("a config that the edge cannot honour is refused", has_remedy, "{}", reply.text);
        }
    }
}
