//! Harnesses that have a channel, 100 ms away.

use std::time::Duration;

use serde_json::{Value, json};

use super::{World, outcome};
use crate::cluster::{ChannelEnd, Death, Fault, Verb, output};
use crate::machine::{millis, secs};

const ROUND_TRIP: Duration = millis(100);

fn distant(fields: &Value) -> World {
    let world = World::with(fields);
    (world.cluster.state().latency, world.cluster.state().has_channels) = (ROUND_TRIP / 2, true);
    world
}

/// With the run `run`, whose job `first` runs for ever, and whose channel is open.
fn with_live_run() -> World {
    let world = distant(&json!({}));
    world.start("first", &json!({"runId": "run"}));
    world.pass(secs(1));
    assert_eq!(world.cluster.open_channels(), 1);
    world
}

fn time_of(world: &World, work: impl FnOnce()) -> Duration {
    let start = world.now();
    work();
    world.now().since(start)
}

fn time_to_accept(world: &World, id: &str, spec: &Value) -> Duration {
    let body = json!({"jobId": id, "runId": "run", "spec": spec});
    time_of(world, || assert!(world.post("/jobs?wait=55", body).expect(202)["acceptedAt"].is_i64()))
}

fn time_to_end(world: &World, id: &str) -> Duration {
    time_of(world, || assert_eq!(world.get(&format!("/jobs/{id}?wait=55")).expect(200)["state"], "done"))
}

fn requests_to_pods(world: &World) -> usize {
    world.take_fetches().iter().filter(|fetch| fetch.url.contains("/proxy/")).count()
}

#[test]
fn a_next_job_takes_one_round_trip_and_its_end_is_heard_in_half_of_one() {
    let world = with_live_run();
    world.take_fetches();
    assert_eq!(time_to_accept(&world, "a", &json!({"seconds": 50})), ROUND_TRIP);
    assert_eq!(time_to_end(&world, "a"), secs(50));
    assert_eq!(requests_to_pods(&world), 0);
}

#[test]
fn a_warm_start_takes_one_round_trip() {
    let world = distant(&json!({}));
    world.connect(&json!({"warmPool": [{"size": 1}]}), crate::cluster::TOKEN);
    world.pass(secs(100));
    assert_eq!(time_to_accept(&world, "a", &json!({})), ROUND_TRIP);
    assert_eq!(world.cluster.pods_of("a"), [0]);
}

#[test]
fn a_warm_pod_whose_harness_died_unseen_is_sent_nothing() {
    let world = distant(&json!({}));
    world.connect(&json!({"warmPool": [{"size": 1}]}), crate::cluster::TOKEN);
    world.pass(secs(10));
    world.cluster.kill(0, Death::OutOfMemory, secs(2));
    world.pass(ROUND_TRIP);
    time_to_accept(&world, "a", &json!({}));
    assert_ne!(world.cluster.pods_of("a"), [0]);
}

#[test]
fn small_output_comes_with_the_end() {
    let world = with_live_run();
    world.take_fetches();
    let spec = json!({"seconds": 0, "outputBytes": 5000});
    let took = time_of(&world, || {
        world.dispatch("a", &json!({"runId": "run", "spec": spec})).expect(202);
        time_to_end(&world, "a");
    });
    let job = world.job("a");
    assert_eq!(job["edgepool"]["output"], json!({"size": 5000, "saved": 5000, "dropped": 0, "complete": true}));
    assert_eq!((took, requests_to_pods(&world), &job["capabilities"]), (ROUND_TRIP, 0, &json!(["skills"])));
    let saved = world.get("/jobs/a/output").expect(200);
    assert_eq!(saved.bytes, output::written(0..5000, protocol::data::Stream::Both));
}

#[test]
fn output_that_comes_with_the_end_does_not_wait_for_a_fetch_that_had_begun() {
    let world = with_live_run();
    time_to_accept(&world, "a", &json!({"seconds": 0, "exitMillis": 2, "outputBytes": 3}));
    assert_eq!(time_to_end(&world, "a"), millis(2));
    assert_eq!(world.job("a")["edgepool"]["output"], json!({"size": 3, "saved": 3, "dropped": 0, "complete": true}));
    world.pass(secs(1));
    assert_eq!(world.get("/jobs/a/output").expect(200).bytes.len(), 3);
}

#[test]
fn a_stop_takes_one_round_trip() {
    let world = with_live_run();
    assert_eq!(time_of(&world, || drop(world.delete("/jobs/first").expect(200))), ROUND_TRIP);
    assert_eq!(world.job("first")["state"], "cancelled");
}

#[test]
fn after_a_cut_jobs_are_polled_until_the_channel_is_back() {
    let world = with_live_run();
    time_to_accept(&world, "a", &json!({"seconds": 5}));
    world.cluster.set_faults(|call| (call.verb == Verb::Channel).then_some(Fault::Unreachable));
    world.cluster.end_channels(ChannelEnd::Cut);
    assert!(time_to_end(&world, "a") < secs(6));
    world.pass(secs(600));
    assert!(world.cluster.calls(Verb::Channel).len() < 15, "the tries are not spread out");
    world.cluster.heal();
    world.pass_until(secs(300), || world.cluster.open_channels() == 1);
    assert_eq!(outcome(&world.job("first")), ("running", ""));
}

#[test]
fn a_stalled_channel_delays_a_job_and_changes_no_outcome() {
    let world = with_live_run();
    time_to_accept(&world, "a", &json!({"seconds": 5}));
    world.cluster.end_channels(ChannelEnd::Stalled);
    assert!(time_to_accept(&world, "b", &json!({"seconds": 1})) < secs(11));
    assert!(time_to_end(&world, "a") + time_to_end(&world, "b") < secs(3));
    assert_eq!(world.cluster.pods_of("b"), [0]);
}

#[test]
fn an_idle_pod_whose_channel_stalls_gets_a_new_one() {
    let world = distant(&json!({}));
    world.start("first", &json!({"runId": "run", "spec": {"seconds": 1}}));
    world.pass(secs(5));
    world.cluster.end_channels(ChannelEnd::Stalled);
    world.pass(secs(30));
    assert_eq!(time_to_accept(&world, "a", &json!({})), ROUND_TRIP);
}

#[test]
fn a_route_without_websockets_is_asked_once_for_each_pod() {
    let world = distant(&json!({}));
    world.cluster.set_faults(|call| (call.verb == Verb::Channel).then_some(Fault::Page(400, "not a WebSocket")));
    time_to_accept(&world, "a", &json!({"seconds": 30}));
    assert!(time_to_end(&world, "a") < secs(32));
    assert_eq!(world.cluster.calls(Verb::Channel).len(), 1);
}

#[test]
fn channels_come_back_after_a_restart_and_close_with_their_pods() {
    let world = with_live_run();
    world.restart();
    world.pass(secs(15));
    assert_eq!(time_to_accept(&world, "a", &json!({})), ROUND_TRIP);
    world.delete("/runs/run");
    world.pass(millis(1));
    assert_eq!(world.cluster.open_channels(), 0);
}

#[test]
fn a_harness_that_floods_its_channel_or_sends_nonsense_loses_it() {
    let running = json!({"type": "ended", "jobId": "first", "view": r#"{"state": "running"}"#}).to_string();
    let unasked = r#"{"type": "response", "id": 99, "status": 404, "body": ""}"#;
    for (message, times) in [(r#"{"type": "heartbeat"}"#, 200), ("{", 1), (unasked, 1), (&running, 1)] {
        let world = with_live_run();
        (0..times).for_each(|_| world.cluster.send_on_channels(message));
        world.pass(millis(1));
        assert_eq!((world.cluster.open_channels(), outcome(&world.job("first"))), (0, ("running", "")), "{message}");
    }
}
