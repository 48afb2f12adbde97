use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::config::Settings;

const PATH: &str = "config.kubernetes.";

/// Has every field.
fn full() -> Value {
    serde_json::from_str(include_str!("../../tests/fixtures/full-config.json")).unwrap()
}

fn with(mut base: Value, extra: &Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

fn minimal(extra: &Value) -> Value {
    with(json!({"label": "CI", "apiServerUrl": "https://k8s.example.com", "namespace": "ci", "image": "i:1"}), extra)
}

fn check_as(kind: &str, payload: &Value) -> Result<Checked, ConfigError> {
    let settings = Settings::read(&|name| (name == "CLUSTER_BINDINGS").then(|| r#"{"PROD": ["w"]}"#.to_owned()));
    check(&json!({"kind": kind, kind: payload}), &settings, &"w".to_owned().try_into().unwrap())
}

fn cluster(config: &PoolConfig) -> &ClusterConfig {
    let BackendConfig::Cluster(cluster) = &config.backend else { panic!("{config:?}") };
    cluster
}

/// Each as `path: message`, with the path below the payload.
fn faults(extra: &Value) -> Vec<String> {
    let Err(ConfigError::Invalid(invalid)) = check_as("kubernetes", &minimal(extra)) else { panic!("{extra}") };
    invalid.0.iter().map(|issue| format!("{}: {}", issue.path.strip_prefix(PATH).unwrap(), issue.message)).collect()
}

#[track_caller]
fn assert_one_fault(extra: &Value, path: &str, words: &str) {
    let found = faults(extra);
    assert!(found.len() == 1 && found[0].starts_with(&format!("{path}: ")) && found[0].contains(words), "{found:?}");
}

fn notices(extra: &Value) -> Vec<Notice> {
    check_as("kubernetes", &minimal(extra)).unwrap().notices
}

#[test]
fn every_documented_field_is_kept_as_given() {
    let payload = with(full(), &json!({"region": "eu-west-1", "clusterName": "ci", "stsHost": "STS.example.com:443"}));
    let Checked { config, notices } = check_as("eks", &payload).unwrap();
    assert_eq!((config.payload(), notices), (&payload, vec![]));
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    assert_eq!(keys(&schemars::schema_for!(schema::EksPayload).as_value()["properties"]), keys(&payload));
    let manual = include_str!("../../docs/configuration.md");
    assert_eq!(keys(&payload).iter().find(|key| !manual.contains(&format!("`{key}`"))), None);
    assert_eq!((config.limits.max_queued_runs, config.limits.timeouts.retention), (20, Duration::from_secs(70)));
    assert!(matches!(&cluster(&config).identity, Identity::Eks(eks) if eks.cluster_name == "ci"));
}

#[test]
fn an_aks_config_names_a_tenant_and_no_host_but_entras() {
    let check = |extra: Value| check_as("aks", &minimal(&extra));
    let given = json!({"tenantId": "Contoso.onmicrosoft.com", "authorityHost": "login.microsoftonline.us"});
    assert_eq!(check(given.clone()).unwrap().config.payload(), &minimal(&given));
    for (extra, field) in [
        (json!({}), "tenantId"),
        (json!({"tenantId": "../common"}), "tenantId"),
        (json!({"tenantId": "a", "authorityHost": "login.example.com"}), "authorityHost"),
    ] {
        let paths: Vec<_> = check(extra).unwrap_err().issues().into_iter().map(|issue| issue.path).collect();
        assert_eq!(paths, [format!("config.aks.{field}")]);
    }
}

#[test]
fn selecting_gke_spot_nodes_gets_a_notice_unless_the_pod_may_be_evicted() {
    let codes = |extra: &Value| notices(extra).iter().map(|notice| notice.code).collect::<Vec<_>>();
    let term = |operator: &str| json!({"matchExpressions": [{"key": "cloud.google.com/gke-spot", "operator": operator, "values": ["true"]}]});
    let required = |operator: &str| {
        let terms = json!({"nodeSelectorTerms": [term(operator)]});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
    };
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term("In")}]});
    let evictable = |value: &str| json!({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": value}});
    for spot in [
        json!({"nodeSelector": {"cloud.google.com/gke-spot": "true"}}),
        json!({"nodeSelector": {"cloud.google.com/gke-provisioning": "spot"}}),
        json!({"nodeSelector": {"cloud.google.com/compute-class": "autopilot-spot"}}),
        json!({"affinity": {"nodeAffinity": preferred}}),
        required("In"),
    ] {
        assert_eq!(codes(&spot), ["spot_needs_eviction"], "{spot}");
        assert_eq!(codes(&with(spot.clone(), &evictable("false"))), ["spot_needs_eviction"]);
        assert_eq!(codes(&with(spot, &evictable("true"))), [""; 0]);
    }
    for other in [required("NotIn"), json!({"nodeSelector": {"cloud.google.com/gke-provisioning": "standard"}})] {
        assert_eq!(codes(&other), [""; 0]);
    }
}

#[test]
fn what_people_paste_reads_as_the_clean_config() {
    let pasted = json!({
        "label": "\u{feff} CI ", "apiServerUrl": " https://k8s.example.com//\r\n", "namespace": "ci\n", "image": "\ti:1",
        "imageUi": "", "serviceAccountName": " ", "caCertPem": "\n", "harnessPort": 9000.0, "labels": {" a ": " b "},
        "resources": {"limits": {"cpu": 0.5, "memory": " 1Gi\r", "ephemeral-storage": ""}},
    });
    let clean = minimal(&json!({
        "harnessPort": 9000, "labels": {"a": "b"}, "resources": {"limits": {"cpu": "0.5", "memory": "1Gi"}},
    }));
    assert_eq!(check_as("kubernetes", &pasted).unwrap().config.payload(), &clean);
}

#[test]
fn all_faults_come_at_once_and_quote_no_value() {
    let found = faults(&json!({
        "namespace": "Hunter2", "image": "hunter2 x", "harnessPort": "hunter2", "imageUi": null,
        "labels": {"a": "hunter2!"}, "shmSize": "hunter2", "sidecars": [{"name": "a"}], "maxRuns": 0,
    }));
    let paths: Vec<_> = found.iter().map(|fault| fault.split_once(':').unwrap().0).collect();
    let expected =
        ["namespace", "image", "imageUi", "harnessPort", "shmSize", "labels.a", "sidecars.0.image", "maxRuns"];
    assert_eq!(paths, expected);
    assert!(!found.concat().contains("unter2"));
}

#[test]
fn a_bad_field_is_named_with_its_likely_meaning() {
    for (extra, path, words) in [
        (json!({"label": "😀".repeat(61)}), "label", "1 to 120"),
        (json!({"image": "https://r.example.com/i"}), "image", "without a scheme"),
        (json!({"harnessImage": "Builtin"}), "harnessImage", "lower case: builtin"),
        (json!({"harnessPort": "8080"}), "harnessPort", "without quotes"),
        (json!({"harnessPort": 80.5}), "harnessPort", "whole number from 1 to 65535"),
        (json!({"imageVariants": {"ui": "i"}}), "imageVariants.ui", "imageUi"),
        (json!({"resources": {"limits": {"memory": "512MB"}}}), "resources.limits.memory", "512Mi?"),
        (json!({"resourcesBySize": {"large": {"memory": "512m"}}}), "resourcesBySize.large.memory", "512Mi?"),
        (json!({"command": "sleep 1"}), "command", "one entry for each word"),
        (json!({"env": [{"name": "N", "value": 1}]}), "env.0.value", "in quotes"),
        (json!({"env": [{"name": "N=1"}]}), "env.0.name", "goes in `value`"),
        (json!({"podSecurity": "privileged"}), "podSecurity", "baseline, restricted"),
        (json!({"idleTimeoutSeconds": 1_800_000_000}), "idleTimeoutSeconds", "to 2592000"),
        (json!({"args": vec!["x"; 201]}), "args", "at most 200"),
    ] {
        assert_one_fault(&extra, path, words);
    }
}

#[test]
fn what_edgepool_sets_cannot_be_overridden() {
    let volumes = json!([{"name": "v"}]);
    for (extra, path) in [
        (json!({"labels": {"edgepool/owner": "x"}}), "labels.edgepool/owner"),
        (json!({"labels": {" cat-factory.runId": "x"}}), "labels.cat-factory.runId"),
        (json!({"annotations": {"edgepool/run-id": "x"}}), "annotations.edgepool/run-id"),
        (json!({"env": [{"name": "PORT"}]}), "env.0.name"),
        (json!({"env": [{"name": "HARNESS_SHARED_SECRET"}]}), "env.0.name"),
        (json!({"sidecars": [{"name": "executor", "image": "i"}]}), "sidecars.0.name"),
        (json!({"initContainers": [{"name": "edgepool-install", "image": "i"}]}), "initContainers.0.name"),
        (json!({"volumes": [{"name": "edgepool-shm"}]}), "volumes.0.name"),
        (json!({"volumeMounts": [{"name": "edgepool-git-0", "mountPath": "/x"}]}), "volumeMounts.0.name"),
        (
            json!({"harnessImage": "h", "volumes": volumes, "volumeMounts": [{"name": "v", "mountPath": "/edgepool/"}]}),
            "volumeMounts.0.mountPath",
        ),
    ] {
        assert_one_fault(&extra, path, "");
    }
}

#[test]
fn fields_that_contradict_each_other_are_refused() {
    let git = |extra| {
        with(json!({"sidecars": [{"name": "effector", "image": "i"}], "gitCredentials": [{"name": "s"}]}), &extra)
    };
    let twice = json!([{"name": "a", "image": "i"}]);
    for (extra, path, words) in [
        (
            json!({"resources": {"requests": {"cpu": "1.5"}, "limits": {"cpu": "1000m"}}}),
            "resources.requests.cpu",
            "1000m",
        ),
        (json!({"initContainers": twice, "sidecars": twice}), "sidecars.0.name", "initContainers.0"),
        (json!({"volumeMounts": [{"name": "v", "mountPath": "/v"}]}), "volumeMounts.0.name", "one of volumes"),
        (
            json!({"sidecars": [{"name": "a", "image": "i", "ports": [{"containerPort": 8080}]}]}),
            "sidecars.0.ports",
            "harnessPort",
        ),
        (json!({"harnessImage": "h", "command": ["sleep", "1"]}), "command", "/edgepool/edgepool-harness"),
        (json!({"harnessImage": "h", "args": ["x"]}), "args", "needs a command"),
        (json!({"securityContext": {"fsGroup": 1}}), "securityContext.fsGroup", "move it up"),
        (json!({"warmPool": [{"size": 1, "image": "gpu"}]}), "warmPool.0.image", "imageVariants"),
        (json!({"warmPool": [{"size": 1, "instanceSize": "large"}]}), "warmPool.0.instanceSize", "resourcesBySize"),
        (json!({"warmPool": [{"size": 2}], "maxRuns": 1}), "warmPool", "maxRuns allows 1"),
        (git(json!({"sidecars": []})), "gitCredentials.0.container", "effector"),
        (git(json!({"gitCredentials": [{"name": "s"}, {"name": "s"}]})), "gitCredentials.1.name", "twice"),
        (git(json!({"volumes": [{"name": "v", "secret": {"secretName": "s"}}]})), "volumes.0", "only the sidecar"),
        (git(json!({"envFrom": [{"secretRef": {"name": "s"}}]})), "envFrom.0", "only the sidecar"),
    ] {
        assert_one_fault(&extra, path, words);
    }
}

#[test]
fn every_size_must_fit_the_pod() {
    let pod = |extra| with(json!({"podResources": {"limits": {"memory": "2Gi"}, "requests": {"cpu": "1"}}}), &extra);
    let size = |memory| json!({"large": {"memory": memory}});
    let sidecars = json!([{"name": "a", "image": "i", "resources": {"limits": {"memory": "1Mi"}}}]);
    assert_eq!(notices(&pod(json!({"resourcesBySize": size("2048Mi")}))), []);
    for (extra, path, words) in [
        (json!({"resourcesBySize": size("2049Mi")}), "resourcesBySize.large.memory", "limits.memory, which is 2Gi"),
        (json!({"resourcesBySize": size("2Gi"), "sidecars": sidecars}), "resourcesBySize.large.memory", "sidecars"),
        (
            json!({"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "3G"}}}),
            "resources.limits.memory",
            "2Gi",
        ),
        (json!({"resources": {"limits": {"cpu": "2"}}}), "resources.limits.cpu", "podResources.requests.cpu"),
        (
            json!({"podResources": {"limits": {"ephemeral-storage": "1Gi"}}}),
            "podResources.limits.ephemeral-storage",
            "whole pod",
        ),
    ] {
        assert_one_fault(&pod(extra), path, words);
    }
}

#[test]
fn what_is_accepted_but_suspect_gets_a_notice() {
    for (extra, code, words) in [
        (json!({"idleTimeout": 60}), "unknown_key", "Did you mean idleTimeoutSeconds?"),
        (json!({"resources": {"limits": {"mem": "1Gi"}}}), "unknown_key", "limits.mem is not a known key"),
        (json!({"securityContext": {"runAsUsr": 1}}), "unknown_key", "Did you mean runAsUser?"),
        (json!({"apiServerUrl": "https://10.0.0.1"}), "unreachable_from_edge", "docs/clusters.md"),
        (json!({"apiServerUrl": "https://k8s.example.com/api/v1/"}), "api_path_in_url", "already"),
        (
            json!({"podSecurity": "restricted", "securityContext": {"runAsUser": 0}}),
            "pod_security_weakened",
            "restricted",
        ),
        (json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}), "pod_security_weakened", "volumes.0"),
    ] {
        let found = notices(&extra);
        assert!(found.len() == 1 && found[0].code == code && found[0].message.contains(words), "{found:?}");
    }
    assert_eq!(notices(&json!({"apiServerUrl": "https://10.0.0.1", "binding": "PROD"})), []);
}

#[test]
fn a_stored_document_is_read_whatever_the_rules_now_say() {
    let payload = minimal(&json!({
        "apiServerUrl": "http://k8s.example.com/", "namespace": "Not Valid", "caCertPem": "x", "binding": "GONE",
        "maxRuns": 1_000_000, "shmSize": "1MB", "fromALaterRelease": {},
    }));
    let config = PoolConfig::from_stored(json!({"kind": "kubernetes", "kubernetes": payload})).unwrap();
    assert_eq!(
        (cluster(&config).api_server_url.as_str(), config.limits.max_runs),
        ("http://k8s.example.com", 1_000_000)
    );
}

#[test]
fn options_choose_the_image_and_the_size() {
    let config = check_as("kubernetes", &with(full(), &json!({"imageUi": ""}))).unwrap().config;
    let cluster = cluster(&config);
    let image = |variant| cluster.image_of(&cluster.variant(variant, None, None).unwrap()).rsplit('/').next().unwrap();
    let images = [None, Some(""), Some("ui"), Some("deploy"), Some("gpu")].map(image);
    assert_eq!(images, ["runner:1", "runner:1", "runner:1", "deploy:1", "gpu:1"]);
    let refusal = cluster.variant(Some("tpu"), None, None).unwrap_err().to_string();
    assert!(refusal.starts_with("options.image: ") && refusal.contains("default, ui, deploy, gpu"), "{refusal}");
    assert_eq!(cluster.variant(None, Some("small"), Some("p3")).unwrap().size.as_deref(), Some("p3"));
    assert_eq!(cluster.variant(None, Some("small"), None), Ok(domain::lifecycle::PodVariant::default()));
}

fn scramble(value: &mut Value, random: &mut fastrand::Rng) {
    let odd =
        json!([null, true, 0, -1, 1.5, 1e300, u64::MAX, "", " 1Gi ", "é\u{0}", "work", [], [null], {}, {"name": "a"}]);
    let mut children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if children.is_empty() || random.u8(..5) == 0 {
        *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
    } else {
        scramble(children.swap_remove(random.usize(..children.len())), random);
    }
}

#[test]
fn any_config_is_refused_by_field_or_stored_in_a_form_that_is_accepted_unchanged() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..600 {
        let mut payload = full();
        scramble(&mut payload, &mut random);
        match check_as("kubernetes", &payload) {
            Ok(Checked { config, .. }) => {
                assert_eq!(check_as("kubernetes", config.payload()).unwrap().config.document, config.document);
                accepted += 1;
            }
            Err(error) => assert!(error.issues()[0].path.starts_with("config.kubernetes"), "{error}"),
        }
    }
    assert!((30..570).contains(&accepted), "{accepted}");
}

#[test]
fn repos_that_could_not_work_or_would_leak_a_credential_are_refused() {
    let repo = |extra: Value| with(json!({"key": "app", "url": "https://example.com/app", "credentials": "s"}), &extra);
    let pool = |extra: Value| {
        with(json!({"harnessImage": "h", "repoCache": {"image": "git"}, "repos": [repo(json!({}))]}), &extra)
    };
    let listing = |repos: &[Value]| pool(json!({"repos": repos}));
    assert_eq!(notices(&pool(json!({}))), []);
    assert_eq!(notices(&listing(&[repo(json!({"url": "http://example.com/app"}))]))[0].code, "repo_without_tls");
    let large = json!({"image": "git", "resources": {"limits": {"memory": "2Gi"}}});
    let mounted = json!({"volumes": [{"name": "v"}], "volumeMounts": [{"name": "v", "mountPath": "/repos/a"}]});
    for (config, path, words) in [
        (json!({"harnessImage": "h", "repos": [repo(json!({}))]}), "repoCache", "is required"),
        (pool(json!({"harnessImage": ""})), "harnessImage", "is required"),
        (pool(json!({"podSecurity": "restricted"})), "podSecurity", "must be baseline"),
        (listing(&[repo(json!({"url": "https://me:pw@example.com/a"}))]), "repos.0.url", "no credential"),
        (listing(&[repo(json!({"url": "git://example.com/a"}))]), "repos.0.credentials", "cannot be used"),
        (listing(&[json!({"key": "a", "url": "git@example.com:a"})]), "repos.0.credentials", "is required"),
        (listing(&[repo(json!({})), repo(json!({"key": "b"}))]), "repos.1.url", "twice"),
        (listing(&[repo(json!({})), repo(json!({"url": "https://example.com/b"}))]), "repos.1.key", "twice"),
        (pool(json!({"envFrom": [{"secretRef": {"name": "s"}}]})), "envFrom.0", "the Secret of repos.0"),
        (pool(mounted), "volumeMounts.0.mountPath", "which repos uses"),
        (pool(json!({"storage": {"size": "1Gi", "mountPath": "/repos"}})), "storage.mountPath", "already uses"),
    ] {
        assert_one_fault(&config, path, words);
    }
    let too_large = faults(&pool(json!({"repoCache": large, "podResources": {"limits": {"memory": "1Gi"}}})));
    assert!(too_large.iter().any(|fault| fault.starts_with("repoCache.resources.limits.memory")), "{too_large:?}");
}
