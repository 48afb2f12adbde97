//! Changing the connection without losing anything.

use super::*;
use crate::cluster::{Cluster, NAMESPACE, OTHER_URL, TOKEN};
use crate::machine::Served;

const CONNECTION: &str = "/runner-pool/connection";

fn write(world: &World, line: &str, header: Option<(&str, &str)>, body: Value) -> Reply {
    let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
    let headers = header.map(|(name, value)| (name.to_owned(), value.to_owned()));
    world
        .request(method, &format!("{CONNECTION}{rest}"))
        .with(|request| request.headers.extend(headers))
        .json(body)
        .send()
}

fn patch(world: &World, fields: &Value) -> Reply {
    write(world, "PATCH", None, json!({"config": {"kubernetes": fields}}))
}

fn stored(world: &World) -> Value {
    world.get(CONNECTION).expect(200)["connection"].clone()
}

/// Answers the connection test's reviews and its dry run, and lists a quota.
fn with_quota(world: &World, hard: Value) {
    let cluster = world.cluster.clone();
    world.on_fetch(move |request| match &request.url {
        url if url.ends_with("/version") => Served::json(200, &json!({"gitVersion": "v1.34.0"})),
        url if url.ends_with("dryRun=All") => Served::json(201, &json!({"kind": "Pod"})),
        url if url.ends_with("/resourcequotas") => {
            Served::json(200, &json!({"items": [{"metadata": {"name": "edgepool"}, "spec": {"hard": hard}}]}))
        }
        _ => cluster.serve(request),
    });
}

#[test]
fn a_patch_changes_only_what_it_names() {
    let world = World::with(&json!({"maxRuns": 5, "nodeSelector": {"a": "1", "b": "2"}, "shmSize": "1Gi"}));
    let mut expected = stored(&world)["config"].clone();
    let patched =
        patch(&world, &json!({"maxRuns": 4, "nodeSelector": {"a": null, "c": "3"}, "shmSize": null, "maxRunz": 1}))
            .expect(200);
    let fields = expected["kubernetes"].as_object_mut().unwrap();
    fields.extend([("maxRuns".to_owned(), json!(4)), ("nodeSelector".to_owned(), json!({"b": "2", "c": "3"}))]);
    fields.remove("shmSize");
    assert_eq!((&patched["config"], &patched["version"]), (&expected, &json!(2)));
    assert_mentions(&patched["notices"][0]["message"], "maxRunz");
    assert_eq!(world.events("type=connection")[1]["data"]["changed"], json!(["maxRuns", "nodeSelector", "shmSize"]));
    world.start("works", &json!({}));

    let secrets = |secrets: Value| write(&world, "PATCH", None, json!({"secrets": secrets}));
    assert_eq!(secrets(json!({"extra": "x"})).expect(200)["secretKeys"], json!(["apiToken", "extra"]));
    assert_eq!(secrets(json!({"extra": null})).expect(200)["secretKeys"], json!(["apiToken"]));
    let before = stored(&world);
    secrets(json!({"apiToken": null})).expect_error(422, "missing_secrets");
    patch(&world, &json!({"apiServerUrl": OTHER_URL})).expect_error(422, "missing_secrets");
    patch(&world, &json!({"image": null})).expect_error(400, "invalid_input");
    write(&world, "PATCH", None, json!({"maxRuns": 1})).expect_error(400, "invalid_input");
    patch(&world, &json!({"maxRuns": 4})).expect(200);
    assert_eq!(stored(&world), before);
}

#[test]
fn every_write_honours_if_match_and_if_none_match() {
    let world = World::new();
    let stale = world.get(CONNECTION).header("etag").unwrap().to_owned();
    patch(&world, &json!({"maxRuns": 2})).expect(200);
    let (before, registration) = (stored(&world), Cluster::registration(&json!({}), TOKEN));
    let writes = [
        ("POST", registration.clone()),
        ("PATCH", json!({})),
        ("PUT /secrets", json!({"secrets": {"apiToken": "new"}})),
        ("DELETE", json!({})),
    ];
    for header in [("if-match", &*stale), ("if-match", ""), ("if-none-match", "*")] {
        for (line, body) in &writes {
            write(&world, line, Some(header), body.clone()).expect_error(412, "precondition_failed");
        }
        let set_up =
            world.request("POST", "/runner-pool/setup").json(json!({"config": registration["config"], "token": "t"}));
        set_up.with(|request| request.headers.push((header.0.into(), header.1.into()))).send().expect(412);
    }
    world.restart();
    assert_eq!(stored(&world), before);
    let etag = text(&before["etag"]);
    for form in [etag.clone(), format!("W/{etag}"), etag.replace('"', ""), format!("{stale}, {etag}"), "*".into()] {
        write(&world, "PATCH", Some(("if-match", &form)), json!({})).expect(200);
    }

    write(&world, "DELETE", Some(("if-match", &etag)), json!({})).expect(204);
    world.pass(millis(1));
    write(&world, "POST", Some(("if-match", "*")), registration.clone()).expect(412);
    write(&world, "POST", Some(("if-none-match", "*")), registration).expect(201);
    write(&world, "PATCH", Some(("if-match", &stale)), json!({})).expect(412);
}

#[test]
fn a_tested_rotation_keeps_the_working_secret_unless_the_new_one_passes() {
    let world = World::new();
    with_quota(&world, json!({}));
    let rotate = |token: &str| write(&world, "PUT /secrets?test=true", None, json!({"secrets": {"apiToken": token}}));
    let refusal = rotate("mistyped").expect_error(422, "test_failed");
    assert_mentions(&refusal["error"]["details"]["test"]["message"], "rejected the token");
    world.start("old", &json!({}));

    world.cluster.state().tokens = [("new".to_owned(), NAMESPACE.to_owned())].into();
    rotate("new").expect(200);
    world.start("new", &json!({}));
}

#[test]
fn a_tested_write_does_not_undo_one_that_came_during_its_test() {
    let world = World::new();
    with_quota(&world, json!({}));
    let slow = world
        .request("PATCH", &format!("{CONNECTION}?test=true"))
        .json(json!({"config": {"kubernetes": {"label": "slow"}}}));
    let slow = slow.start();
    patch(&world, &json!({"maxRuns": 7})).expect(200);
    slow.finish().expect_error(412, "precondition_failed");
    assert_eq!(stored(&world)["config"]["kubernetes"]["maxRuns"], 7);
}

#[test]
fn more_pods_than_the_quota_allows_get_a_notice() {
    let world = World::with(&json!({"maxRuns": 2, "resources": {"limits": {"memory": "1Gi"}}}));
    with_quota(&world, json!({"pods": "10", "requests.memory": "4608Mi", "services": "0"}));
    assert_eq!(patch(&world, &json!({"maxRuns": 4})).expect(200)["notices"], json!([]));
    let notice = patch(&world, &json!({"maxRuns": 6, "warmPool": [{"size": 5}]})).expect(200)["notices"][0].clone();
    assert_eq!(notice["code"], "quota_too_small");
    assert_mentions(
        &notice["message"],
        "room for 4 of the pool's pods (requests.memory: 4608Mi), but maxRuns is 6 and the warm pool has 5",
    );
    assert_eq!(world.post(&format!("{CONNECTION}/test"), json!({"stored": true}))["notices"], json!([notice]));
}

#[test]
fn a_test_says_what_it_did_not_try_and_which_keys_it_ignored() {
    let world = World::new();
    with_quota(&world, json!({}));
    let config = &Cluster::registration(&json!({"imageUi": "ui:1", "maxRunz": 1}), "")["config"];
    let test = world
        .post(&format!("{CONNECTION}/test"), json!({"config": config, "keepSecrets": true, "prob": true}))
        .expect(200);
    assert_eq!(
        (&test["ok"], each(test["notTried"].as_array().unwrap(), "/name")),
        (&json!(true), vec!["image".into(), "image variants".into()])
    );
    let notices = each(test["notices"].as_array().unwrap(), "/message").join(" ");
    assert!(notices.contains("maxRunz") && notices.contains("prob "), "{notices}");

    let elsewhere = &Cluster::registration(&json!({"apiServerUrl": OTHER_URL}), "")["config"];
    world.post(&format!("{CONNECTION}/test"), json!({"config": elsewhere, "keepSecrets": true})).expect(422);
}
