//! A persistent run's claim, and what it adds to the pod.

use domain::ids::RunId;
use serde_json::{Value, json};

use super::{NewPod, mount, owned_metadata, reserved, without_blanks};
use crate::config::{ClusterConfig, PodSecurity, Resources};

pub const VOLUME: &str = "work";
/// Any group will do, as the kubelet adds it to each container's user.
const DEFAULT_FS_GROUP: u32 = 65_532;

pub fn claim_manifest(cluster: &ClusterConfig, name: &str, owner_label: &str, run: Option<&RunId>) -> Value {
    let storage = cluster.storage.as_ref();
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": owned_metadata(cluster, name, owner_label, run),
        "spec": without_blanks(json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage.and_then(|storage| storage.class_name.as_ref()),
            "resources": {"requests": {"storage": storage.map(|storage| &storage.size)}},
        })),
    })
}

pub fn volume(pod: &NewPod) -> Option<Value> {
    Some(json!({"name": reserved(VOLUME), "persistentVolumeClaim": {"claimName": pod.claim?.name}}))
}

pub fn mount_path<'a>(cluster: &'a ClusterConfig, pod: &NewPod) -> Option<&'a str> {
    Some(&cluster.storage.as_ref().filter(|_| pod.claim.is_some())?.mount_path)
}

/// A restricted pod has no root to open its volume with.
pub fn fs_group(cluster: &ClusterConfig, pod: &NewPod) -> Option<u32> {
    let is_needed = pod.claim.is_some() && cluster.pod_security == PodSecurity::Restricted;
    cluster.fs_group.or(is_needed.then_some(DEFAULT_FS_GROUP))
}

/// The init container that lets the image's user, who is unknown here, write to a new volume. Root owns that, and not
/// every kind of volume heeds `fsGroup`.
pub fn opener(cluster: &ClusterConfig, pod: &NewPod, resources: &Resources) -> Option<Value> {
    let path = mount_path(cluster, pod).filter(|_| fs_group(cluster, pod).is_none())?;
    pod.claim?.is_new.then(|| {
        without_blanks(json!({
            "name": reserved("chmod"),
            "image": cluster.image_of(pod.variant),
            "command": ["chmod", "0777", path],
            "resources": resources,
            "volumeMounts": [mount(VOLUME, path, false)],
            "securityContext": {
                "runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": ["FOWNER"]},
            },
        }))
    })
}
