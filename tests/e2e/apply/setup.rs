//! From a one-off token to a working pool.

use super::*;

fn request(namespace: &Namespace, more: &Value) -> Value {
    merged(json!({"config": namespace.connection(&json!({"maxRuns": 3}))["config"]}), more)
}

#[test]
fn one_call_gives_a_tested_connection_with_least_privilege_and_may_be_repeated() {
    let (worker, namespace) = (Worker::with(&[]), Namespace::reserve());
    let workspace = worker.workspace();
    let set_up = |more: Value| {
        let reply = workspace.post("/runner-pool/setup", &request(&namespace, &with(more, "/token", admin_token())));
        assert!(!reply.text.contains("eyJ"), "a token came back");
        reply.expect(200)
    };
    let predicted = set_up(json!({"dryRun": true}));
    assert_eq!(outcomes(&predicted), ["created"; 7], "{predicted:#}");
    assert_eq!(workspace.get("/runner-pool/connection").expect(200)["connection"], Value::Null);

    let first = set_up(json!({}));
    assert_eq!(outcomes(&first), ["created"; 7], "{first:#}");
    assert!(first["ok"] == true && first["test"]["ok"] == true, "{first:#}");
    assert_eq!(workspace.get("/runner-pool/connection").expect(200)["connection"]["secretKeys"], json!(["apiToken"]));
    let probe = json!({"objects": [config_map("a", "1")], "namespace": namespace.name});
    let refusal = workspace.post("/apply", &probe).expect(200)["results"][0]["error"]["message"].to_string();
    assert!(refusal.contains(&format!("system:serviceaccount:{}:edgepool", namespace.name)), "{refusal}");

    let widened = r#"[{"op": "add", "path": "/rules/0/resources/-", "value": "secrets"}]"#;
    namespace.kubectl(&["patch", "role/edgepool", "--type=json", "-p", widened]);
    let second = set_up(json!({"quota": {"pods": 9}}));
    assert_eq!(
        outcomes(&second),
        ["unchanged", "unchanged", "patched", "unchanged", "patched", "unchanged", "patched"]
    );
    assert_eq!((&second["ok"], &second["connection"]), (&json!(true), &first["connection"]));
    let state = namespace.kubectl(&[
        "get",
        "role,quota",
        "-o=jsonpath={.items[0].rules[0].resources} {.items[1].spec.hard.pods}",
    ]);
    assert_eq!(state, r#"["pods"] 9"#);

    set_up(json!({"quota": {"services": 0}}));
    assert_eq!(
        namespace.kubectl(&["get", "quota/edgepool", "-o=jsonpath={.spec.hard}"]),
        r#"{"pods":"9","services":"0"}"#
    );
    let without_quota = set_up(json!({}));
    assert_eq!(outcomes(&without_quota)[6], "unchanged", "{without_quota:#}");
    let by_hand = workspace.post("/runner-pool/setup", &request(&namespace, &json!({}))).expect(200);
    assert!(by_hand["yaml"].as_str().unwrap().contains(r#"pods: "9""#), "{by_hand:#}");
    let mut larger = request(&namespace, &json!({"keepSecrets": true}));
    larger["config"]["kubernetes"]["maxRuns"] = 10.into();
    let notices = workspace.post("/runner-pool/connection", &larger).expect(201)["notices"].to_string();
    assert!(notices.contains("room for 9"), "{notices}");
    assert!(!worker.logs().contains("eyJ"));
}

#[test]
fn without_a_token_the_answer_is_yaml_that_makes_the_same_objects() {
    let (workspace, namespace) = (Worker::shared().workspace(), Namespace::reserve());
    let answer = workspace.post("/runner-pool/setup", &request(&namespace, &json!({}))).expect(200);
    kubectl_with_input(&["apply", "--filename=-"], answer["yaml"].as_str().unwrap());
    assert_eq!(workspace.get("/runner-pool/connection").expect(200)["connection"], Value::Null);

    kubectl(&["label", "--overwrite", "namespace", &namespace.name, "pod-security.kubernetes.io/enforce=restricted"]);
    let report =
        workspace.post("/runner-pool/setup", &request(&namespace, &json!({"token": admin_token()}))).expect(200);
    assert_eq!(
        outcomes(&report),
        ["unchanged", "unchanged", "unchanged", "unchanged", "patched", "unchanged", "unchanged"]
    );
    // The stricter level stays, and the test tells that the config's pods do not meet it.
    assert_eq!(report["ok"], false);
    assert!(report["test"]["message"].as_str().unwrap().contains("PodSecurity"), "{report:#}");
}

#[test]
fn a_token_that_may_not_set_up_changes_nothing() {
    let (workspace, namespace) = (Worker::shared().workspace(), Namespace::reserve());
    let report =
        workspace.post("/runner-pool/setup", &request(&namespace, &json!({"token": "not-a-token"}))).expect(200);
    assert_eq!((&report["ok"], &report["results"][0]["error"]["httpStatus"]), (&json!(false), &json!(401)));
    assert_eq!(workspace.get("/runner-pool/connection").expect(200)["connection"], Value::Null);
}
