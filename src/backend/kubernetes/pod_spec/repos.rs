//! What the repository cache adds to a pod.

use kube::names::{GIT_DIRECTORY, HARNESS_DIRECTORY, HARNESS_PROGRAM, REPO_CACHE_CLAIM, REPO_CACHE_DIRECTORY};
use protocol::repos::{self, DIRECTORY, GIT_CONFIG_FILE, MIRRORS_FOLDER, SETTINGS_VARIABLE, Settings};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{NewPod, merge, mount, reserved, without_blanks};
use crate::config::{ClusterConfig, RepoCache};

/// The sidecar runs as root, which owns the folder that the kubelet makes on the node. It needs no capability.
pub fn sidecar(cluster: &ClusterConfig, cache: &RepoCache, pod: &NewPod) -> Value {
    let mut mounts = vec![
        mount("harness", HARNESS_DIRECTORY, true),
        mount("repos", DIRECTORY, false),
        mount("repos-tmp", "/tmp", false),
        within(mount("repo-cache", REPO_CACHE_DIRECTORY, false), pod.owner_label),
    ];
    let mut listed = Vec::new();
    for (index, repo) in cluster.repos.iter().enumerate() {
        let credentials = repo.credentials.as_ref().map(|_| format!("{GIT_DIRECTORY}/{}", repo.key));
        mounts.extend(credentials.iter().map(|folder| mount(&secret_volume(index), folder, true)));
        let hash = hex::encode(Sha256::digest(&repo.url)).chars().take(32).collect();
        listed.push(repos::Repo { key: repo.key.clone(), url: repo.url.clone(), hash, credentials });
    }
    let settings = json!(Settings { cache: REPO_CACHE_DIRECTORY.to_owned(), repos: listed });
    without_blanks(json!({
        "name": reserved("repos"),
        "image": cache.image,
        "restartPolicy": "Always",
        "command": [HARNESS_PROGRAM, "mirror"],
        // The kubelet would expand `$(NAME)` in a URL.
        "env": [{"name": SETTINGS_VARIABLE, "value": settings.to_string().replace('$', "$$")}],
        "resources": cache.resources,
        "volumeMounts": mounts,
        "securityContext": {
            "runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    }))
}

/// The mirrors have the same path as in the sidecar, because links and checkouts name that path.
pub fn harness_mounts(pod: &NewPod) -> [Value; 2] {
    let mirrors = mount("repo-cache", &format!("{REPO_CACHE_DIRECTORY}/{MIRRORS_FOLDER}"), true);
    [mount("repos", DIRECTORY, true), within(mirrors, &format!("{}/{MIRRORS_FOLDER}", pod.owner_label))]
}

pub fn git_config_variable() -> Value {
    json!({"name": "GIT_CONFIG_SYSTEM", "value": format!("{DIRECTORY}/{GIT_CONFIG_FILE}")})
}

pub fn volumes(cluster: &ClusterConfig) -> impl Iterator<Item = Value> {
    let secrets = cluster.repos.iter().enumerate().filter_map(|(index, repo)| {
        // ssh rejects a key that others can read.
        let secret = json!({"secretName": repo.credentials.as_ref()?, "defaultMode": 0o400});
        Some(json!({"name": reserved(&secret_volume(index)), "secret": secret}))
    });
    let own = [
        json!({"name": reserved("repo-cache"), "persistentVolumeClaim": {"claimName": REPO_CACHE_CLAIM}}),
        json!({"name": reserved("repos"), "emptyDir": {}}),
        json!({"name": reserved("repos-tmp"), "emptyDir": {}}),
    ];
    own.into_iter().chain(secrets)
}

/// The config's affinity, and a preference of the least weight for each node. A term can name only one node.
pub fn affinity(cluster: &ClusterConfig, nodes: &[String]) -> Value {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let mut affinity = json!(cluster.affinity);
    if !nodes.is_empty() {
        let own = affinity.get("nodeAffinity").and_then(|it| it.get(PREFERRED)?.as_array()).cloned();
        let ours = nodes.iter().map(|node| {
            let is_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
            json!({"weight": 1, "preference": {"matchFields": [is_node]}})
        });
        let terms: Vec<_> = own.into_iter().flatten().chain(ours).collect();
        merge(&mut affinity, json!({"nodeAffinity": {PREFERRED: terms}}));
    }
    affinity
}

fn within(mut mount: Value, folder: &str) -> Value {
    merge(&mut mount, json!({"subPath": folder}));
    mount
}

fn secret_volume(index: usize) -> String {
    format!("repo-{index}")
}
