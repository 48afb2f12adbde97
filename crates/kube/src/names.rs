//! The names that edgepool gives in a cluster, and Kubernetes's rules for names.

use domain::ids::RunId;

/// Holds the workspace's random owner id. A pod or claim without it is never used or deleted.
pub const OWNER_LABEL: &str = "edgepool/owner";
/// With the value [`MANAGER`] on every pod, for a NetworkPolicy to select.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "edgepool";
/// As much of the run id as a label can hold.
pub const RUN_LABEL: &str = "cat-factory.runId";
/// The whole run id.
pub const RUN_ANNOTATION: &str = "edgepool/run-id";
/// `false` keeps the cluster autoscaler from moving a pod.
pub const SAFE_TO_EVICT_ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const HARNESS_CONTAINER: &str = "executor";
/// Starts the name of every volume and helper container that edgepool adds.
pub const RESERVED_PREFIX: &str = "edgepool-";
pub const PORT_VARIABLE: &str = "PORT";
pub const SECRET_VARIABLE: &str = "HARNESS_SHARED_SECRET";
/// The reference harness fails to start if it cannot write to the folder that this names.
pub const WORKDIR_VARIABLE: &str = "HARNESS_WORKDIR";
/// Where `harnessImage` puts the harness, and the program's path there.
pub const HARNESS_DIRECTORY: &str = "/edgepool";
pub const HARNESS_PROGRAM: &str = "/edgepool/edgepool-harness";
pub const SHM_DIRECTORY: &str = "/dev/shm";
/// Holds a directory for each of `gitCredentials`.
pub const GIT_DIRECTORY: &str = "/run/edgepool/git";
/// The claim of `deploy/repo-cache.yaml`, and where a pod mounts its workspace's folder of it.
pub const REPO_CACHE_CLAIM: &str = "edgepool-repos";
pub const REPO_CACHE_DIRECTORY: &str = "/run/edgepool/repo-cache";

const MAX_LABEL_BYTES: usize = 63;
const MAX_SUBDOMAIN_BYTES: usize = 253;

/// The value of [`RUN_LABEL`].
pub fn run_label(run: &RunId) -> String {
    let is_edge = |c: char| !c.is_ascii_alphanumeric();
    let safe = run.as_str().trim_start_matches(is_edge).chars().map(|c| if is_label_char(c) { c } else { '-' });
    safe.take(MAX_LABEL_BYTES).collect::<String>().trim_end_matches(is_edge).to_owned()
}

/// The rule for namespaces, containers and volumes.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && is_dns_part(text)
}

/// The rule for most other objects.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN_BYTES && text.split('.').all(is_dns_part)
}

/// The rule for the keys of labels and annotations, and for resources: `name` or `example.com/name`.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    let is_edge = |c: char| !c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL_BYTES && text.chars().all(is_label_char) && text.trim_matches(is_edge) == text
}

fn is_dns_part(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

#[cfg(test)]
mod tests {
    use domain::lifecycle::pod_name;

    use super::*;

    fn run(id: &str) -> RunId {
        RunId::try_from(id.to_owned()).unwrap()
    }

    #[test]
    fn a_run_label_cut_at_a_dash_stays_valid() {
        assert_eq!(run_label(&run(&format!("{}-tail", "a".repeat(62)))), "a".repeat(62));
        assert_eq!(run_label(&run("/Ex_42 b/")), "Ex_42-b");
    }

    #[test]
    fn every_run_id_gives_a_valid_name_and_label() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "aZ9-_./ é運İ".chars().collect();
        for _ in 0..2000 {
            let text: String = (0..random.usize(3..120)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            assert!(is_dns_label(&pod_name(Some(&run(&text)), [0; 8])), "{text}");
            assert!(is_label_value(&run_label(&run(&text))), "{text}");
        }
    }

    #[test]
    fn names_follow_the_rules_of_kubernetes() {
        for good in ["a", "A_b.c", "kubernetes.io/os", OWNER_LABEL, RUN_LABEL, RUN_ANNOTATION] {
            assert!(is_qualified_name(good), "{good}");
        }
        for bad in ["", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "-a", "a b", &"a".repeat(64)] {
            assert!(!is_qualified_name(bad), "{bad}");
        }
        assert!(is_label_value("") && is_dns_subdomain("a.b") && !is_dns_label("a.b") && !is_dns_label("a-"));
    }
}
