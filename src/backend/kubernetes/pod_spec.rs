//! The pod that a run gets.

mod claim;
mod repos;
mod storage;

use std::time::Duration;

use domain::ids::RunId;
use domain::lifecycle::{ClaimRequest, PodVariant};
use kube::fields::Fields;
use kube::names::{
    GIT_DIRECTORY, HARNESS_CONTAINER, HARNESS_DIRECTORY, HARNESS_PROGRAM, MANAGED_BY_LABEL, MANAGER, OWNER_LABEL,
    PORT_VARIABLE, RESERVED_PREFIX, RUN_ANNOTATION, RUN_LABEL, SAFE_TO_EVICT_ANNOTATION, SECRET_VARIABLE,
    SHM_DIRECTORY, WORKDIR_VARIABLE, run_label,
};
use serde_json::{Value, json};

pub use self::claim::claim_manifest;
use self::storage::{SCRATCH_DIRECTORY, needs_scratch_volume, output_limit};
use crate::config::{ClusterConfig, PodSecurity, Resources};

/// A harness takes up to 6 s to end its jobs. The default of 30 s would only hold the slot for one that hangs.
const TERMINATION_GRACE_SECONDS: u32 = 10;

pub struct NewPod<'a> {
    pub name: &'a str,
    pub owner_label: &'a str,
    /// `None` for a warm pod.
    pub run: Option<&'a RunId>,
    pub variant: &'a PodVariant,
    pub harness_secret: &'a str,
    pub lifetime: Duration,
    /// That of a persistent run.
    pub claim: Option<&'a ClaimRequest>,
    /// Those that have the pool's mirrors.
    pub preferred_nodes: &'a [String],
}

pub fn pod_manifest(cluster: &ClusterConfig, pod: &NewPod) -> Value {
    let resources = cluster.resources_of(pod.variant.size.as_deref());
    let installer = cluster.harness_image.as_ref().map(|image| installer(image, &resources));
    let sidecars = cluster.sidecars.iter().map(|container| sidecar(cluster, container));
    let opener = claim::opener(cluster, pod, &resources);
    let cache = cluster.used_repo_cache().map(|cache| repos::sidecar(cluster, cache, pod));
    let init_containers = installer.into_iter().chain(opener).chain(cluster.init_containers.iter().cloned());
    // The cache's sidecar is last, as a proxy among the others may be its way out.
    let before_harness = init_containers.chain(sidecars).chain(cache);
    let spec = json!({
        // A restarted harness would have forgotten its jobs, and could run one twice.
        "restartPolicy": "Never",
        "activeDeadlineSeconds": pod.lifetime.as_secs().max(1),
        "terminationGracePeriodSeconds": TERMINATION_GRACE_SECONDS,
        "enableServiceLinks": false,
        "automountServiceAccountToken": cluster.service_account_name.is_some(),
        "serviceAccountName": cluster.service_account_name,
        "imagePullSecrets": cluster.image_pull_secret_name.as_ref().map(|name| json!([{"name": name}])),
        "securityContext": without_blanks(json!({
            "seccompProfile": {"type": "RuntimeDefault"},
            "fsGroup": claim::fs_group(cluster, pod),
            // Without this, each resume would change the group of every file.
            "fsGroupChangePolicy": pod.claim.map(|_| "OnRootMismatch"),
        })),
        "resources": cluster.pod_resources,
        "nodeSelector": cluster.node_selector,
        "tolerations": cluster.tolerations,
        "affinity": repos::affinity(cluster, pod.preferred_nodes),
        "priorityClassName": cluster.priority_class_name,
        "runtimeClassName": cluster.runtime_class_name,
        "initContainers": before_harness.map(|container| over_defaults(cluster, container)).collect::<Value>(),
        "containers": [over_defaults(cluster, harness(cluster, pod, &resources))],
        "volumes": volumes(cluster).into_iter().chain(claim::volume(pod)).collect::<Value>(),
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata(cluster, pod), "spec": without_blanks(spec)})
}

fn metadata(cluster: &ClusterConfig, pod: &NewPod) -> Value {
    let mut annotations = cluster.annotations.clone();
    // An autoscaler that moves the pod ends its job.
    for (key, value) in [(SAFE_TO_EVICT_ANNOTATION, "false"), ("karpenter.sh/do-not-disrupt", "true")] {
        annotations.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    let mut metadata = json!({"annotations": annotations});
    merge(&mut metadata, owned_metadata(cluster, pod.name, pod.owner_label, pod.run));
    metadata
}

/// What a pod and a claim have in common.
fn owned_metadata(cluster: &ClusterConfig, name: &str, owner_label: &str, run: Option<&RunId>) -> Value {
    let mut labels = cluster.labels.clone();
    labels.insert(OWNER_LABEL.to_owned(), owner_label.to_owned());
    labels.insert(MANAGED_BY_LABEL.to_owned(), MANAGER.to_owned());
    labels.extend(run.map(|run| (RUN_LABEL.to_owned(), run_label(run))));
    let annotations = run.map(|run| json!({RUN_ANNOTATION: run}));
    json!({"name": name, "namespace": cluster.namespace, "labels": labels, "annotations": annotations})
}

fn harness(cluster: &ClusterConfig, pod: &NewPod, resources: &Resources) -> Value {
    let port = cluster.harness_port;
    let mut env = cluster.env.clone();
    // Of two variables with one name, the later counts.
    env.push(json!({"name": PORT_VARIABLE, "value": port.to_string()}));
    env.push(json!({"name": SECRET_VARIABLE, "value": pod.harness_secret}));
    env.extend(output_limit(cluster, resources));
    let mut mounts = cluster.volume_mounts.clone();
    let mut command = cluster.command.clone();
    let working_directory = claim::mount_path(cluster, pod);
    if let Some(path) = working_directory {
        mounts.push(mount(claim::VOLUME, path, false));
        env.push(json!({"name": WORKDIR_VARIABLE, "value": path}));
    }
    if cluster.used_repo_cache().is_some() {
        mounts.extend(repos::harness_mounts(pod));
        env.insert(0, repos::git_config_variable());
    }
    if needs_scratch_volume(cluster) {
        mounts.push(mount("tmp", SCRATCH_DIRECTORY, false));
    }
    if cluster.shm_size.is_some() {
        mounts.push(mount("shm", SHM_DIRECTORY, false));
    }
    if cluster.harness_image.is_some() {
        mounts.push(mount("harness", HARNESS_DIRECTORY, true));
        if command.is_empty() {
            command.push(HARNESS_PROGRAM.to_owned());
        }
    }
    let health_probe = json!({
        "httpGet": {"path": "/health", "port": port},
        "initialDelaySeconds": 1, "periodSeconds": 2, "timeoutSeconds": 2, "failureThreshold": 30,
    });
    without_blanks(json!({
        "name": HARNESS_CONTAINER,
        "image": cluster.image_of(pod.variant),
        "command": command,
        "args": cluster.args,
        "workingDir": working_directory,
        "ports": [{"containerPort": port}],
        "env": env,
        "envFrom": cluster.env_from,
        "resources": resources,
        "volumeMounts": mounts,
        "readinessProbe": cluster.readiness_probe.as_ref().unwrap_or(&health_probe),
        "securityContext": cluster.security_context,
    }))
}

/// The init container that copies the harness into the pod. It gets the harness's `resources`: it ends before the
/// harness starts, so the pod asks for no more, and its quota, limit range and class of service are as without it.
fn installer(image: &str, resources: &Resources) -> Value {
    without_blanks(json!({
        "name": reserved("install"),
        "image": image,
        "command": ["/edgepool-harness", "install", HARNESS_DIRECTORY],
        "resources": resources,
        "volumeMounts": [mount("harness", HARNESS_DIRECTORY, false)],
        "securityContext": {
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
        },
    }))
}

/// An init container that restarts, so that the pod ends when its harness does.
fn sidecar(cluster: &ClusterConfig, container: &Value) -> Value {
    let mut mounts = container.items("/volumeMounts").to_vec();
    for (index, credential) in cluster.git_credentials.iter().enumerate() {
        if container.text("/name") == credential.container {
            mounts.push(mount(&format!("git-{index}"), &format!("{GIT_DIRECTORY}/{}", credential.name), true));
        }
    }
    let mut sidecar = container.clone();
    merge(&mut sidecar, without_blanks(json!({"restartPolicy": "Always", "volumeMounts": mounts})));
    sidecar
}

fn volumes(cluster: &ClusterConfig) -> Vec<Value> {
    let mut volumes = cluster.volumes.clone();
    if needs_scratch_volume(cluster) {
        volumes.push(json!({"name": reserved("tmp"), "emptyDir": {}}));
    }
    if let Some(size) = &cluster.shm_size {
        volumes.push(json!({"name": reserved("shm"), "emptyDir": {"medium": "Memory", "sizeLimit": size}}));
    }
    if cluster.harness_image.is_some() {
        volumes.push(json!({"name": reserved("harness"), "emptyDir": {}}));
    }
    if cluster.used_repo_cache().is_some() {
        volumes.extend(repos::volumes(cluster));
    }
    for (index, credential) in cluster.git_credentials.iter().enumerate() {
        let reader = cluster.sidecars.iter().find(|sidecar| sidecar.text("/name") == credential.container);
        let user = reader.and_then(|sidecar| sidecar.number("/securityContext/runAsUser"));
        // Root owns the files, so any other user needs 0444. Root needs 0400, or ssh rejects the key as too open.
        let mode = if user == Some(0) { 0o400 } else { 0o444 };
        let secret = json!({"secretName": credential.name, "defaultMode": mode});
        volumes.push(json!({"name": reserved(&format!("git-{index}")), "secret": secret}));
    }
    volumes
}

/// What a container states is merged over the hardening, so that stating one field keeps the rest.
fn over_defaults(cluster: &ClusterConfig, container: Value) -> Value {
    let mut merged = json!({"terminationMessagePolicy": "FallbackToLogsOnError"});
    if cluster.pod_security == PodSecurity::Restricted {
        let hardening =
            json!({"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        merge(&mut merged, json!({"securityContext": hardening}));
    }
    merge(&mut merged, container);
    merged
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| match value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        });
    }
    object
}

fn mount(volume: &str, path: &str, read_only: bool) -> Value {
    json!({"name": reserved(volume), "mountPath": path, "readOnly": read_only})
}

fn reserved(name: &str) -> String {
    format!("{RESERVED_PREFIX}{name}")
}

#[cfg(test)]
mod tests;
