//! A stop reaches the harness at once, and costs the pod only if the harness really does not obey it.

use std::time::Duration;

use domain::time::Timestamp;
use serde_json::{Value, json};

use super::{World, outcome};
use crate::cluster::{Fault, Verb};
use crate::machine::{millis, secs};

impl World {
    /// The jobs `a` and `other` run in one pod.
    fn with_two_jobs() -> Self {
        let world = Self::new();
        world.start("a", &json!({"runId": "run"}));
        world.start("other", &json!({"runId": "run"}));
        world
    }

    #[track_caller]
    fn expect_to_cancel_only(&self, id: &str) {
        self.pass(secs(90));
        assert_eq!((outcome(&self.job("other")), self.phase("run")), (("running", ""), json!("Ready")));
        assert_eq!(outcome(&self.job(id)), ("cancelled", ""));
    }

    /// Gives the next read of `a` this fault, and returns just after it.
    fn fail_a_read(&self, fault: Fault) {
        self.cluster.fail_next(Verb::Read, fault);
        self.pass_until(secs(30), || self.cluster.calls(Verb::Read).iter().any(|call| call.fault.is_some()));
        self.pass(millis(100));
    }

    fn stopped_at(&self, id: &str) -> Option<Timestamp> {
        self.cluster.pod(0).harness.jobs[id].stopped_at
    }

    /// Stops `a` while every call about it has this fault. Returns how long the pod was kept, and how many calls failed.
    fn stop_until_the_pod_is_deleted(&self, fault: Fault) -> (Duration, usize) {
        let start = self.now();
        self.cluster.set_faults(move |call| (call.job == "a").then_some(fault));
        self.delete("/jobs/a").expect(200);
        self.expect_no_pods_within(secs(300));
        assert_eq!(outcome(&self.ended_within(secs(5), "a")), ("cancelled", ""));
        assert_eq!(outcome(&self.job("other")), ("lost", "PodDeleted"));
        let failed = self.cluster.state().calls.iter().filter(|call| call.fault.is_some()).count();
        (self.cluster.calls(Verb::Delete)[0].at.since(start), failed)
    }
}

#[test]
fn stopping_a_job_whose_post_never_arrived_cancels_that_job_alone() {
    let world = World::with_two_jobs();
    world.cluster.fail_next(Verb::Send, Fault::Swallowed);
    world.dispatch("b", &json!({"runId": "run"})).expect(202);
    world.pass(secs(1));
    world.delete("/jobs/b").expect(200);
    world.expect_to_cancel_only("b");
    assert!(world.cluster.pods_of("b").is_empty());
}

#[test]
fn a_post_that_arrives_after_its_stop_starts_nothing() {
    let world = World::with_two_jobs();
    world.cluster.fail_next(Verb::Send, Fault::SlowRequest(secs(40)));
    world.dispatch("b", &json!({"runId": "run"})).expect(202);
    world.pass(secs(1));
    world.delete("/jobs/b").expect(200);
    world.expect_to_cancel_only("b");
    assert_eq!(world.cluster.calls(Verb::Send).last().unwrap().reached_pod, Some(0));
    assert!(world.cluster.pods_of("b").is_empty());
}

#[test]
fn a_404_from_the_apiserver_does_not_show_that_a_job_never_arrived() {
    let world = World::with_two_jobs();
    world.cluster.fail_next(Verb::Send, Fault::ReplySwallowed);
    world.dispatch("b", &json!({"runId": "run"})).expect(202);
    world.pass(secs(1));
    let mut refusals = 0..2;
    world.cluster.set_faults(move |call| {
        (call.job == "b" && refusals.next().is_some()).then_some(Fault::Refused(404, "no such resource"))
    });
    world.delete("/jobs/b").expect(200);
    world.expect_to_cancel_only("b");
    assert!(world.stopped_at("b").is_some());
}

#[test]
fn the_first_stop_ignores_any_backoff() {
    for fault in [Fault::HarnessBusy(300), Fault::Throttled(300)] {
        let world = World::new();
        world.start("a", &json!({}));
        world.fail_a_read(fault);
        let start = world.now();
        world.delete("/jobs/a").expect(200);
        assert!(world.stopped_at("a").is_some_and(|at| at.since(start) < secs(1)), "{fault:?}");
    }
}

#[test]
fn a_stop_shows_at_once_in_the_job_and_its_run_and_lasts_until_the_job_ends() {
    let world = World::with_two_jobs();
    let flags = |job: &Value, run: &Value| {
        json!([job["edgepool"]["stopRequested"], run["jobs"][0]["stopRequested"], run["jobs"][1]["stopRequested"]])
    };
    let current_flags = || flags(&world.job("a"), &world.get("/runs/run").json);
    assert_eq!(current_flags(), json!([null, null, null]));
    let polls = ["/jobs/a", "/runs/run"].map(|path| {
        let version = &world.get(path)["version"];
        world.request("GET", &format!("{path}?wait=55&after={version}")).start()
    });
    assert!(polls.iter().all(|poll| !poll.is_over()));

    world.cluster.set_faults(|_| Some(Fault::Refused(503, "the apiserver is down")));
    let (start, stop) = (world.now(), world.request("DELETE", "/jobs/a").start());
    let [job, run] = polls.map(|poll| poll.finish().expect(200));
    assert_eq!((flags(&job.json, &run.json), job.at, run.at), (json!([true, true, null]), start, start));
    assert_eq!(stop.finish()["outcome"], "requested");
    world.restart();
    assert_eq!(current_flags(), json!([true, true, null]));

    world.cluster.set_faults(|_| None);
    world.expect_to_cancel_only("a");
    assert_eq!(current_flags(), json!([null, null, null]));
}

#[test]
fn a_job_s_timeout_ignores_any_backoff() {
    let world = World::new();
    world.start("a", &json!({"options": {"timeoutSeconds": 10}}));
    world.fail_a_read(Fault::HarnessBusy(300));
    assert_eq!(outcome(&world.ended_within(secs(11), "a")), ("failed", "JobTimeout"));
}

#[test]
fn a_harness_s_retry_after_holds_its_run_up_for_twenty_seconds_at_most() {
    let world = World::new();
    world.start("a", &json!({"runId": "run"}));
    world.fail_a_read(Fault::HarnessBusy(300));
    let reads = || world.cluster.calls(Verb::Read).iter().filter(|call| call.job == "a").count();
    let before = reads();
    world.dispatch("b", &json!({"runId": "run"})).expect(202);
    world.pass(secs(19));
    assert_eq!(reads(), before);
    world.pass(secs(2));
    assert_eq!((reads() > before, world.cluster.pods_of("b")), (true, vec![0]));
}

#[test]
fn a_stop_that_is_throttled_once_keeps_the_pod() {
    let world = World::with_two_jobs();
    world.cluster.fail_next(Verb::Stop, Fault::Throttled(20));
    world.delete("/jobs/a").expect(200);
    world.expect_to_cancel_only("a");
    assert!(world.stopped_at("a").is_some());
}

#[test]
fn a_stop_that_is_always_throttled_costs_the_pod_after_ten_calls() {
    let (_, calls) = World::with_two_jobs().stop_until_the_pod_is_deleted(Fault::Throttled(5));
    assert!((10..=12).contains(&calls), "{calls} calls");
}

#[test]
fn a_stop_that_always_fails_costs_the_pod_after_three_calls_and_fifteen_seconds() {
    // A call that hangs fails after 10 s.
    for (fault, least) in [(Fault::Swallowed, 30), (Fault::HarnessBusy(20), 40), (Fault::HarnessBusy(1), 15)] {
        let (kept, calls) = World::with_two_jobs().stop_until_the_pod_is_deleted(fault);
        assert!(calls >= 3 && (secs(least)..secs(least + 25)).contains(&kept), "{fault:?}: {calls} calls in {kept:?}");
    }
}

#[test]
fn a_stop_that_a_manifest_pool_refuses_is_repeated_with_a_backoff() {
    let world = World::with_pool(&json!({}));
    world.submit("a");
    world.pass(secs(5));
    world.cluster.set_faults(|call| (call.verb == Verb::Stop).then_some(Fault::Refused(409, "not now")));
    assert_eq!(world.delete("/jobs/a").expect(200)["outcome"], "requested");
    world.pass(secs(60));
    assert!(world.cluster.calls(Verb::Stop).len() < 20, "{}", world.cluster.calls(Verb::Stop).len());
    super::assert_mentions(&world.job("a")["waiting"]["message"], "not now");
}
