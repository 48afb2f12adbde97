//! Registering, reading and removing the connection, its secrets, and the form that describes it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::machine::{Machine, START, secs};

const CONNECTION: &str = "/runner-pool/connection";
const SECRETS: &str = "/runner-pool/connection/secrets";

fn config(extra: &Value) -> Value {
    let mut payload =
        json!({"label": "CI", "apiServerUrl": "https://k8s.example.com", "namespace": "ci", "image": "i:1"});
    payload.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"kind": "kubernetes", "kubernetes": payload})
}

fn registration(extra: &Value) -> Value {
    json!({"config": config(extra), "secrets": {"apiToken": "hunter2"}})
}

fn unconnected() -> Machine {
    let machine = Machine::new();
    crate::cluster::Cluster::behind(&machine);
    machine
}

fn connected() -> Machine {
    let machine = unconnected();
    machine.post(CONNECTION, registration(&json!({}))).expect(201);
    machine
}

fn stored_secret(machine: &Machine, key: &str) -> Option<String> {
    let workspace = machine.workspace();
    let admin = workspace.tokens.authenticate(Some(crate::machine::ADMIN_TOKEN)).unwrap();
    let connection = workspace.connections.current(&admin).unwrap().unwrap();
    connection.secrets().unwrap().get(key).map(str::to_owned)
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[key].as_str().unwrap()).collect()
}

#[test]
fn a_connection_is_stored_replaced_and_removed() {
    let machine = unconnected();
    assert_eq!(machine.get(CONNECTION).expect(200).json, json!({"connection": null}));
    let body = format!(
        "\u{feff}{{\r\n\"config\": {},\r\n\"secrets\": {{\"z\": \"1\", \"apiToken\": \"hunter2\"}}}}",
        config(&json!({}))
    );
    assert_eq!(machine.request("POST", CONNECTION).body(body).send().expect(201)["notices"], json!([]));
    machine.restart();
    let expected = json!({
        "kind": "kubernetes", "providerId": "kubernetes", "label": "CI", "baseUrl": "https://k8s.example.com",
        "version": 1, "etag": format!("\"1-{}\"", json!(START)),
        "connectedAt": START, "secretKeys": ["z", "apiToken"], "config": config(&json!({})),
    });
    assert_eq!(machine.get(CONNECTION)["connection"], expected);
    assert!(!format!("{}{:?}", machine.stored_text(), machine.logs()).contains("hunter2"));

    machine.pass(secs(5));
    let again = machine.post(CONNECTION, registration(&json!({"label": "Other"}))).expect(201);
    assert_eq!(
        json!([again["label"], again["connectedAt"], again["secretKeys"]]),
        json!(["Other", START, ["apiToken"]])
    );

    machine.delete(CONNECTION).expect(204);
    machine.delete(CONNECTION).expect(204);
    assert_eq!(machine.get(CONNECTION)["connection"], Value::Null);
    assert_eq!(machine.post(CONNECTION, registration(&json!({})))["connectedAt"], json!(START + secs(5)));
}

#[test]
fn a_refusal_names_the_field_and_changes_nothing() {
    let machine = connected();
    let before = machine.get(CONNECTION).json;
    let field = |extra| registration(&extra);
    let body = |config: Value, secrets: Value| json!({"config": config, "secrets": secrets});
    for (body, status, reason, path) in [
        (field(json!({"namespace": "CI"})), 400, "invalid_input", "config.kubernetes.namespace"),
        (field(json!({"annotations": {"a": "x".repeat(300_000)}})), 400, "invalid_input", "config"),
        (body(json!({"kind": "kubernetes"}), json!({})), 400, "invalid_input", "config.kubernetes"),
        (body(json!({"kind": "Not A Kind"}), json!({})), 400, "invalid_input", "config.kind"),
        (body(json!("hunter2"), json!({})), 400, "invalid_input", "config"),
        (body(config(&json!({})), json!({"apiToken": ["hunter2"]})), 400, "invalid_input", "secrets.apiToken"),
        (body(config(&json!({})), json!({"apiToken": "x".repeat(300_000)})), 400, "invalid_input", "secrets"),
        (json!({"config": config(&json!({}))}), 400, "invalid_input", "secrets"),
        (body(json!({"kind": "nomad", "manifest": {}}), json!({})), 422, "unknown_backend", "config.kind"),
        (
            field(json!({"apiServerUrl": "https://a:hunter2@k8s.example.com"})),
            422,
            "unsafe_url",
            "config.kubernetes.apiServerUrl",
        ),
        (field(json!({"caCertPem": "hunter2"})), 422, "custom_tls_unsupported", "config.kubernetes.caCertPem"),
        (
            field(json!({"insecureSkipTlsVerify": true})),
            422,
            "custom_tls_unsupported",
            "config.kubernetes.insecureSkipTlsVerify",
        ),
        (field(json!({"binding": "PROD"})), 422, "binding_not_allowed", "config.kubernetes.binding"),
        (field(json!({"access": true})), 422, "missing_secrets", "secrets.accessClientId"),
    ] {
        let reply = machine.post(CONNECTION, body).expect_error(status, reason);
        assert_eq!(reply["error"]["issues"][0]["path"], path);
        assert_eq!(reply["error"]["details"]["remedy"].is_string(), status == 422, "{}", reply.text);
        assert!(!reply.text.contains("hunter2"));
    }
    assert_eq!(machine.get(CONNECTION).json, before);
}

#[test]
fn a_private_ca_is_refused_with_the_ways_that_work() {
    let machine = unconnected();
    let reply =
        machine.post(CONNECTION, registration(&json!({"caCertPem": "-----BEGIN CERTIFICATE-----"}))).expect(422);
    let remedy = reply["error"]["details"]["remedy"].as_str().unwrap();
    for way in ["publicly trusted", "Tunnel", "VPC", "docs/clusters.md", "NODE_EXTRA_CA_CERTS"] {
        assert!(remedy.contains(way), "{remedy}");
    }
    machine.post(CONNECTION, registration(&json!({"caCertPem": "", "insecureSkipTlsVerify": false}))).expect(201);
}

#[test]
fn secrets_are_replaced_as_a_whole() {
    let machine = unconnected();
    machine.put(SECRETS, json!({"secrets": {"apiToken": "a"}})).expect_error(409, "no_connection");
    machine
        .post(CONNECTION, json!({"config": config(&json!({})), "secrets": {"apiToken": "a", "old": "b"}}))
        .expect(201);
    machine.put(SECRETS, json!({"secrets": {"token": "c"}})).expect_error(422, "missing_secrets");
    assert_eq!(stored_secret(&machine, "apiToken").unwrap(), "a");
    assert_eq!(
        machine.put(SECRETS, json!({"secrets": {"apiToken": "d"}})).expect(200)["secretKeys"],
        json!(["apiToken"])
    );
    assert_eq!(stored_secret(&machine, "apiToken").unwrap(), "d");
}

#[test]
fn kept_secrets_never_follow_a_new_address() {
    let machine = connected();
    machine.set_variable("CLUSTER_BINDINGS", r#"{"PROD": ["test"]}"#);
    let keeping = |extra: Value, secrets: Value| {
        machine.post(CONNECTION, json!({"config": config(&extra), "secrets": secrets, "keepSecrets": true}))
    };
    keeping(json!({"namespace": "other", "apiServerUrl": "https://k8s.example.com/"}), json!({"extra": "x"}))
        .expect(201);
    assert_eq!(stored_secret(&machine, "apiToken").unwrap(), "hunter2");
    let elsewhere = json!({"apiServerUrl": "https://k8s.example.com/elsewhere"});
    for moved in [elsewhere.clone(), json!({"binding": "PROD"})] {
        assert!(keeping(moved, Value::Null).expect_error(422, "missing_secrets").text.contains("has changed"));
    }
    let moved = keeping(elsewhere, json!({"apiToken": "new"})).expect(201);
    assert_eq!((each(&moved["notices"], "code"), stored_secret(&machine, "extra")), (vec!["secrets_not_kept"], None));
}

#[test]
fn secrets_under_a_lost_key_are_reported_and_can_be_set_again() {
    let machine = connected();
    machine.set_variable("SECRETS_KEY", "AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=");
    assert_eq!(each(&machine.get(CONNECTION).expect(200)["connection"]["notices"], "code"), ["secrets_unopenable"]);
    let keep = json!({"config": config(&json!({})), "keepSecrets": true});
    machine.post(CONNECTION, keep).expect_error(503, "secrets_unopenable");
    machine.put(SECRETS, json!({"secrets": {"apiToken": "new"}})).expect(200);
    assert_eq!(stored_secret(&machine, "apiToken").unwrap(), "new");
}

#[test]
fn a_token_that_will_not_last_or_cannot_work_gets_a_notice() {
    let machine = connected();
    let jwt = |expiry: i64| format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()));
    for (token, code, words) in [
        (jwt(4_102_444_800), "token_expires", "2100-01-01T00:00:00Z"),
        (jwt(1), "token_expired", "1970-01-01T00:00:01Z"),
        (String::new(), "unusable_secret", "is empty"),
        ("ZXlKhunter2".to_owned(), "unusable_secret", "base64"),
    ] {
        let reply = machine.put(SECRETS, json!({"secrets": {"apiToken": token}})).expect(200);
        assert_eq!(each(&reply["notices"], "code"), [code]);
        assert!(reply.text.contains(words), "{}", reply.text);
    }
}

#[test]
fn unknown_keys_are_dropped_and_named_at_every_level() {
    let mut body = registration(&json!({"apiToken": "hunter2", "imageUI": "x"}));
    body["keepSecret"] = true.into();
    body["config"]["maxRuns"] = 1.into();
    let reply = unconnected().post(CONNECTION, body).expect(201);
    let subjects: Vec<_> =
        each(&reply["notices"], "message").iter().map(|text| text.split(' ').next().unwrap()).collect();
    assert_eq!(subjects, ["config.kubernetes.apiToken", "config.kubernetes.imageUI", "config.maxRuns", "keepSecret"]);
    assert!(reply["config"] == config(&json!({})) && !reply.text.contains("hunter2"));
}

#[test]
fn only_managers_write() {
    let machine = connected();
    let reader = machine.token(json!({"scopes": ["read", "dispatch"]}));
    for (method, path) in
        [("POST", CONNECTION), ("DELETE", CONNECTION), ("PUT", SECRETS), ("POST", "/runner-pool/import")]
    {
        machine.request(method, path).token(&reader).json(json!({})).send().expect_error(403, "missing_scope");
    }
    for path in [CONNECTION, "/runner-pool/provider"] {
        machine.request("GET", path).token(&reader).send().expect(200);
    }
}

#[test]
fn the_descriptor_follows_the_query_then_the_connection() {
    let machine = unconnected();
    let blank = machine.get("/runner-pool/provider").expect(200);
    assert_eq!(json!([blank["kind"], blank["providerId"], blank["configFields"]]), json!(["manifest", "http", []]));
    assert_eq!(each(&blank["kinds"], "kind"), ["kubernetes", "eks", "gke", "aks", "manifest"]);
    for query in ["kind=", "kind=nomad"] {
        machine.get(&format!("/runner-pool/provider?{query}")).expect_error(422, "unknown_backend");
    }

    let extra = json!({"harnessPort": 9000, "access": false, "maxRuns": 2});
    machine.post(CONNECTION, registration(&extra)).expect(201);
    let form = machine.get("/runner-pool/provider");
    assert_eq!(json!([form["kind"], form["label"], form["missingRequired"]]), json!(["native", "CI", []]));
    assert_eq!(form["configTemplate"], config(&extra));
    let values = json!({
        "label": "CI", "apiServerUrl": "https://k8s.example.com", "namespace": "ci", "image": "i:1",
        "harnessPort": "9000", "access": "false",
    });
    assert_eq!(form["values"], values);
    assert!(!form.text.contains("caCertPem") && !form.text.contains("hunter2"));

    let eks = machine.get("/runner-pool/provider?kind=eks");
    assert_eq!(json!([eks["configTemplate"], eks["values"]]), json!([{"kind": "eks", "eks": {}}, {}]));
    let missing = "label apiServerUrl namespace image region clusterName awsAccessKeyId awsSecretAccessKey";
    assert_eq!(eks["missingRequired"], missing.split(' ').collect::<Value>());
    for (kind, own) in [("gke", "googleServiceAccountKey"), ("aks", "tenantId azureClientId azureClientSecret")] {
        let missing: Value = format!("label apiServerUrl namespace image {own}").split(' ').collect();
        assert_eq!(machine.get(&format!("/runner-pool/provider?kind={kind}"))["missingRequired"], missing);
    }
}
