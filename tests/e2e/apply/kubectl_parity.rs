//! edgepool beside `kubectl apply --server-side`: the same objects, and no more time.

use std::fs;
use std::time::Instant;

use super::*;

const KUBECTL_APPLY: [&str; 3] = ["apply", "--server-side", "--filename=-"];

/// Cluster-scoped ones are named after the lab's namespace.
pub(super) fn varied_objects() -> (Lab, String, Finally) {
    let lab = Lab::new();
    let name = &lab.namespace.name;
    let yaml =
        fs::read_to_string(in_repository("tests/fixtures/varied-objects.yaml")).unwrap().replace("unique-name", name);
    let removal =
        remove_afterwards(&["clusterroles,priorityclasses,storageclasses,validatingwebhookconfigurations", name]);
    lab.until_default_account();
    (lab, yaml, removal)
}

/// Without ownership metadata, status, and what the cluster makes up for each object.
fn live_objects(lab: &Lab, yaml: &str) -> Vec<Value> {
    let mut text = kubectl_with_input(&["-n", &lab.namespace.name, "get", "-o=json", "--filename=-"], yaml);
    let list: Value = serde_json::from_str(&text).unwrap();
    let made_up = list["items"].as_array().unwrap().iter().flat_map(|item| {
        let volumes = item["spec"]["volumes"].as_array().into_iter().flatten().map(|volume| &volume["name"]);
        let token_volume = volumes.filter(|name| name.as_str().unwrap().starts_with("kube-api-access-"));
        [&item["metadata"]["uid"], &item["spec"]["clusterIP"]].into_iter().chain(token_volume).filter_map(Value::as_str)
    });
    for word in made_up.filter(|word| *word != "None") {
        text = text.replace(&format!("\"{word}\""), "\"made-up\"");
    }
    let mut list: Value = serde_json::from_str(&text.replace(&lab.namespace.name, "unique-name")).unwrap();
    let mut items = list["items"].as_array_mut().unwrap().split_off(0);
    for item in &mut items {
        item["status"].take();
        let metadata = &mut item["metadata"];
        for key in ["resourceVersion", "creationTimestamp", "generation"] {
            metadata[key].take();
        }
        // The Deployment's controller adds its annotation at a time of its own.
        for key in ["edgepool/applied-fields", "deployment.kubernetes.io/revision"] {
            metadata["annotations"][key].take();
        }
    }
    items
}

#[test]
fn the_live_objects_equal_those_of_kubectl() {
    let changed =
        |yaml: &str| yaml.replace("first", "second").replace("# later: ", "").replace("  dropped: later\n", "");
    let (lab, yaml, _removal) = varied_objects();
    let expected = [yaml.clone(), changed(&yaml)].map(|yaml| {
        kubectl_with_input(&[&["-n", &lab.namespace.name], &KUBECTL_APPLY[..]].concat(), &yaml);
        live_objects(&lab, &yaml)
    });
    assert!(expected[0].len() >= 20 && expected[0] != expected[1]);
    for options in [json!({}), strategic(), server_side("ci", "fail", "fail")] {
        let (lab, yaml, _removal) = varied_objects();
        for (yaml, expected) in [yaml.clone(), changed(&yaml)].iter().zip(&expected) {
            let as_on_windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
            let report = lab.apply(&with(options.clone(), "/yaml", as_on_windows));
            assert_eq!(report["ok"], true, "{report:#}");
            for (ours, theirs) in live_objects(&lab, yaml).iter().zip(expected) {
                assert_eq!(ours, theirs, "{options}");
            }
        }
    }
}

#[test]
#[ignore = "a benchmark: see docs/apply.md"]
fn benchmark_a_no_change_apply() {
    const ROUNDS: usize = 15;
    let objects = (0..25).flat_map(|number| {
        let name = format!("app-{number}");
        let pods = json!({"metadata": {"labels": {"app": name}}, "spec": unplaced_pod_spec()});
        let deployment = json!({"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pods});
        let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
        [
            config_map(&name, "value"),
            object("apps/v1", "Deployment", &name, &json!({"spec": deployment})),
            object("v1", "Service", &name, &json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}]}})),
            object("rbac.authorization.k8s.io/v1", "Role", &name, &rules),
        ]
    });
    let yaml = objects.map(|object| format!("---\n{object}\n")).collect::<Vec<_>>().concat();
    let [by_kubectl, by_bare_kubectl, by_default, by_server_side] = [(); 4].map(|()| Lab::new());
    let kubectl = |lab: &Lab, flags: &[&str]| {
        drop(kubectl_with_input(&[&["-n", &lab.namespace.name], &KUBECTL_APPLY[..], flags].concat(), &yaml));
    };
    let edgepool =
        |lab: &Lab, options: Value| assert_eq!(lab.apply(&with(options, "/yaml", yaml.as_str()))["ok"], true);
    let contenders: [(&str, &dyn Fn()); 5] = [
        ("kubectl apply --server-side", &|| kubectl(&by_kubectl, &[])),
        ("the same with --validate=false", &|| kubectl(&by_bare_kubectl, &["--validate=false"])),
        ("edgepool, default policy", &|| edgepool(&by_default, json!({}))),
        ("edgepool, server-side-apply", &|| edgepool(&by_server_side, server_side("ci", "fail", "fail"))),
        ("kubectl's start-up alone", &|| drop(super::kubectl(&["version", "--client"]))),
    ];
    // They take turns, so that a change in the machine's load meets them all. The first round creates the objects.
    let mut times = contenders.map(|_| Vec::new());
    for round in 0..=ROUNDS {
        for ((_, run), times) in contenders.iter().zip(&mut times) {
            let began = Instant::now();
            run();
            times.extend((round > 0).then(|| began.elapsed().as_secs_f64() * 1000.0));
        }
    }
    assert_eq!(outcomes(&by_default.apply(&json!({"yaml": yaml}))), ["unchanged"; 100]);
    for own in &mut times {
        own.sort_by(f64::total_cmp);
    }
    for ((name, _), own) in contenders.iter().zip(&times) {
        let (median, ratio) = (own[ROUNDS / 2], own[ROUNDS / 2] / times[0][ROUNDS / 2]);
        println!("{name:32} median {median:5.0} ms ({:.0} to {:.0}), {ratio:.2} of kubectl's", own[0], own[ROUNDS - 1]);
    }
}
