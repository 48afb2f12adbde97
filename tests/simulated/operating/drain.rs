//! Draining a pool.

use super::*;
use crate::cluster::{TOKEN, Verb};

const DRAIN: &str = "/runner-pool/drain";

#[test]
fn live_runs_go_on_new_ones_queue_and_warm_pods_go_at_once() {
    let config = json!({"warmPool": [{"size": 2}]});
    let world = World::with(&config);
    world.start("live", &json!({}));
    world.pass(secs(10));
    let started = world.post(DRAIN, json!({})).expect(200);
    assert_eq!((&started["draining"], &started["remaining"], &started["jobs"]), (&json!(true), &json!(3), &json!(1)));
    let creates = world.cluster.calls(Verb::Create).len();
    assert_eq!(world.dispatch("new", &json!({})).expect(202)["waiting"]["on"], "drain");
    world.start("next", &json!({"runId": "live"}));
    world.pass(secs(5));
    assert_eq!(world.cluster.live_pods().len(), 1);

    world.restart();
    world.connect(&config, TOKEN);
    world.post(DRAIN, json!({})).expect(200);
    world.delete("/runs/live").expect(204);
    assert_eq!(world.get(DRAIN)["remaining"], 1);
    world.pass(secs(60));
    let done = world.stats()["drain"].clone();
    assert_eq!((&done["remaining"], &done["queued"], &done["since"]), (&json!(0), &json!(1), &started["since"]));
    assert_eq!(world.cluster.calls(Verb::Create).len(), creates);

    assert_eq!(world.delete(DRAIN).expect(200)["draining"], false);
    world.pass(secs(20));
    assert_eq!((&world.job("new")["state"], &world.stats()["warmPods"]["ready"]), (&json!("running"), &json!(2)));
    assert_eq!(each(&world.events("type=drain"), "/type"), ["drain.started", "drain.ended"]);
}

#[test]
fn a_job_that_times_out_in_a_drain_says_so_and_a_pod_that_will_not_go_is_still_counted() {
    let world = World::with(&json!({"queueTimeoutSeconds": 30}));
    world.start("stuck", &json!({}));
    world.cluster.state().denied.insert(Verb::Delete);
    world.post(DRAIN, json!({})).expect(200);
    world.delete("/runs/stuck").expect(204);
    world.submit("a");
    assert_mentions(&world.ended_within(secs(120), "a")["error"], "being drained");
    assert_eq!(world.get(DRAIN)["remaining"], 1);
}

#[test]
fn a_workspace_that_is_made_again_is_not_drained() {
    let world = World::new();
    world.start("a", &json!({}));
    world.post(DRAIN, json!({})).expect(200);
    world.delete("").expect(204);
    world.put("", json!({})).expect(201);
    assert_eq!(world.get(DRAIN)["draining"], false);
}
