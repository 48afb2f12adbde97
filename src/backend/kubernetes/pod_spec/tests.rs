use super::*;

fn pod(payload: &Value, run: Option<&str>, variant: &PodVariant) -> Value {
    let cluster = serde_json::from_value(payload.clone()).unwrap();
    let run = run.map(|id| RunId::try_from(id.to_owned()).unwrap());
    let lifetime = Duration::from_secs(90);
    pod_manifest(
        &cluster,
        &NewPod {
            name: "p",
            owner_label: "o",
            run: run.as_ref(),
            variant,
            harness_secret: "s",
            lifetime,
            claim: None,
            preferred_nodes: &[],
        },
    )
}

fn full() -> Value {
    serde_json::from_str(include_str!("../../../../tests/fixtures/full-config.json")).unwrap()
}

fn containers(pod: &Value) -> Vec<&Value> {
    ["initContainers", "containers"].iter().flat_map(|list| pod["spec"][list].as_array().unwrap()).collect()
}

#[test]
fn the_plainest_pod() {
    let config = json!({"label": "CI", "apiServerUrl": "https://k8s.example.com", "namespace": "ci", "image": "i:1"});
    let expected = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "p", "namespace": "ci",
            "labels": {"app.kubernetes.io/managed-by": "edgepool", "cat-factory.runId": "Ex_42", "edgepool/owner": "o"},
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true",
                "edgepool/run-id": "Ex_42!",
            },
        },
        "spec": {
            "restartPolicy": "Never", "activeDeadlineSeconds": 90, "terminationGracePeriodSeconds": 10,
            "automountServiceAccountToken": false, "enableServiceLinks": false,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "executor", "image": "i:1", "ports": [{"containerPort": 8080}],
                "env": [{"name": "PORT", "value": "8080"}, {"name": "HARNESS_SHARED_SECRET", "value": "s"}],
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "readinessProbe": {
                    "httpGet": {"path": "/health", "port": 8080},
                    "initialDelaySeconds": 1, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": 30,
                },
            }],
        },
    });
    assert_eq!(pod(&config, Some("Ex_42!"), &PodVariant::default()), expected);
}

#[test]
fn fields_of_kubernetes_are_passed_on() {
    let (config, pod) = (full(), pod(&full(), None, &PodVariant::default()));
    let spec = &pod["spec"];
    for field in
        ["serviceAccountName", "nodeSelector", "tolerations", "affinity", "priorityClassName", "runtimeClassName"]
    {
        assert_eq!(spec[field], config[field], "{field}");
    }
    for field in ["command", "args", "envFrom", "readinessProbe", "resources"] {
        assert_eq!(spec["containers"][0][field], config[field], "{field}");
    }
    assert_eq!(spec["resources"], config["podResources"]);
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "registry"}]));
    assert_eq!(
        (&spec["automountServiceAccountToken"], &spec["securityContext"]["fsGroup"]),
        (&json!(true), &json!(2000))
    );
}

#[test]
fn a_size_with_only_cpu_keeps_the_default_memory() {
    let pod = pod(&full(), None, &PodVariant { image: "gpu".to_owned(), size: Some("large".to_owned()) });
    let expected = json!({
        "requests": {"cpu": "2", "memory": "256Mi"}, "limits": {"cpu": "2", "memory": "1Gi", "ephemeral-storage": "10Gi"},
    });
    assert_eq!(pod["spec"]["containers"][0]["resources"], expected);
    assert_eq!(pod["spec"]["containers"][0]["image"], "registry.example.com/gpu:1");
}

#[test]
fn restricted_hardens_every_container_and_a_stated_context_is_merged_over_it() {
    let pod = pod(&full(), None, &PodVariant::default());
    for container in containers(&pod) {
        let context = &container["securityContext"];
        let hardening =
            json!([context["runAsNonRoot"], context["allowPrivilegeEscalation"], context["capabilities"]["drop"]]);
        assert_eq!(hardening, json!([true, false, ["ALL"]]), "{container}");
    }
    let context = &pod["spec"]["containers"][0]["securityContext"];
    assert_eq!(json!([context["runAsUser"], context["capabilities"]["add"]]), json!([1000, ["NET_BIND_SERVICE"]]));
}

#[test]
fn sidecars_are_native_and_each_added_volume_reaches_only_its_container() {
    let pod = pod(&full(), None, &PodVariant::default());
    let outline = |container: &Value| {
        let mounts = container["volumeMounts"].as_array().into_iter().flatten();
        json!([
            container["name"],
            container["restartPolicy"],
            mounts.map(|mount| mount["mountPath"].clone()).collect::<Value>()
        ])
    };
    let expected = json!([
        ["edgepool-install", null, ["/edgepool"]],
        ["prepare", null, []],
        ["effector", "Always", ["/work", "/run/edgepool/git/forge"]],
        ["cache", "Always", []],
        ["executor", null, ["/work", "/dev/shm", "/edgepool"]],
    ]);
    assert_eq!(containers(&pod).into_iter().map(outline).collect::<Value>(), expected);
}

#[test]
fn the_owner_wins_over_a_stored_label_and_a_warm_pod_names_no_run() {
    let mut config = full();
    config["labels"] = json!({OWNER_LABEL: "another", "team": "ci"});
    let expected = json!({OWNER_LABEL: "o", MANAGED_BY_LABEL: "edgepool", "team": "ci"});
    assert_eq!(pod(&config, None, &PodVariant::default())["metadata"]["labels"], expected);
}

/// The plainest pod's spec, with these fields added to its config.
fn spec_with(fields: &Value, size: Option<&str>) -> Value {
    let mut config = json!({"label": "CI", "apiServerUrl": "https://k8s.example.com", "namespace": "ci", "image": "i"});
    merge(&mut config, fields.clone());
    pod(&config, None, &PodVariant { size: size.map(str::to_owned), ..PodVariant::default() })["spec"].take()
}

fn with_own_tmp(empty_dir: &Value) -> Value {
    json!({"volumes": [{"name": "own", "emptyDir": empty_dir}], "volumeMounts": [{"name": "own", "mountPath": "/tmp/"}]})
}

#[test]
fn a_read_only_root_gets_a_volume_at_tmp_unless_the_config_mounts_one() {
    let mut fields = json!({"securityContext": {"readOnlyRootFilesystem": true}});
    let spec = spec_with(&fields, None);
    assert_eq!(spec["volumes"], json!([{"name": "edgepool-tmp", "emptyDir": {}}]));
    assert_eq!(spec["containers"][0]["volumeMounts"], json!([mount("tmp", "/tmp", false)]));

    merge(&mut fields, with_own_tmp(&json!({})));
    let spec = spec_with(&fields, None);
    assert_eq!(spec["volumes"], fields["volumes"]);
    assert_eq!(spec["containers"][0]["volumeMounts"], fields["volumeMounts"]);
}

#[test]
fn the_output_gets_a_quarter_of_the_tightest_limit() {
    let limits = |storage| json!({"resources": {"limits": {"ephemeral-storage": storage, "memory": "80M"}}});
    for (storage, more, size, expected) in [
        ("100M", json!({}), None, vec!["25000000"]),
        ("1Gi", json!({}), None, vec![]),
        ("0", json!({}), None, vec![]),
        ("1Gi", json!({"resourcesBySize": {"small": {"ephemeral-storage": "20M"}}}), Some("small"), vec!["5000000"]),
        ("100M", with_own_tmp(&json!({"sizeLimit": "40M"})), None, vec!["10000000"]),
        ("100M", with_own_tmp(&json!({"medium": "Memory"})), None, vec!["20000000"]),
        ("100M", json!({"env": [{"name": "HARNESS_OUTPUT_LIMIT", "value": "7"}]}), None, vec!["7"]),
    ] {
        let mut fields = limits(storage);
        merge(&mut fields, more);
        let spec = spec_with(&fields, size);
        let set = spec.items("/containers/0/env").iter().filter(|variable| variable["name"] == "HARNESS_OUTPUT_LIMIT");
        assert_eq!(set.map(|variable| variable.text("/value")).collect::<Vec<_>>(), expected, "{fields}");
    }
}

#[test]
fn only_the_caches_sidecar_writes_mirrors_and_reads_their_credentials() {
    let mut config = full();
    config["podSecurity"] = "baseline".into();
    config["repos"] = json!([
        {"key": "a", "url": "https://example.com/$(A)", "credentials": "token"}, {"key": "b", "url": "git://example.com/b"},
    ]);
    let pod = pod(&config, None, &PodVariant::default());
    let uses_of = |pointer: &str, name: &str| {
        let volume = pod.items("/spec/volumes").iter().find(|volume| volume.text(pointer) == name).unwrap();
        let uses = containers(&pod).into_iter().flat_map(|container| {
            let mounts = container.items("/volumeMounts").iter().filter(|mount| mount["name"] == volume["name"]);
            mounts.map(|mount| json!([container["name"], mount["subPath"], mount["readOnly"]]))
        });
        uses.collect::<Value>()
    };
    assert_eq!(uses_of("/secret/secretName", "token"), json!([["edgepool-repos", null, true]]));
    assert_eq!(
        uses_of("/persistentVolumeClaim/claimName", "edgepool-repos"),
        json!([["edgepool-repos", "o", false], ["executor", "o/mirrors", true]])
    );
    let sidecar = pod.items("/spec/initContainers").last().unwrap();
    let settings: Value = serde_json::from_str(sidecar.text("/env/0/value")).unwrap();
    assert_eq!(settings["repos"][0]["url"], "https://example.com/$$(A)");
    assert_ne!(settings["repos"][0]["hash"], settings["repos"][1]["hash"]);
}
