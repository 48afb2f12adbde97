//! Rules that span several fields of a cluster's config. Without them, these faults would show only when a job fails.

use kube::fields::Fields;
use kube::names::{GIT_DIRECTORY, HARNESS_DIRECTORY, HARNESS_PROGRAM, SHM_DIRECTORY};
use kube::quantity::Quantity;
use serde_json::Value;

use super::cluster::{ClusterConfig, PodSecurity, Quantities, Resources};
use super::repos::DIRECTORIES as REPO_DIRECTORIES;
use super::rules::Findings;
use super::{PoolLimits, Repo, typed};

/// `path` is that of the payload.
pub fn check(cluster: &ClusterConfig, limits: &PoolLimits, path: &str, findings: &mut Findings) {
    let containers = indexed("initContainers", &cluster.init_containers).chain(indexed("sidecars", &cluster.sidecars));
    let mut review = Review { cluster, containers: containers.collect(), path, findings };
    review.names();
    review.mounts();
    review.resources();
    review.pod_resources();
    review.command();
    review.git_credentials();
    review.repo_credentials();
    review.warm_pool(limits);
    review.security();
}

struct Review<'a> {
    cluster: &'a ClusterConfig,
    /// The init containers and the sidecars, each with its path.
    containers: Vec<(String, &'a Value)>,
    path: &'a str,
    findings: &'a mut Findings,
}

impl Review<'_> {
    fn fault(&mut self, field: &str, message: impl Into<String>) {
        self.findings.fault(&format!("{}.{field}", self.path), message);
    }

    fn unique(&mut self, items: &[(String, &Value)], key: &str) {
        for (position, (at, item)) in items.iter().enumerate() {
            if let Some((first, _)) = items.iter().take(position).find(|(_, other)| other.get(key) == item.get(key)) {
                self.fault(&format!("{at}.{key}"), format!("is already that of {first}"));
            }
        }
    }

    fn names(&mut self) {
        self.unique(&self.containers.clone(), "name");
        self.unique(&indexed("volumes", &self.cluster.volumes).collect::<Vec<_>>(), "name");
        for (at, sidecar) in indexed("sidecars", &self.cluster.sidecars) {
            let port = Some(u64::from(self.cluster.harness_port));
            if sidecar.items("/ports").iter().any(|entry| entry.get("containerPort").and_then(Value::as_u64) == port) {
                self.fault(&format!("{at}.ports"), "holds harnessPort, and a pod's containers share their ports");
            }
        }
    }

    fn mounts(&mut self) {
        let cluster = self.cluster;
        let shm = cluster.shm_size.as_ref().map(|_| (SHM_DIRECTORY, "shmSize"));
        let harness = cluster.harness_image.as_ref().map(|_| (HARNESS_DIRECTORY, "harnessImage"));
        let [repos, cache] = REPO_DIRECTORIES.map(|directory| cluster.used_repo_cache().map(|_| (directory, "repos")));
        self.mounts_of("volumeMounts", &cluster.volume_mounts, &[shm, harness, repos, cache]);
        if let Some(path) = cluster.storage.as_ref().map(|storage| storage.mount_path.as_str()) {
            let own = cluster.volume_mounts.iter().map(|mount| mount.text("/mountPath").trim_end_matches('/'));
            let of_repos = [repos, cache].into_iter().flatten().map(|(directory, _)| directory);
            if own.chain(of_repos).chain([SHM_DIRECTORY, HARNESS_DIRECTORY, "/tmp"]).any(|taken| taken == path) {
                self.fault("storage.mountPath", "is a directory that the pod already uses for something else");
            }
        }
        for (at, container) in self.containers.clone() {
            let reads_git = cluster.git_credentials.iter().any(|git| git.container == container.text("/name"));
            let git = reads_git.then_some((GIT_DIRECTORY, "gitCredentials"));
            self.mounts_of(&format!("{at}.volumeMounts"), container.items("/volumeMounts"), &[git]);
        }
    }

    /// `taken` has the directories that edgepool mounts in this container, each with the field that asks for it.
    fn mounts_of(&mut self, field: &str, mounts: &[Value], taken: &[Option<(&str, &str)>]) {
        self.unique(&indexed(field, mounts).collect::<Vec<_>>(), "mountPath");
        for (at, mount) in indexed(field, mounts) {
            if !self.cluster.volumes.iter().any(|volume| volume.text("/name") == mount.text("/name")) {
                self.fault(&format!("{at}.name"), "must be the name of one of volumes");
            }
            for (directory, owner) in taken.iter().flatten() {
                let below = mount.text("/mountPath").strip_prefix(directory);
                if below.is_some_and(|below| below.is_empty() || below.starts_with('/')) {
                    self.fault(&format!("{at}.mountPath"), format!("is within {directory}, which {owner} uses"));
                }
            }
        }
    }

    fn resources(&mut self) {
        let cluster = self.cluster;
        let own = [("resources", &cluster.resources), ("podResources", &cluster.pod_resources)];
        let own = own.map(|(at, resources)| (at.to_owned(), resources.clone()));
        let others = self.containers.iter().map(|(at, container)| (format!("{at}.resources"), resources_of(container)));
        let cache = cluster.used_repo_cache().map(|cache| ("repoCache.resources".to_owned(), cache.resources.clone()));
        for (at, resources) in own.into_iter().chain(others).chain(cache).collect::<Vec<_>>() {
            for (resource, limit) in &resources.limits {
                if amount(&resources.requests, resource) > amount(&resources.limits, resource) {
                    self.fault(&format!("{at}.requests.{resource}"), format!("is more than its limit of {limit}"));
                }
            }
        }
    }

    /// The apiserver's rules: no container's limit exceeds the pod's, and the requests of those that run together
    /// fit the pod's request, or without one its limit.
    fn pod_resources(&mut self) {
        let cluster = self.cluster;
        let pod = &cluster.pod_resources;
        let default = ("resources.".to_owned(), cluster.resources.clone(), true);
        let sizes = cluster.resources_by_size.keys();
        let sizes = sizes.map(|size| (format!("resourcesBySize.{size}."), cluster.resources_of(Some(size)), true));
        let others = self.containers.iter().map(|(at, own)| (format!("{at}.resources."), resources_of(own), false));
        let cache =
            cluster.used_repo_cache().map(|it| ("repoCache.resources.".to_owned(), it.resources.clone(), false));
        let sidecars = cluster.sidecars.iter().map(resources_of).chain(cache.iter().map(|(_, own, _)| own.clone()));
        let sidecars: Vec<_> = sidecars.collect();
        let all: Vec<_> = std::iter::once(default).chain(sizes).chain(others).chain(cache).collect();
        for (bound, quantities) in [("limits", &pod.limits), ("requests", &pod.requests)] {
            for (resource, most) in quantities {
                let ceiling = format!("podResources.{bound}.{resource}");
                if !matches!(resource.as_str(), "cpu" | "memory") && !resource.starts_with("hugepages-") {
                    self.fault(&ceiling, "cannot be set for a whole pod; move it to resources");
                    continue;
                }
                let most_amount = amount(quantities, resource).unwrap_or_default();
                let beside: u128 = sidecars.iter().map(|sidecar| request(sidecar, resource)).sum();
                for (at, resources, is_harness) in &all {
                    let requested = request(resources, resource);
                    let limit = amount(&resources.limits, resource);
                    let is_over_limit = bound == "limits" && limit > Some(most_amount);
                    let block = match () {
                        () if at.starts_with("resourcesBySize") => "",
                        () if is_over_limit || !resources.requests.contains_key(resource) => "limits.",
                        () => "requests.",
                    };
                    let field = format!("{at}{block}{resource}");
                    if is_over_limit || requested > most_amount {
                        self.fault(&field, format!("is more than {ceiling}, which is {most}"));
                    } else if *is_harness && requested + beside > most_amount {
                        self.fault(&field, format!("with the sidecars' is more than {ceiling}, which is {most}"));
                    }
                }
            }
        }
    }

    fn command(&mut self) {
        let ClusterConfig { harness_image, command, args, .. } = self.cluster;
        let starts_harness = command.iter().chain(args).any(|word| word.contains(HARNESS_PROGRAM));
        if harness_image.is_some() && command.is_empty() && !args.is_empty() {
            self.fault("args", "needs a command, since harnessImage replaces the image's own");
        } else if harness_image.is_some() && !command.is_empty() && !starts_harness {
            self.fault("command", format!("must start {HARNESS_PROGRAM} when harnessImage is set; or leave it out"));
        }
    }

    fn git_credentials(&mut self) {
        let cluster = self.cluster;
        for (index, credential) in cluster.git_credentials.iter().enumerate() {
            let (at, reader) = (format!("gitCredentials.{index}"), &credential.container);
            if !cluster.sidecars.iter().any(|sidecar| sidecar.text("/name") == reader) {
                self.fault(
                    &format!("{at}.container"),
                    format!("must name one of sidecars, and none is called {reader}"),
                );
            }
            if cluster.git_credentials.iter().take(index).any(|earlier| earlier.name == credential.name) {
                self.fault(&format!("{at}.name"), "is listed twice");
            }
            let shared = [("volumes", &cluster.volumes), ("env", &cluster.env), ("envFrom", &cluster.env_from)];
            let shared = shared.into_iter().flat_map(|(field, items)| indexed(field, items));
            let others = self.containers.clone().into_iter().filter(|(_, other)| other.text("/name") != reader);
            for (user, _) in shared.chain(others).filter(|(_, item)| names_secret(item, &credential.name)) {
                self.fault(&user, format!("uses the Secret of {at}, which only the sidecar {reader} may read"));
            }
        }
    }

    fn repo_credentials(&mut self) {
        let cluster = self.cluster;
        let shared = [("volumes", &cluster.volumes), ("env", &cluster.env), ("envFrom", &cluster.env_from)];
        let shared = shared.into_iter().flat_map(|(field, items)| indexed(field, items));
        for (user, item) in shared.chain(self.containers.clone()) {
            let is_used = |repo: &Repo| repo.credentials.as_ref().is_some_and(|secret| names_secret(item, secret));
            if let Some(index) = cluster.repos.iter().position(is_used) {
                self.fault(&user, format!("uses the Secret of repos.{index}, which only the cache's sidecar may read"));
            }
        }
    }

    fn warm_pool(&mut self, limits: &PoolLimits) {
        let cluster = self.cluster;
        for (index, warm) in cluster.warm_pool.iter().enumerate() {
            if cluster.variant(warm.image.as_deref(), None, None).is_err() {
                self.fault(&format!("warmPool.{index}.image"), "must be default, ui, deploy or a key of imageVariants");
            }
            if warm.instance_size.as_ref().is_some_and(|size| !cluster.resources_by_size.contains_key(size)) {
                self.fault(&format!("warmPool.{index}.instanceSize"), "must be a key of resourcesBySize");
            }
        }
        let (pods, max_runs) = (cluster.warm_pool.iter().map(|warm| warm.size).sum::<usize>(), limits.max_runs);
        if pods > max_runs {
            self.fault("warmPool", format!("keeps {pods} pods, and maxRuns allows {max_runs}"));
        }
    }

    /// These are notices and not errors, because the namespace's own PodSecurity level may allow them.
    fn security(&mut self) {
        let cluster = self.cluster;
        let is_restricted = cluster.pod_security == PodSecurity::Restricted;
        let own = cluster.security_context.iter().map(|context| ("securityContext".to_owned(), context));
        let others = self.containers.iter();
        let others =
            others.filter_map(|(at, own)| Some((format!("{at}.securityContext"), own.get("securityContext")?)));
        let weakened = own.chain(others).filter(|(_, context)| {
            let is = |key: &str, value: Value| context.get(key) == Some(&value);
            let is_root = is("runAsNonRoot", false.into()) || is("runAsUser", 0.into());
            is("privileged", true.into()) || is_restricted && (is_root || is("allowPrivilegeEscalation", true.into()))
        });
        let on_host = indexed("volumes", &cluster.volumes).filter(|(_, volume)| volume.get("hostPath").is_some());
        let level = if is_restricted { "restricted" } else { "baseline" };
        for (at, _) in weakened.chain(on_host) {
            let message = format!(
                "{at} breaks the {level} Pod Security Standard: a namespace that enforces it will refuse the pod."
            );
            self.findings.notice("pod_security_weakened", format!("{}.{message}", self.path));
        }
        if cluster.security_context.as_ref().is_some_and(|context| context.get("fsGroup").is_some()) {
            self.fault("securityContext.fsGroup", "is the pod's and not a container's; move it up, beside image");
        }
    }
}

fn indexed<'a>(field: &'a str, items: &'a [Value]) -> impl Iterator<Item = (String, &'a Value)> {
    items.iter().enumerate().map(move |(index, item)| (format!("{field}.{index}"), item))
}

fn resources_of(container: &Value) -> Resources {
    container.get("resources").and_then(|resources| typed(resources).ok()).unwrap_or_default()
}

fn amount(quantities: &Quantities, resource: &str) -> Option<u128> {
    Quantity::parse(quantities.get(resource)?).map(|quantity| quantity.0)
}

/// Kubernetes takes a limit as the request where there is none.
fn request(resources: &Resources, resource: &str) -> u128 {
    amount(&resources.requests, resource).or_else(|| amount(&resources.limits, resource)).unwrap_or_default()
}

fn names_secret(value: &Value, secret: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| names_secret(item, secret)),
        Value::Object(fields) => fields.iter().any(|(key, inner)| {
            let is_reference = matches!(key.as_str(), "secret" | "secretRef" | "secretKeyRef");
            is_reference && [inner.text("/name"), inner.text("/secretName")].contains(&secret)
                || names_secret(inner, secret)
        }),
        _ => false,
    }
}
