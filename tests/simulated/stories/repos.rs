//! Pools with a repository cache, and runs with a source. The model's refs are in `cluster/repos.rs`.

use serde_json::{Value, json};

use super::{World, assert_mentions, outcome};
use crate::cluster::{TOKEN, Verb};
use crate::machine::secs;

fn pool(fields: &Value) -> Value {
    let mut config = json!({
        "harnessImage": "harness", "repoCache": {"image": "git"},
        "repos": [{"key": "app", "url": "https://git.example.com/app"}],
    });
    config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    config
}

fn warm_world() -> World {
    let world = World::with(&pool(&json!({"warmPool": [{"size": 1}]})));
    world.pass(secs(5));
    world
}

fn at(git_ref: &str) -> Value {
    json!({"source": {"repo": "app", "ref": git_ref}})
}

#[test]
fn a_warm_pod_fetches_again_and_has_the_whole_start_timeout_even_across_a_restart() {
    let world = warm_world();
    world.dispatch("a", &at("slow")).expect(202);
    world.pass(secs(1));
    let waiting = world.job("a")["waiting"].clone();
    assert_eq!((&waiting["on"], &waiting["message"]), (&json!("repository"), &json!("cloning")));
    world.pass(secs(15));
    assert_eq!(world.job("a")["waiting"], waiting);
    world.restart();
    world.pass(secs(20));
    assert_eq!(world.cluster.pods_of("a"), [0]);
    let expected = json!({"repo": "app", "ref": "slow", "fetchesAgain": true, "isPersistent": false});
    assert_eq!(world.cluster.pod(0).harness.repos.checkout, expected);
    assert_eq!(world.get("/runs/a").expect(200)["source"], json!({"repo": "app", "ref": "slow", "commit": "abc"}));
}

#[test]
fn a_failed_checkout_is_named_and_tried_on_no_other_pod() {
    for (git_ref, expected) in [
        ("clone", ("failed", "RepoCloneFailed")),
        ("unknown-ref", ("failed", "RepoRefNotFound")),
        ("checkout", ("failed", "RepoCheckoutFailed")),
    ] {
        let world = warm_world();
        world.dispatch("a", &at(git_ref)).expect(202);
        assert_eq!(outcome(&world.ended_within(secs(30), "a")), expected);
        assert_eq!(world.get("/runs/a").expect(200)["pods"].as_array().unwrap().len(), 1);
    }
    let world = World::with(&pool(&json!({"startTimeoutSeconds": 20})));
    world.dispatch("a", &at("slow")).expect(202);
    assert_mentions(&world.ended_within(secs(30), "a")["error"], "StartTimeout: the repositories were not ready");
}

#[test]
fn the_first_job_of_an_opened_run_gets_its_notice() {
    let world = World::with(&pool(&json!({})));
    world.put("/runs/r", at("stale")).expect(202);
    world.pass(secs(5));
    let notice = json!({"code": "repo_stale", "message": "stale"});
    assert_eq!(world.get("/runs/r").expect(200)["notices"], json!([notice]));
    world.restart();
    world.start("a", &json!({"runId": "r", "kind": "exec", "spec": {"command": ["a"], "comand": 1}}));
    world.start("b", &json!({"runId": "r"}));
    let notices = |id| world.job(id)["edgepool"]["notices"].as_array().unwrap().clone();
    assert!(notices("a").contains(&notice) && notices("a").len() == 2, "{:?}", notices("a"));
    assert!(notices("b").is_empty());
}

#[test]
fn a_source_is_listed_and_lasts_as_long_as_its_run() {
    let world = World::with(&pool(&json!({})));
    let refusal = |body: &Value| world.put("/runs/r", body.clone()).expect(400).json.to_string();
    assert!(refusal(&json!({"source": {"repo": "other"}})).contains("repos: app"));
    assert!(refusal(&at("--upload-pack=x")).contains("source.ref"));
    world.put("/runs/r", at("main")).expect(202);
    world.put("/runs/r", at("main")).expect(200);
    assert!(refusal(&at("next")).contains("not the one that the run started with"));
    world.delete("/runs/r").expect(204);
    world.put("/runs/r", json!({})).expect(202);
    world.pass(secs(10));
    assert_eq!(world.get("/runs/r").expect(200)["source"], Value::Null);
}

#[test]
fn a_resumed_run_is_not_checked_out_again() {
    let world = World::with(&pool(&json!({"storage": {"size": "1Gi"}})));
    world.put("/runs/r", json!({"source": {"repo": "app"}, "options": {"persistent": true}})).expect(202);
    world.pass(secs(10));
    assert_eq!(world.cluster.pod(0).harness.repos.checkout["isPersistent"], true);
    world.post("/runs/r/pause", json!({}));
    world.pass(secs(10));
    world.start("a", &json!({"runId": "r", "source": {"repo": "app"}}));
    assert_eq!(world.cluster.pods_of("a"), [1]);
    assert_eq!(world.cluster.pod(1).harness.repos.checkout, Value::Null);
    assert_eq!(world.get("/runs/r").expect(200)["source"]["commit"], "abc");
}

#[test]
fn nodes_with_mirrors_are_preferred_after_the_configs_own_terms() {
    let own = json!({"weight": 50, "preference": {}});
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [own]}});
    let world = World::with(&pool(&json!({"affinity": affinity})));
    let affinity_of = |pod| world.cluster.pod(pod).manifest["spec"]["affinity"].clone();
    world.start("a", &json!({}));
    assert_eq!(affinity_of(0), affinity);
    world.restart();
    world.start("b", &json!({}));
    let node = world.get("/runs/a").expect(200)["pods"][0]["node"].clone();
    let is_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let terms = &affinity_of(1)["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(terms, &json!([own, {"weight": 1, "preference": is_node}]));
    world.connect(&pool(&json!({"repoCache": {"image": "git", "preferNodes": false}})), TOKEN);
    world.start("c", &json!({}));
    assert_eq!(affinity_of(2), Value::Null);
}

#[test]
fn only_a_new_pod_or_a_source_costs_a_call() {
    let plain = World::new();
    plain.start("a", &json!({}));
    assert!(plain.cluster.calls(Verb::Repos).is_empty());
    let world = warm_world();
    let before = world.cluster.calls(Verb::Repos).len();
    assert!(before > 0 && world.cluster.calls(Verb::Health).is_empty());
    world.start("a", &json!({}));
    assert_eq!(world.cluster.calls(Verb::Repos).iter().filter(|call| call.pod.contains("warm")).count(), before);
}
