//! Many polled jobs on a distant cluster. Sends, stops and health checks go ahead of the polls.

use serde_json::json;

use super::World;
use crate::cluster::Verb;
use crate::machine::{millis, secs};

#[test]
fn a_send_and_a_stop_wait_for_no_poll_that_has_not_left() {
    let world = World::with(&json!({"maxRuns": 200}));
    let ids: Vec<_> = (0..200).map(|number| format!("job-{number}")).collect();
    world.submit_all(&ids);
    world.pass(secs(20));
    world.cluster.state().latency = millis(50);
    let _held: Vec<_> = ids.iter().map(|id| world.request("GET", &format!("/jobs/{id}?wait=55")).start()).collect();
    world.pass(secs(10));
    for number in (0..200).step_by(23) {
        let asked_at = world.now();
        world.post(
            "/jobs?wait=9",
            json!({"jobId": format!("next-{number}"), "runId": format!("job-{number}"), "spec": {}}),
        );
        assert!(world.cluster.calls(Verb::Send).last().unwrap().at.since(asked_at) <= millis(100), "send {number}");
        let asked_at = world.now();
        world.delete(&format!("/jobs/job-{}", number + 1)).expect(200);
        assert!(world.cluster.calls(Verb::Stop).last().unwrap().at.since(asked_at) <= millis(100), "stop {number}");
    }
}

#[test]
fn a_timeout_stops_a_job_whose_poll_is_waiting_its_turn() {
    let world = World::with(&json!({"maxRuns": 301}));
    world.submit_all(&(0..300).map(|number| format!("job-{number}")).collect::<Vec<_>>());
    world.start("limited", &json!({"options": {"timeoutSeconds": 80}}));
    let due = world.now() + secs(80);
    world.pass(secs(20));
    // A poll now waits about 100 s for a connection.
    world.cluster.state().latency = millis(500);
    world.pass(secs(180));
    let delay = world.cluster.calls(Verb::Stop)[0].at.since(due);
    assert!(delay <= secs(1), "{delay:?}");
}

#[test]
fn a_warm_pod_is_not_blamed_for_the_time_that_its_health_check_waits_its_turn() {
    let world = World::with(&json!({"maxRuns": 100, "warmPool": [{"size": 50}]}));
    world.pass(secs(60));
    world.cluster.state().latency = millis(600);
    let ids: Vec<_> = (0..50).map(|number| format!("job-{number}")).collect();
    world.submit_all(&ids);
    world.pass(secs(90));
    assert!(ids.iter().all(|id| matches!(world.cluster.pods_of(id)[..], [..50])));
}

#[test]
fn a_job_that_a_caller_waits_for_is_not_polled_behind_those_that_nobody_does() {
    let world = World::with(&json!({"maxRuns": 300}));
    world.submit_all(&(0..300).map(|number| format!("job-{number}")).collect::<Vec<_>>());
    world.pass(secs(20));
    // Three connections now make 3 polls a second, and the jobs ask for 20.
    world.cluster.state().latency = millis(500);
    world.pass(secs(60));
    let asked_at = world.now();
    world.post("/jobs", json!({"jobId": "short", "runId": "job-7", "spec": {"seconds": 5}})).expect(202);
    let ended = world.get("/jobs/short?wait=55").expect(200);
    assert_eq!((&ended["state"], ended.at.since(asked_at) < secs(20)), (&json!("done"), true));
}

#[test]
fn a_stop_takes_one_round_trip_if_its_answer_has_the_view_and_two_otherwise() {
    for (has_view, round_trips) in [(true, 1), (false, 2)] {
        let world = World::new();
        world.start("a", &json!({"spec": {"hasViewInStop": has_view}}));
        world.cluster.state().latency = millis(50);
        let asked_at = world.now();
        let stopped = world.delete("/jobs/a").expect(200);
        assert_eq!((&stopped["outcome"], stopped.at.since(asked_at)), (&json!("stopped"), millis(100) * round_trips));
    }
}
