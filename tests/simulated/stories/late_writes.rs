//! A dispatch is answered before its acceptance is stored, and a crash in between costs nothing but a second post.

use serde_json::{Value, json};

use super::{World, outcome};
use crate::cluster::{Fault, Verb};
use crate::machine::{millis, secs};

/// A live run, and the answer to its second job, at the instant of that answer.
fn just_accepted() -> (World, Value) {
    let world = World::new();
    world.start("first", &json!({"runId": "run"}));
    world.pass(millis(100));
    let answer = world.post("/jobs?wait=5", json!({"jobId": "a", "runId": "run", "spec": {}})).expect(202).json;
    assert_eq!((&answer["state"], is_stored(&world)), (&json!("running"), false));
    (world, answer)
}

fn is_stored(world: &World) -> bool {
    let accepted = "SELECT 1 FROM jobs WHERE id = 'a' AND spec IS NULL AND record ->> 'delivery' = 'Accepted'";
    !world.sql(accepted).is_empty()
}

fn version(view: &Value) -> u64 {
    view["version"].as_u64().unwrap()
}

#[test]
fn the_acceptance_is_stored_soon_after_and_every_view_has_it_at_once() {
    let (world, answer) = just_accepted();
    let run = world.get("/runs/run").json;
    assert!(run["jobs"].as_array().unwrap().iter().all(|job| job["state"] == "running"), "{run}");
    assert_eq!(world.get("/runs")["runs"], json!([run]));

    world.pass(millis(20));
    assert!(is_stored(&world));
    world.restart();
    assert_eq!(world.post("/jobs", json!({"jobId": "a", "runId": "run", "spec": {}})).expect(200).json, answer);
    assert_eq!(world.get("/runs")["runs"], json!([run]));
    assert_eq!(world.cluster.calls(Verb::Send).len(), 2);
}

#[test]
fn after_a_crash_the_job_is_shown_only_once_its_harness_has_been_asked() {
    let again = json!({"jobId": "a", "runId": "run", "spec": {}});
    for (method, target) in [("GET", "/jobs/a"), ("GET", "/jobs/a?wait=5&after=0"), ("POST", "/jobs")] {
        let (world, answer) = just_accepted();
        world.restart();
        let request = world.request(method, target);
        let job = if method == "POST" { request.json(again.clone()) } else { request }.send().expect(200).json;
        assert!(job["state"] == "running" && version(&job) > version(&answer), "{target}: {job}");
        assert_eq!((world.cluster.pods_of("a"), is_stored(&world)), (vec![0], true));
    }
}

#[test]
fn so_is_its_run() {
    let (world, _) = just_accepted();
    let before = world.get("/runs/run").json;
    world.restart();
    let run = world.get(&format!("/runs/run?wait=5&after={}", before["version"])).json;
    assert_eq!([&run["jobs"][0]["state"], &run["jobs"][1]["state"]], ["running", "running"]);
}

#[test]
fn a_second_post_that_hangs_delays_a_poll_once_and_cuts_no_wait_short() {
    for (query, seconds) in [("", 2), ("?wait=1", 2), ("?wait=5", 5)] {
        let (world, _) = just_accepted();
        world.cluster.fail_next(Verb::Send, Fault::Swallowed);
        world.restart();
        let began = world.now();
        for target in [format!("/jobs/a{query}"), "/jobs/a".to_owned()] {
            assert_eq!(world.get(&target).expect(200).at.since(began), secs(seconds), "{target}");
        }
    }
}

#[test]
fn with_the_cluster_away_too_the_job_says_what_it_waits_for_and_no_version_comes_twice() {
    let (world, mut job) = just_accepted();
    let run = world.get("/runs/run").json;
    world.cluster.fail_all(Fault::Unreachable);
    for _ in 0..2 {
        world.restart();
        assert!(version(&world.get("/runs/run").json) > version(&run));
        let later = world.job("a");
        assert!(later["waiting"]["on"] == "cluster" && version(&later) > version(&job), "{later}");
        job = later;
    }
    world.cluster.heal();
    world.pass(secs(30));
    assert_eq!((outcome(&world.job("a")), world.cluster.pods_of("a")), (("running", ""), vec![0]));
}

#[test]
fn a_late_write_that_fails_is_made_good() {
    let (world, _) = just_accepted();
    world.fail_next_commits(1);
    world.pass(secs(5));
    assert_eq!((world.cluster.pods_of("a"), is_stored(&world)), (vec![0], true));
}

#[test]
fn a_next_job_writes_only_its_own_row() {
    let world = World::new();
    world.start("first", &json!({"runId": "run"}));
    world.pass(millis(100));
    let (written, run) = (world.usage().rows_written, world.get("/runs/run").json);
    world.start("a", &json!({"runId": "run"}));
    world.pass(millis(100));
    assert_eq!(world.usage().rows_written - written, 2);
    world.restart();
    assert_eq!(version(&world.get("/runs/run").json), version(&run) + 2);
}

#[test]
fn a_reload_late_in_a_hold_does_not_lengthen_it() {
    let world = World::new();
    world.start("first", &json!({"runId": "run"}));
    world.cluster.set_faults(|call| (call.verb == Verb::Send).then_some(Fault::Swallowed));
    world.dispatch("a", &json!({"runId": "run"})).expect(202);
    let began = world.now();
    let holds = ["/jobs/a?wait=5", "/runs/run?wait=5"].map(|target| world.request("GET", target).start());
    world.pass(secs(4));
    world.fail_next_commits(1);
    world.post("/runs/run/keepalive", json!({})).expect_error(500, "storage_failed");
    assert_eq!(holds.map(|hold| hold.finish().at.since(began)), [secs(5); 2]);
}
