//! Registering and testing a manifest.

use super::*;
use crate::machine::RequestExt;

const CONNECTION: &str = "/runner-pool/connection";
const TEST: &str = "/runner-pool/connection/test";

fn with_token_url(url: &str) -> Value {
    let mut auth = oauth();
    auth["tokenUrl"] = url.into();
    json!({"auth": auth})
}

#[test]
fn a_registration_is_read_back_and_described() {
    let machine = Machine::new();
    let blank = machine.get("/runner-pool/provider").expect(200);
    assert_eq!((&blank["providerId"], &blank["configFields"]), (&json!("http"), &json!([])));

    let registered = machine.post(CONNECTION, registration(&json!({"label": " Scheduler\r\n", "note": 1}))).expect(201);
    let config = &registration(&json!({}))["config"];
    assert_eq!(&registered["config"], config);
    assert_eq!((text(&registered["providerId"]), text(&registered["baseUrl"])), ("scheduler", BASE_URL));
    assert!(text(&registered["notices"][0]["message"]).contains("note"), "{}", registered.text);

    let described = machine.get("/runner-pool/provider").expect(200);
    assert_eq!((text(&described["kind"]), &described["savedManifest"]), ("manifest", &config["manifest"]));
    assert_eq!(
        described["configFields"],
        json!([{"key": "FIRST", "label": "FIRST", "secret": true, "required": true}])
    );
    assert_eq!((&described["missingRequired"], described.json.get("configTemplate")), (&json!([]), None));
}

#[test]
fn faults_and_missing_secrets_are_named() {
    let machine = Machine::new();
    let refused = machine.post(CONNECTION, registration(&json!({"auth": {"type": "bearer"}}))).expect(400);
    assert_eq!(refused["error"]["issues"][0]["path"], "config.manifest.auth.secretRef");
    let unknown_key = registration(&json!({"auth": {"type": "bearer", "secretRef": {"key": "THIRD"}}}));
    assert!(machine.post(CONNECTION, unknown_key.clone()).expect_error(422, "missing_secrets").text.contains("THIRD"));
    let tested = machine.post(TEST, unknown_key).expect(200);
    assert!(tested["ok"] == false && text(&tested["message"]).contains("THIRD"));
}

#[test]
fn private_hosts_are_refused_at_registration_and_at_the_test() {
    let machine = Machine::new();
    for host in ["db.internal.", "%31%30.0.0.1", "[0:0:0:0:0:0:0:1]", "[::ffff:10.0.0.1]", "[64:ff9b::a00:1]"] {
        let url = format!("https://{host}/");
        for changes in [json!({"baseUrl": url}), with_token_url(&url)] {
            machine.post(CONNECTION, registration(&changes)).expect_error(422, "unsafe_url");
            machine.post(TEST, registration(&changes)).expect_error(422, "unsafe_url");
        }
    }
    machine.post(CONNECTION, registration(&json!({"baseUrl": "https://01.example.com"}))).expect(201);
    assert!(machine.fetches().is_empty());
}

#[test]
fn an_exemption_counts_only_while_the_deployment_grants_it() {
    let machine = Machine::new();
    machine.set_variable("RUNNERS_ALLOW_URL_HOSTS", ".corp.internal");
    machine.post(CONNECTION, registration(&json!({"baseUrl": "https://ci.corp.internal"}))).expect(201);
    machine.set_variable("RUNNERS_ALLOW_URL_HOSTS", "");
    assert!(text(&run(&machine, "a")["error"]).contains("names the private host ci.corp.internal"));
    assert!(machine.fetches().is_empty());
}

#[test]
fn secrets_are_kept_only_while_every_url_stays() {
    let machine = connected(&json!({"auth": oauth()}));
    let keeping = |changes: &Value| {
        let config = &registration(changes)["config"];
        machine.post(CONNECTION, json!({"config": config, "secrets": {}, "keepSecrets": true})).status
    };
    assert_eq!(keeping(&with_token_url("https://other.example.com/token")), 422);
    assert_eq!(keeping(&json!({"auth": oauth(), "baseUrl": "https://other.example.com"})), 422);
    assert_eq!(keeping(&json!({"auth": oauth(), "label": "Renamed"})), 201);
}

#[test]
fn the_test_fails_only_for_refused_credentials_or_a_pool_that_is_down() {
    let machine = Machine::new();
    for (code, ok) in [(200, true), (404, true), (500, false), (503, false), (401, false), (403, false), (526, false)] {
        serve(&machine, move |request| Served::text(code, request.header("authorization").unwrap()));
        let tested = machine.post(TEST, registration(&json!({}))).expect(200);
        assert_eq!(
            (&tested["ok"], &tested["failureCause"], &tested["warnings"]),
            (&json!(ok), &Value::Null, &Value::Null)
        );
        assert!(!tested.text.contains(FIRST_SECRET));
    }
    assert!(machine.fetches().iter().all(|fetch| fetch.method == "GET" && fetch.url == BASE_URL));

    machine.on_fetch(|_| Served::fail("DNS lookup failed"));
    let tested = machine.post(TEST, registration(&json!({"release": null, "response": {}}))).expect(200);
    assert_eq!((&tested["ok"], text(&tested["failureCause"])), (&json!(false), "dns"));
    let codes = [0, 1].map(|index| text(&tested["warnings"][index]["code"]));
    assert_eq!(codes, ["runner_manifest_no_release", "runner_manifest_no_status_path"]);

    let tested = machine.post(TEST, registration(&json!({"auth": oauth()}))).expect(200);
    assert_eq!((&tested["ok"], &tested["failureCause"]), (&json!(false), &Value::Null));
}
