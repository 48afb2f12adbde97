//! A token's `maxRuns` and `maxPriority`.

use super::*;

fn waits_on(world: &World, id: &str) -> (String, u64) {
    let waiting = &world.job(id)["waiting"];
    (text(&waiting["on"]), waiting["position"].as_u64().unwrap())
}

fn limited(world: &World, ids: &[&str]) -> String {
    let token = world.token(json!({"scopes": ["dispatch"], "maxRuns": 1}));
    for id in ids {
        world.dispatch_as(&token, id, json!({"priority": {"base": 1000}})).expect(202);
    }
    token
}

#[test]
fn the_excess_of_a_share_waits_with_that_reason_and_holds_up_nobody() {
    let world = World::with(&json!({"maxRuns": 2}));
    let token = limited(&world, &["a", "b", "c"]);
    world.start("other", &json!({}));
    world.submit("last");
    world.restart();
    assert_eq!(
        ["b", "c", "last"].map(|id| waits_on(&world, id)),
        [("share", 1), ("share", 2), ("slot", 1)].map(|(on, at)| (on.into(), at))
    );
    world.dispatch_as(&token, "next", json!({"runId": "a"})).expect(202);

    world.delete("/runs/other").expect(204);
    world.pass(secs(10));
    assert_eq!(["next", "last", "b"].map(|id| text(&world.job(id)["state"])), ["running", "running", "queued"]);
    world.delete("/runs/a").expect(204);
    world.pass(secs(10));
    assert_eq!((text(&world.job("b")["state"]), waits_on(&world, "c")), ("running".into(), ("share".into(), 1)));
}

#[test]
fn a_timeout_in_a_full_share_names_it_and_so_does_an_opened_run() {
    let world = World::with(&json!({"queueTimeoutSeconds": 30}));
    let token = limited(&world, &["a", "b"]);
    assert_eq!(world.request("PUT", "/runs/opened").token(&token).send().expect(202)["waiting"]["on"], "share");
    let job = world.ended_within(secs(40), "b");
    assert_eq!(outcome(&job), ("lost", "QueueTimeout"));
    assert_mentions(&job["error"], "caller's share");
}

#[test]
fn one_shares_excess_fills_the_queue_only_for_that_share() {
    let world = World::with(&json!({"maxRuns": 1, "maxQueuedRuns": 2}));
    let token = limited(&world, &["a", "b", "c"]);
    world.dispatch_as(&token, "d", json!({})).expect_error(429, "queue_full");
    world.submit_all(&["other-1", "other-2"]);
    world.dispatch("other-3", &json!({})).expect_error(429, "queue_full");
}

#[test]
fn a_full_share_neither_takes_nor_costs_a_warm_pod() {
    let world = World::with(&json!({"maxRuns": 2, "warmPool": [{"size": 1}]}));
    limited(&world, &["a", "b", "c"]);
    world.pass(secs(30));
    assert_eq!((&world.stats()["warmPods"]["ready"], &world.job("b")["state"]), (&json!(1), &json!("queued")));
}

#[test]
fn max_priority_caps_the_base_the_boosts_and_the_dependency_together() {
    let world = World::with(&json!({"maxRuns": 1}));
    world.submit("running");
    let token = world.token(json!({"scopes": ["dispatch"], "maxPriority": 10}));
    let pushy = json!({"priority": {"base": 10, "interactive": true, "verification": true}, "dependency": {"unblocksCount": 9}});
    world.dispatch_as(&token, "pushy", pushy).expect(202);
    world.dispatch_as(&token, "modest", json!({"priority": {"base": -5}})).expect(202);
    for base in [11, 9] {
        world.dispatch(&format!("base-{base}"), &json!({"priority": {"base": base}})).expect(202);
    }
    assert_eq!(["base-11", "pushy", "base-9", "modest"].map(|id| waits_on(&world, id).1), [1, 2, 3, 4]);
}

#[test]
fn max_priority_holds_for_the_admission_protocol_too() {
    let world = World::new();
    world.put("/admission/resources/gpu", json!({"backend": "llama", "model": "big", "capacity": 1})).expect(200);
    let capped = world.token(json!({"scopes": ["admission"], "maxPriority": 0}));
    let ask = |token: &str, id: &str, base: i64| {
        let body = json!({
            "protocolVersion": 1, "executionId": "e", "logicalAgentId": "a", "provider": "llama", "model": "big",
            "inferenceRequestId": id, "priority": {"base": base},
        });
        world.request("POST", "/admission/v1/request").token(token).json(body).send().expect(200)
    };
    ask(ADMIN_TOKEN, "holder", 0);
    ask(ADMIN_TOKEN, "first", 5);
    let reply = ask(&capped, "pushy", 5000);
    assert_eq!(reply["outcome"]["position"], 2, "{}", reply.text);
}

#[test]
fn a_limited_token_cannot_manage_and_shows_its_limits() {
    let world = World::new();
    for limit in [json!({"maxRuns": 1, "scopes": ["manage"]}), json!({"maxRuns": 0}), json!({"maxPriority": 10_001})] {
        let mut body = json!({"name": "x", "scopes": ["dispatch"]});
        body.as_object_mut().unwrap().extend(limit.as_object().unwrap().clone());
        world.post("/tokens", body).expect_error(400, "invalid_input");
    }
    let (id, token) = world.named_token("ci", json!({"scopes": ["dispatch"], "maxRuns": 3, "jobIdPrefix": "ci-"}));
    let expected =
        json!({"id": id, "name": "ci", "isAdmin": false, "scopes": ["dispatch"], "jobIdPrefix": "ci-", "maxRuns": 3});
    assert_eq!(world.request("GET", "/whoami").token(&token).send().json, expected);
    assert_eq!(world.get("/whoami")["isAdmin"], true);
}
