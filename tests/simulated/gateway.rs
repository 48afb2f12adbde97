//! What the stateless Worker decides before it calls any object.

use base64::prelude::{BASE64_STANDARD, Engine};
use edgepool::api::{Body, Request, Response};
use edgepool::config::Settings;
use edgepool::gateway::{self, Location};
use serde_json::{Value, json};

use crate::machine::{ADMIN_TOKEN, Machine};

fn request(method: &str, target: &str, token: &str) -> Request {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Request {
        method: method.parse().unwrap(),
        path: path.to_owned(),
        query: query.to_owned(),
        authorization: Some(format!("Bearer {token}")),
        origin: None,
        own_origin: "https://edgepool.example.com".to_owned(),
        request_id: None,
        headers: Vec::new(),
        body: None,
    }
}

fn status_and_body(response: Response) -> (u16, Value) {
    let Body::Text(text) = response.body else { panic!("no body") };
    (response.status, serde_json::from_str(&text).unwrap())
}

fn locate(jurisdiction: &str, method: &str, target: &str) -> Result<Location, (u16, Value)> {
    let settings = Settings::read(&|name| (name == "JURISDICTION").then(|| jurisdiction.to_owned()));
    let request = request(method, target, ADMIN_TOKEN);
    Location::of(&request, &gateway::destination(&request), &settings)
        .map_err(|error| status_and_body(gateway::refuse(&request, error, &settings, [0; 16])))
}

#[test]
fn only_the_request_that_creates_a_workspace_has_a_hint() {
    for (method, target, hint) in [
        ("PUT", "/workspaces/ci?locationHint=weur", Some("weur")),
        ("PUT", "/workspaces/ci/?locationHint=%20APAC-NE", Some("apac-ne")),
        ("PUT", "/workspaces/ci?locationHint=", None),
        ("PUT", "/workspaces/ci", None),
        ("DELETE", "/workspaces/ci?locationHint=moon", None),
        ("PUT", "/workspaces/ci/runs/a?locationHint=moon", None),
    ] {
        assert_eq!(locate("", method, target), Ok(Location { jurisdiction: None, hint }), "{target}");
    }
}

#[test]
fn a_wrong_hint_is_refused_with_the_right_ones() {
    let (status, body) = locate("", "PUT", "/workspaces/ci?locationHint=eu-west-1").unwrap_err();
    let issue = &body["error"]["issues"][0];
    assert_eq!((status, &issue["path"]), (400, &json!("locationHint")));
    assert!(issue["message"].as_str().unwrap().contains("weur, eeur"), "{body}");
}

#[test]
fn every_way_to_an_object_has_the_jurisdiction_and_a_wrong_one_reaches_none() {
    for (method, target) in [
        ("GET", "/workspaces"),
        ("PUT", "/workspaces/ci"),
        ("POST", "/workspaces/ci/jobs"),
        ("GET", "/workspaces/ci/runs/a/files?path=b"),
        ("POST", "/workspaces/ci/admission/v1/request"),
    ] {
        assert_eq!(locate(" EU\n", method, target).unwrap().jurisdiction, Some("eu"), "{target}");
        let (status, body) = locate("europe", method, target).unwrap_err();
        assert!(status == 503 && body.to_string().contains("JURISDICTION must be one of eu, us"), "{body}");
    }
    assert_eq!(locate("europe", "GET", "/healthz"), Ok(Location::default()));
}

#[test]
fn the_admin_alone_is_told_the_key_that_workspaces_should_have() {
    let machine = Machine::new();
    let key_id = |token| {
        let response = gateway::answer(&request("GET", "/healthz", token), &machine.workspace().settings, [0; 16]);
        status_and_body(response).1["secretsKeyId"].take()
    };
    assert_eq!(key_id(ADMIN_TOKEN), machine.get("/stats")["secretsKey"]["id"].as_str().unwrap());
    assert!(key_id("another").is_null());

    let before = key_id(ADMIN_TOKEN);
    machine.set_variable("SECRETS_KEY", &BASE64_STANDARD.encode([99; 32]));
    assert_ne!(key_id(ADMIN_TOKEN), before);
}
