//! Fixed sequences of requests and faults, each of which shows one behaviour. All go through the router.

mod abandoned_pods;
mod alarm;
mod aws_keys;
mod builtin_harness;
mod channels;
mod cleanup;
mod clocks;
mod cloud_tokens;
mod cloudflare;
mod delivery;
mod distance;
mod failures;
mod hostile_pods;
mod job_ids;
mod memory;
mod notices;
mod opened_runs;
mod persistent_runs;
mod pod_events;
mod pool_names;
mod pressure;
mod reading;
mod repos;
mod reused_ids;
mod revocation;
mod saved_output;
mod secrets;
mod stopping;
mod tokens;
mod unsent_jobs;
mod warm_pods;
mod watching;

use std::time::Duration;

use serde_json::{Value, json};

use crate::cluster::{Cluster, TOKEN};
use crate::machine::{Machine, Reply, secs};

/// A workspace that is connected to a model cluster.
pub struct World {
    pub machine: Machine,
    pub cluster: Cluster,
}

impl std::ops::Deref for World {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl World {
    pub fn new() -> Self {
        Self::with(&json!({}))
    }

    /// `fields` are added to the connection's config.
    pub fn with(fields: &Value) -> Self {
        Self::registered(Cluster::registration(fields, TOKEN))
    }

    /// Connected to the model's manifest pool.
    pub fn with_pool(fields: &Value) -> Self {
        Self::registered(Cluster::pool_registration(fields))
    }

    fn registered(registration: Value) -> Self {
        let machine = Machine::new();
        let world = Self { cluster: Cluster::behind(&machine), machine };
        world.post("/runner-pool/connection", registration).expect(201);
        world
    }

    pub fn connect(&self, fields: &Value, token: &str) {
        self.post("/runner-pool/connection", Cluster::registration(fields, token)).expect(201);
    }

    /// Unless `fields` says otherwise, the job has a run of its own, and runs for ever.
    pub fn dispatch(&self, id: &str, fields: &Value) -> Reply {
        let mut body = json!({"jobId": id, "spec": {}});
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.post("/jobs", body)
    }

    #[track_caller]
    pub fn submit(&self, id: &str) {
        self.dispatch(id, &json!({})).expect(202);
    }

    pub fn submit_all(&self, ids: &[impl AsRef<str>]) {
        for id in ids {
            self.submit(id.as_ref());
        }
    }

    /// Dispatches, and waits until the harness has the job.
    #[track_caller]
    pub fn start(&self, id: &str, fields: &Value) {
        self.dispatch(id, fields).expect(202);
        self.pass_until(secs(60), || !self.cluster.pods_of(id).is_empty());
        self.pass(crate::machine::millis(10));
    }

    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        self.get(&format!("/jobs/{id}")).expect(200).json
    }

    #[track_caller]
    pub fn phase(&self, run: &str) -> Value {
        self.get(&format!("/runs/{run}")).expect(200)["phase"].clone()
    }

    pub fn stats(&self) -> Value {
        self.get("/stats").expect(200).json
    }

    /// Lets time pass with no caller. The job must have ended by itself by then.
    #[track_caller]
    pub fn ended_within(&self, limit: Duration, id: &str) -> Value {
        self.pass(limit);
        let (now, job) = (self.now(), self.job(id));
        assert!(job["endedAt"].as_i64().is_some_and(|at| at < now.0), "{job}");
        job
    }

    #[track_caller]
    pub fn expect_no_pods_within(&self, limit: Duration) {
        self.pass_until(limit, || self.cluster.live_pods().is_empty());
    }
}

/// The state, and the failure's reason if there is one.
pub fn outcome(job: &Value) -> (&str, &str) {
    (job["state"].as_str().unwrap(), job["failure"]["reason"].as_str().unwrap_or_default())
}

#[track_caller]
pub fn assert_mentions(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} does not mention {words:?}");
}

/// Whole seconds from one of the job's times to another.
pub fn seconds_between(job: &Value, from: &str, to: &str) -> i64 {
    (job[to].as_i64().unwrap() - job[from].as_i64().unwrap()) / 1000
}
