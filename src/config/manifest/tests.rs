use serde_json::{Value, json};

use super::*;

fn sample(changes: &Value) -> Value {
    let mut manifest = json!({
        "providerId": "ci-pool", "label": "CI", "baseUrl": "https://pool.example.com/api",
        "auth": {"type": "none"},
        "dispatch": {"method": "POST", "pathTemplate": "/jobs", "bodyTemplate": "{{input.job}}", "timeoutMs": 500},
        "poll": {"method": "GET", "pathTemplate": "/jobs/{{input.jobId}}"},
        "response": {}
    });
    manifest.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    manifest
}

fn parsed(changes: &Value) -> Manifest {
    Manifest::parse(&sample(changes)).unwrap().0
}

fn faulty_paths(changes: &Value) -> Vec<String> {
    Manifest::parse(&sample(changes)).unwrap_err().0.into_iter().map(|issue| issue.path).collect()
}

#[test]
fn the_stored_form_is_trimmed_and_holds_neither_defaults_nor_unknown_keys() {
    let release = json!({"method": "DELETE", "pathTemplate": ""});
    let mut pasted = sample(&json!({"label": " CI\r\n", "note": null, "release": release}));
    pasted["release"]["retries"] = json!(3);
    let (manifest, unknown_keys) = Manifest::parse(&pasted).unwrap();
    assert_eq!(json!(manifest), sample(&json!({"release": release})));
    assert_eq!(unknown_keys, ["note", "release.retries"]);
    assert_eq!([manifest.dispatch.timeout(), manifest.poll.timeout()], [500, 30_000].map(Duration::from_millis));
}

#[test]
fn every_scheme_reads_back_as_written_and_names_its_secrets() {
    let [a, b] = ["A", "B"].map(|key| json!({"key": key}));
    let oauth = json!({"type": "oauth2_client_credentials", "tokenUrl": "https://id.example.com/token",
        "clientIdSecretRef": a, "clientSecretSecretRef": b, "scope": "jobs"});
    let headers = json!([{"name": "X-1", "secretRef": b}, {"name": "X-2", "secretRef": b}]);
    for (auth, keys) in [
        (json!({"type": "none"}), &[][..]),
        (json!({"type": "api_key", "headerName": "X-Key", "secretRef": a, "valuePrefix": "Token "}), &["A"]),
        (json!({"type": "bearer", "secretRef": a}), &["A"]),
        (json!({"type": "basic", "usernameSecretRef": a, "passwordSecretRef": b}), &["A", "B"]),
        (oauth, &["A", "B"]),
        (json!({"type": "custom_headers", "headers": headers}), &["B"]),
    ] {
        let manifest = parsed(&json!({"auth": auth}));
        assert_eq!((json!(manifest.auth), manifest.secret_keys().as_slice()), (auth, keys));
    }
}

#[test]
fn faults_are_named_by_their_path() {
    let poll = json!({"method": "GET", "pathTemplate": "", "timeoutMs": 60_001,
        "headers": [{"name": "X-A:", "value": "a\nb"}, {"name": "Host", "value": ""}]});
    for (changes, paths) in [
        (json!({"providerId": "CI", "label": " ", "baseUrl": ""}), &["providerId", "label", "baseUrl"][..]),
        (json!({"label": "😀".repeat(61)}), &["label"]),
        (json!({"release": null, "response": {"statusPath": null}}), &["release", "response.statusPath"]),
        (json!({"auth": {"type": "digest"}}), &["auth.type"]),
        (json!({"auth": {"type": "bearer"}}), &["auth.secretRef"]),
        (json!({"auth": {"type": "bearer", "secretRef": "hunter2"}}), &["auth.secretRef"]),
        (json!({"auth": {"type": "bearer", "secretRef": {"key": "a b"}}}), &["auth.secretRef.key"]),
        (json!({"poll": {"method": "HEAD", "pathTemplate": ""}}), &["poll.method"]),
        (json!({"response": {"statusMap": [{"from": "ok", "to": "good"}]}}), &["response.statusMap.0.to"]),
        (
            json!({"poll": poll}),
            &["poll.headers.0.name", "poll.headers.0.value", "poll.headers.1.name", "poll.timeoutMs"],
        ),
    ] {
        assert_eq!(faulty_paths(&changes), paths, "{changes}");
    }
}

#[test]
fn the_token_url_is_checked_and_is_part_of_the_site() {
    let with_token_url = |url: &str| {
        parsed(&json!({"auth": {"type": "oauth2_client_credentials", "tokenUrl": url,
            "clientIdSecretRef": {"key": "A"}, "clientSecretSecretRef": {"key": "B"}}}))
    };
    let [public, private] = ["https://id.example.com", "https://id.internal"].map(with_token_url);
    assert_eq!(public.check_urls(&UrlPolicy::default()), Ok(()));
    assert_eq!(private.check_urls(&UrlPolicy::default()).unwrap_err().0, "auth.tokenUrl");
    assert_ne!(public.site(), private.site());
}

#[test]
fn what_is_left_out_or_always_empty_is_pointed_out() {
    let codes = |changes| parsed(&changes).notices().iter().map(|notice| notice.code).collect::<Vec<_>>();
    assert_eq!(codes(json!({})), ["runner_manifest_no_release", "runner_manifest_no_status_path"]);
    let release = json!({"method": "DELETE", "pathTemplate": "/{{input.kind}}/{{input.jobId}}"});
    assert_eq!(codes(json!({"release": release, "response": {"statusPath": "state"}})), ["unknown_placeholder"]);
}
