//! E2B's API, in the cases that need a clock, a fault or a hostile harness. The real SDKs try the rest.

use serde_json::{Value, json};

use super::{Gateway, Seen, harness};
use crate::cluster::{Boot, Death, HarnessBehaviour};
use crate::machine::{ADMIN_TOKEN, RequestExt, secs};
use crate::stories::{World, assert_mentions};

const KEY: (&str, &str) = ("x-api-key", ADMIN_TOKEN);

impl Gateway {
    fn with_sandboxes(fields: &Value) -> Self {
        let gateway = Self::of(World::with(fields));
        gateway.on_harness(|_| harness(200, "{}").header("x-harness-e2b", "1"));
        gateway
    }

    fn control(&self, line: &str, body: &Value) -> Seen {
        self.finish(&self.open("", line, &[KEY], Some(&body.to_string())))
    }

    /// Returns its id and its access token.
    fn sandbox(&self, body: &Value) -> (String, String) {
        let handle = self.control("POST /e2b/v2/sandboxes", body).json();
        ["sandboxID", "envdAccessToken"].map(|key| handle[key].as_str().expect("a handle").to_owned()).into()
    }

    fn call_into(&self, (id, token): &(String, String), line: &str) -> Seen {
        self.send_as("", line, &[("e2b-sandbox-id", id), ("x-access-token", token)])
    }
}

#[test]
fn the_deadline_starts_when_it_is_ready_and_neither_use_nor_idleness_nor_a_restart_moves_it() {
    let gateway = Gateway::with_sandboxes(&json!({"idleTimeoutSeconds": 5}));
    gateway.cluster.next_pod(Boot::ListensLate, HarnessBehaviour::Normal);
    let sandbox = gateway.sandbox(&json!({"timeout": 100}));
    gateway.pass(secs(50));
    gateway.restart();
    gateway.control(&format!("POST /e2b/sandboxes/{}/connect", sandbox.0), &json!({"timeout": 1}));
    gateway.pass(secs(49));
    assert_eq!(gateway.call_into(&sandbox, "GET /e2b/health").status, 200);
    gateway.pass(secs(1));
    let gone = gateway.call_into(&sandbox, "POST /e2b/process.Process/List").json();
    assert_eq!(gone["code"], 502);
    assert_mentions(&gone["message"], "was not found");
    gateway.expect_no_pods_within(secs(10));
}

#[test]
fn a_create_that_is_late_fails_or_loses_its_caller_leaves_no_pod() {
    let gateway = Gateway::with_sandboxes(&json!({}));
    for (boot, status, words) in
        [(Boot::SlowPull, 503, "not ready within 55 s"), (Boot::InvalidImage, 502, "InvalidImage")]
    {
        gateway.cluster.next_pod(boot, HarnessBehaviour::Normal);
        let refusal = gateway.control("POST /e2b/sandboxes", &json!({}));
        assert_eq!((refusal.status, refusal.header("should-retry")), (status, Some("false")));
        assert_mentions(&refusal.json()["message"], words);
        gateway.expect_no_pods_within(secs(10));
    }
    gateway.cluster.next_pod(Boot::SlowPull, HarnessBehaviour::Normal);
    let patient = [KEY, ("prefer", "wait=300")];
    assert_eq!(gateway.finish(&gateway.open("", "POST /e2b/sandboxes", &patient, Some("{}"))).status, 201);

    gateway.cluster.next_pod(Boot::SlowPull, HarnessBehaviour::Normal);
    let abandoned = gateway.open("", "POST /e2b/sandboxes", &[KEY], Some("{}"));
    gateway.pass(secs(2));
    assert_eq!(gateway.cluster.live_pods().len(), 2);
    drop(abandoned);
    gateway.pass(secs(10));
    assert_eq!(gateway.cluster.live_pods().len(), 1);
}

#[test]
fn a_create_with_the_same_idempotency_key_gives_the_same_sandbox() {
    let gateway = Gateway::with_sandboxes(&json!({}));
    let create = |key| {
        let open = gateway.open("", "POST /e2b/sandboxes", &[KEY, ("idempotency-key", key)], Some("{}"));
        gateway.finish(&open).json()["sandboxID"].take()
    };
    let ids = ["a", "a", "b"].map(create);
    assert_eq!((ids[0] == ids[1], ids[0] == ids[2], gateway.cluster.live_pods().len()), (true, false, 2));
}

#[test]
fn an_option_that_is_not_offered_is_refused_and_never_ignored() {
    let gateway = Gateway::with_sandboxes(&json!({"maxLifetimeSeconds": 600}));
    for (name, value) in [
        ("allow_internet_access", json!(false)),
        ("network", json!({"allowPublicTraffic": false})),
        ("someFutureLimit", json!(false)),
        ("autoPause", json!(true)),
        ("templateID", json!("unknown")),
        ("timeout", json!(601)),
        ("memoryMB", json!(1024)),
        ("metadata", json!({"a=b": "c"})),
        ("envVars", json!({"": "c"})),
    ] {
        let refusal = gateway.control("POST /e2b/sandboxes", &json!({name: value})).json();
        assert_eq!(refusal["code"], 400, "{name}");
        assert_mentions(&refusal["message"], name);
    }
    assert!(gateway.cluster.state().pods.is_empty());
    gateway.sandbox(
        &json!({"network": {}, "volumeMounts": [], "mcp": null, "secure": true, "autoResume": {"enabled": false}}),
    );
}

#[test]
fn cpu_and_memory_choose_the_smallest_size_that_has_them() {
    let sizes = json!({"huge": {"cpu": "8", "memory": "16Gi"}, "medium": {"cpu": "2", "memory": "4Gi"}});
    let gateway = Gateway::with_sandboxes(&json!({"resourcesBySize": sizes}));
    let (id, _) = gateway.sandbox(&json!({"memoryMB": 2048}));
    let info = gateway.control(&format!("GET /e2b/sandboxes/{id}"), &Value::Null).json();
    assert_eq!((&info["cpuCount"], &info["memoryMB"]), (&json!(2), &json!(4096)));
}

#[test]
fn an_access_token_opens_nothing_else_and_dies_with_its_api_key() {
    let gateway = Gateway::with_sandboxes(&json!({}));
    let key = gateway.post("/tokens", json!({"name": "e2b", "scopes": ["dispatch"]})).expect(201);
    let headers = [("x-api-key", key["token"].as_str().unwrap())];
    let handle = gateway.finish(&gateway.open("", "POST /e2b/sandboxes", &headers, Some("{}"))).json();
    let own: (String, String) =
        ["sandboxID", "envdAccessToken"].map(|key| handle[key].as_str().unwrap().to_owned()).into();
    let other = gateway.sandbox(&json!({}));
    assert_eq!(gateway.call_into(&own, "GET /e2b/files?path=a").status, 200);
    assert_eq!(gateway.call_into(&(other.0, own.1.clone()), "GET /e2b/files?path=a").status, 401);
    assert_eq!(gateway.send_as("", "GET /e2b/sandboxes", &[("x-api-key", &own.1)]).status, 401);
    assert_eq!(gateway.send_as(&own.1, &format!("GET /runs/{}/files?path=a", own.0), &[]).status, 401);
    gateway.delete(&format!("/tokens/{}", key["id"].as_str().unwrap())).expect(204);
    assert_eq!(gateway.call_into(&own, "POST /e2b/process.Process/List").json()["code"], "unauthenticated");
}

#[test]
fn a_harness_gets_no_credential_of_the_caller_and_cannot_redirect_it_or_serve_a_page() {
    let gateway = Gateway::with_sandboxes(&json!({}));
    let (id, token) = gateway.sandbox(&json!({}));
    let headers = [
        KEY,
        ("e2b-sandbox-id", &id),
        ("x-access-token", &token),
        ("authorization", "Basic dXNlcjo="),
        ("cookie", "c"),
    ];
    gateway.on_harness(|_| harness(200, "<p>").header("x-harness-e2b", "1").header("content-type", "text/html"));
    let page = gateway.send_as("", "GET /e2b/files?path=a&job=b", &headers);
    assert_eq!(page.header("content-type"), Some("application/octet-stream"));
    let sent = gateway.last_sent();
    assert!(sent.url.ends_with("/proxy/edgepool/e2b/files?path=a"), "{}", sent.url);
    assert_eq!(sent.header("x-harness-user"), Some("Basic dXNlcjo="));
    assert!(
        sent.headers.iter().all(|(name, value)| name != "cookie" && !value.contains(ADMIN_TOKEN) && *value != token)
    );

    gateway.on_harness(|_| harness(302, "").header("x-harness-e2b", "1").header("location", "/"));
    assert_eq!(gateway.send_as("", "GET /e2b/files?path=a", &headers).status, 502);
    gateway.on_harness(|_| harness(404, r#"{"error": "no such route"}"#));
    let refusal = gateway.send_as("", "GET /e2b/files?path=a", &headers).json();
    assert_eq!(refusal["code"], 501);
    assert_mentions(&refusal["message"], "harnessImage");
}

#[test]
fn a_sandbox_whose_pod_died_is_gone_and_says_why() {
    let gateway = Gateway::with_sandboxes(&json!({}));
    let sandbox = gateway.sandbox(&json!({}));
    gateway.cluster.kill(0, Death::OutOfMemory, secs(0));
    gateway.pass(secs(5));
    assert_mentions(&gateway.call_into(&sandbox, "GET /e2b/health").json()["message"], "was not found: OOMKilled");
    assert_eq!(gateway.control("GET /e2b/v2/sandboxes", &Value::Null).json(), json!([]));
}

#[test]
fn at_its_deadline_it_pauses_if_asked_and_only_a_real_call_resumes_it() {
    let gateway = Gateway::with_sandboxes(&json!({"storage": {"size": "1Gi"}}));
    let sandbox = gateway.sandbox(&json!({"timeout": 30, "autoPause": true, "autoResume": {"enabled": true}}));
    let killed = gateway.sandbox(&json!({"timeout": 30}));
    gateway.pass(secs(60));
    assert_eq!((gateway.phase(&sandbox.0), gateway.phase(&killed.0)), (json!("Paused"), json!("Released")));
    assert_eq!(gateway.call_into(&sandbox, "GET /e2b/health").status, 502);
    assert_eq!(gateway.call_into(&sandbox, "GET /e2b/files?path=a").status, 200);
    gateway.pass(secs(31));
    assert_eq!((gateway.phase(&sandbox.0), gateway.cluster.live_claims()), (json!("Paused"), vec![0]));
}

#[test]
fn memory_is_refused_unless_the_sdk_asks_for_it_by_default() {
    let gateway = Gateway::with_sandboxes(&json!({"storage": {"size": "1Gi"}}));
    let (id, _) = gateway.sandbox(&json!({}));
    for (version, statuses) in [("2.51.0", [501, 501]), ("3.0.0", [501, 501]), ("2.50.1", [201, 204])] {
        let send = |line: &str, body| {
            gateway.finish(&gateway.open("", line, &[KEY, ("package_version", version)], Some(body))).status
        };
        let created = send("POST /e2b/sandboxes", r#"{"autoPause": true, "autoPauseMemory": true}"#);
        assert_eq!([created, send(&format!("POST /e2b/sandboxes/{id}/pause"), r#"{"memory": true}"#)], statuses);
    }
}
