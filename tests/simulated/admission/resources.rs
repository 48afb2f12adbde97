//! Managing resources, and their statistics.

use serde_json::{Value, json};

use super::{Agent, configure, machine_with, merged, refused, statistics, terminal};
use crate::machine::{Machine, START, millis, secs};

#[test]
fn statistics_add_up_and_survive_a_restart() {
    let machine = machine_with(json!({"capacity": 1}));
    let agent = Agent::new(&machine, "e");
    let first = agent.acquire("a");
    for (id, tokens) in [("b", 1), ("c", 20), ("d", 300), ("e", 4000)] {
        agent.try_request(id, json!({"estimatedInputTokens": tokens})).expect(200);
    }
    agent.cancel("e");
    let finish = |admitted: &Value, outcome: Value| {
        machine.pass(secs(2));
        agent.post("release", json!({"admitted": admitted, "outcome": outcome})).expect(200);
    };
    finish(&first, json!({"state": "COMPLETED", "usage": {"input": 7, "output": 2.6}}));
    finish(&agent.status("b")["admitted"], json!({"state": "FAILED", "errorMessage": "key sk-123 refused"}));
    machine.restart();
    let expected = json!({
        "resourceId": "gpu", "backend": "llama", "model": "big", "capacity": 1, "state": "available",
        "leaseMs": 600_000, "maxQueue": 100, "abandonAfterMs": 30_000,
        "busySlots": 1, "idleSlots": 0, "queueDepth": 1, "maxQueueDepth": 4,
        "completedCount": 1, "failedCount": 1, "cancelledCount": 1, "interruptedCount": 0,
        "totalQueueWaitMs": 6000, "totalInferenceMs": 4000, "totalInputTokens": 7, "totalOutputTokens": 3,
        "contextTokensActive": 20, "contextTokensQueued": 300, "avoidableIdleMs": 0,
    });
    assert_eq!(machine.get("/admission/resources").json, json!({"resources": [expected], "avoidableIdleMs": 0}));
    assert!(!machine.stored_text().contains("sk-123"));
}

#[test]
fn live_requests_are_listed_in_order_by_page_without_their_lease_ids() {
    let machine = machine_with(json!({"capacity": 1}));
    let agent = Agent::new(&machine, "e");
    agent.acquire("holder");
    agent.request("plain");
    let urgent =
        json!({"priority": {"base": 10, "interactive": true}, "dependency": {"unblocksCount": 12}, "missionId": "m"});
    agent.try_request("urgent", urgent).expect(200);
    machine.pass(millis(7900));
    let page = machine.get("/admission/resources/gpu/requests?limit=2").expect(200);
    assert!(!page.text.contains("inflease_"));
    assert_eq!((&page["requests"][0]["state"], &page["requests"][0]["slot"]), (&json!("RUNNING"), &json!(0)));
    let expected = json!({
        "inferenceRequestId": "urgent", "executionId": "e", "logicalAgentId": "agent", "missionId": "m",
        "state": "QUEUED", "position": 1, "enqueuedAtMs": START,
        "effectivePriority": 617, "basePriority": 10, "agingContribution": 7, "dependencyContribution": 500,
    });
    assert_eq!(page["requests"][1], expected);
    let cursor = page["nextCursor"].as_str().unwrap();
    let rest = machine.get(&format!("/admission/resources/gpu/requests?limit=1&cursor={cursor}"));
    assert_eq!((&rest["requests"][0]["inferenceRequestId"], &rest["nextCursor"]), (&json!("plain"), &Value::Null));
}

#[test]
fn an_unavailable_resource_grants_nothing_until_it_is_back() {
    let machine = machine_with(json!({"capacity": 2}));
    let agent = Agent::new(&machine, "e");
    let admitted = agent.acquire("a");
    configure(&machine, json!({"capacity": 2, "state": "unavailable"}));
    assert_eq!(
        agent.request("b"),
        json!({"status": "queued", "inferenceRequestId": "b", "position": 1, "paused": true})
    );
    assert_eq!([agent.release(&admitted), agent.status("b")["status"].take()], ["released", "queued"]);
    configure(&machine, json!({"capacity": 2, "state": "degraded"}));
    assert_eq!(agent.status("b")["status"], "admitted");
}

#[test]
fn deleting_a_resource_stops_its_clients_and_leaves_others_alone() {
    let machine = machine_with(json!({"capacity": 1}));
    machine.put("/admission/resources/cpu", json!({"backend": "llama", "model": "small", "capacity": 1})).expect(200);
    let agent = Agent::new(&machine, "e");
    agent.acquire("a");
    agent.request("b");
    let other = agent.try_request("c", json!({"model": "small"})).json["outcome"].take();
    for _ in 0..2 {
        machine.delete("/admission/resources/gpu").expect(204);
        assert_eq!(agent.status("a"), terminal("a", "INTERRUPTED", "ResourceDeleted"));
        assert_eq!(agent.status("b"), terminal("b", "CANCELLED", "ResourceDeleted"));
        assert_eq!(agent.status("c"), other);
        refused(agent.try_request("d", json!({})), 404, "RESOURCE_NOT_REGISTERED");
        machine.get("/admission/resources/gpu").expect_error(404, "unknown_resource");
        machine.restart();
    }
}

#[test]
fn bad_settings_name_their_field_and_change_nothing() {
    let machine = machine_with(json!({"capacity": 1}));
    let (before, good) = (statistics(&machine), json!({"backend": "llama", "model": "big", "capacity": 5}));
    for (field, value) in [
        ("capacity", json!(0)),
        ("capacity", json!("8")),
        ("capacity", json!(10_001)),
        ("model", json!("")),
        ("state", json!("down")),
        ("leaseMs", json!(-1)),
        ("maxQueue", json!(20_001)),
        ("abandonAfterMs", json!(30)),
        ("maxqueue", json!(1)),
    ] {
        let reply = machine.put("/admission/resources/gpu", merged(good.clone(), json!({field: value})));
        assert_eq!(reply.expect(400)["error"]["issues"][0]["path"], field);
    }
    assert_eq!(machine.put("/admission/resources/a%20b", good.clone())["error"]["issues"][0]["path"], "resourceId");
    assert!(machine.put("/admission/resources/twin", good).expect_error(409, "model_taken").text.contains("`gpu`"));
    assert_eq!(machine.get("/admission/resources")["resources"], json!([before]));
}

#[test]
fn a_workspace_has_at_most_two_hundred_resources() {
    let machine = Machine::new();
    let put = |number: u32| {
        let settings = json!({"backend": "b", "model": number.to_string(), "capacity": 1});
        machine.put(&format!("/admission/resources/{number}"), settings)
    };
    assert!((0..200).all(|number| put(number).status == 200));
    put(200).expect_error(409, "too_many_resources");
    put(0).expect(200);
}

#[test]
fn a_workspace_that_is_deleted_and_created_again_starts_with_nothing() {
    let machine = machine_with(json!({"capacity": 1}));
    let agent = Agent::admin(&machine, "e");
    agent.release(&agent.acquire("ended"));
    agent.acquire("held");
    machine.delete("").expect(204);
    refused(agent.try_status("held"), 404, "RESOURCE_NOT_REGISTERED");
    machine.request("PUT", "").send().expect(201);
    assert_eq!(machine.get("/admission/resources")["resources"], json!([]));
    configure(&machine, json!({"capacity": 1}));
    assert_eq!(agent.status("held")["status"], "unknown");
    agent.acquire("ended");
}
