//! The names of a pool's images and sizes: who may read them, and what a caller is told of an unknown size.

use serde_json::{Value, json};

use super::{World, assert_mentions};
use crate::machine::Machine;

fn with_names() -> World {
    World::with(&json!({
        "imageUi": "browser:1",
        "imageVariants": {"gpu": "cuda:1"},
        "resourcesBySize": {"small": {"cpu": "1"}, "large": {"cpu": "2"}},
    }))
}

fn notices_of_job(world: &World, id: &str, options: &Value) -> Value {
    world.dispatch(id, &json!({"options": options})).expect(202)["edgepool"]["notices"].clone()
}

#[test]
fn a_token_that_reads_or_dispatches_gets_the_names_and_no_more() {
    let world = with_names();
    let pool = |rights| world.request("GET", "").token(&world.token(rights)).send().expect(200)["pool"].clone();
    let names = json!({"images": ["default", "ui", "gpu"], "sizes": ["large", "small"]});
    for scope in ["read", "dispatch"] {
        assert_eq!(pool(json!({"scopes": [scope]})), names);
        assert_eq!(pool(json!({"scopes": [scope], "runId": "r"})), names);
    }
    assert_eq!(pool(json!({"scopes": ["admission"]})), Value::Null);
}

#[test]
fn only_a_cluster_has_names() {
    assert_eq!(World::new().get("").expect(200)["pool"], json!({"images": ["default"], "sizes": []}));
    assert_eq!(Machine::new().get("").expect(200)["pool"], Value::Null);
    let world = World::with_pool(&json!({}));
    assert_eq!(world.get("").expect(200)["pool"], Value::Null);
    assert_eq!(notices_of_job(&world, "a", &json!({"instanceSize": "huge"})), json!([]));
}

#[test]
fn an_unknown_size_gets_the_default_and_a_notice_that_lists_the_sizes() {
    let world = with_names();
    let message =
        "the pool has no size named huge, so a new pod gets the default resources; its sizes are large, small";
    let notices = json!([{"code": "unknown_size", "message": message}]);
    for option in ["instanceSize", "instanceTypeId"] {
        world.start(option, &json!({"options": {option: "huge"}}));
        assert_eq!(world.job(option)["edgepool"]["notices"], notices);
        let pod = &world.get(&format!("/runs/{option}"))["pods"][0];
        assert_eq!((&pod["stage"], &pod["size"]), (&json!("Ready"), &Value::Null));
    }
    assert_eq!(world.put("/runs/r", json!({"options": {"instanceSize": "huge"}})).expect(202)["notices"], notices);
}

#[test]
fn there_is_no_notice_if_either_name_is_a_size() {
    let world = with_names();
    assert_eq!(notices_of_job(&world, "a", &json!({"instanceSize": "large", "instanceTypeId": "m5"})), json!([]));
    assert_eq!(notices_of_job(&world, "b", &json!({"instanceSize": "huge", "instanceTypeId": "small"})), json!([]));
    assert_eq!(world.put("/runs/r", json!({"options": {"instanceSize": "small"}})).expect(202)["notices"], Value::Null);
}

#[test]
fn a_pool_without_sizes_says_so_unless_the_job_names_only_an_instance_type() {
    let world = World::new();
    assert_mentions(&notices_of_job(&world, "a", &json!({"instanceSize": "huge"}))[0]["message"], "it has no sizes");
    assert_eq!(notices_of_job(&world, "b", &json!({"instanceTypeId": "m5"})), json!([]));
}
