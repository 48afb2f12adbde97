//! The workspace and its tokens.

use serde_json::json;

use crate::machine::{ADMIN_TOKEN, Machine, START, millis, secs};

#[test]
fn a_workspace_is_created_once_and_survives_a_restart() {
    let machine = Machine::blank(0);
    machine.get("").expect_error(404, "unknown_workspace");
    machine.request("PUT", "").send().expect(201);
    machine.pass(secs(5));
    machine.restart();
    assert_eq!(machine.request("PUT", "").send().expect(200).json, json!({"id": "test", "createdAt": START}));
}

#[test]
fn a_request_without_a_valid_token_stores_nothing() {
    let machine = Machine::blank(0);
    for authorization in [None, Some("Bearer wrong".to_owned()), Some(format!("Basic {ADMIN_TOKEN}"))] {
        let reply = machine.request("PUT", "").with(|request| request.authorization = authorization).send();
        assert_eq!(reply.expect_error(401, "invalid_token").header("www-authenticate"), Some("Bearer"));
    }
    assert_eq!((machine.tables(), machine.alarm()), (vec![], None));
}

#[test]
fn a_deployment_without_its_secrets_says_which_is_missing() {
    let machine = Machine::new();
    machine.set_variable("SECRETS_KEY", "");
    assert!(machine.get("").expect(503).text.contains("SECRETS_KEY"));
    machine.set_variable("ADMIN_TOKEN", "short");
    machine.request("GET", "").token("short").send().expect_error(503, "auth_not_configured");
}

#[test]
fn each_scope_opens_only_its_routes() {
    let machine = Machine::new();
    for (scope, status) in [("read", 403), ("dispatch", 403), ("admission", 403), ("manage", 200)] {
        let token = machine.token(json!({"scopes": [scope]}));
        machine.request("GET", "").token(&token).send().expect(200);
        machine.request("GET", "/tokens").token(&token).send().expect(status);
        machine.request("PUT", "").token(&token).send().expect_error(403, "missing_scope");
    }
}

#[test]
fn a_pinned_token_cannot_manage() {
    let machine = Machine::new();
    for pin in ["runId", "executionId"] {
        let reply = machine.post("/tokens", json!({"name": "a", "scopes": ["manage"], pin: "one"}));
        assert_eq!(reply.expect(400)["error"]["issues"][0]["path"], "scopes");
    }
}

#[test]
fn a_token_ends_when_it_expires_or_is_revoked() {
    let machine = Machine::new();
    let status = |token: &str| machine.request("GET", "").token(token).send().status;
    let brief = machine.token(json!({"scopes": ["read"], "ttlSeconds": 60}));
    let lasting = machine.token(json!({"scopes": ["read"]}));
    machine.pass(millis(59_999));
    assert_eq!(status(&brief), 200);
    machine.pass(millis(1));
    assert_eq!([status(&brief), status(&lasting)], [401, 200]);

    let listed = machine.get("/tokens");
    assert_eq!(listed["tokens"].as_array().unwrap().len(), 1);
    machine.delete(&format!("/tokens/{}", listed["tokens"][0]["id"].as_str().unwrap())).expect(204);
    assert_eq!(status(&lasting), 401);
}

#[test]
fn a_token_is_shown_once() {
    let machine = Machine::new();
    let token = machine.token(json!({"scopes": ["manage"]}));
    let listed = machine.request("GET", "/tokens").token(&token).send().expect(200);
    for place in [listed.text, machine.stored_text(), json!(machine.logs()).to_string()] {
        assert!(!place.contains(&token), "{place}");
    }
}
