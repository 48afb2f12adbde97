//! A token reaches no further than its pin, and no longer than its life.

use serde_json::json;

use super::World;
use crate::machine::secs;

#[test]
fn a_held_poll_shows_nothing_after_its_token_is_revoked() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 10}}));
    let created = world.post("/tokens", json!({"name": "browser", "scopes": ["read"]})).expect(201);
    let held = world.request("GET", "/jobs/a?wait=55").token(created["token"].as_str().unwrap()).start();
    world.pass(secs(1));
    world.delete(&format!("/tokens/{}", created["id"].as_str().unwrap())).expect(204);
    held.finish().expect(401);
}

#[test]
fn a_token_pinned_to_an_execution_cannot_reach_every_run() {
    let token = json!({"name": "agent", "scopes": ["admission", "dispatch"], "executionId": "e"});
    World::new().post("/tokens", token).expect_error(400, "invalid_input");
}
