use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::node::{Node, URL, assert_failed, git};

#[test]
fn a_checkout_is_a_clean_clone_that_borrows_its_objects() {
    let node = Node::new();
    node.write(&format!("origin/{}/é \"b\"", "long".repeat(50)), "deep");
    node.write("origin/tool", "#!/bin/sh");
    fs::set_permissions(node.path("origin/tool"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("../outside", node.path("origin/link")).unwrap();
    let commit = node.commit("second");
    let pod = node.pod();
    assert_eq!(pod.settled(&json!({"repo": "app"})), json!({"state": "ready", "commit": commit, "notices": []}));
    // Unlike `status`, this does not mend the index first.
    assert_eq!(pod.git("diff-index --name-only HEAD"), "");
    assert_eq!(pod.git("status --short --branch"), "## main...origin/main");
    assert_eq!(pod.git("remote get-url origin"), URL);
    assert!(pod.git("count-objects --verbose").contains("count: 0\nsize: 0\nin-pack: 0"));
    assert_eq!(git(&pod.shared.path().join("app"), "rev-parse HEAD"), commit);

    // An edit of the same size is seen, and a repeated request does not undo it.
    fs::write(pod.work().join("file"), "edited").unwrap();
    assert_eq!(pod.status(&json!({"repo": "app"}))["commit"], commit);
    assert_eq!(pod.git("status --short"), "M file");
}

#[test]
fn a_ref_is_a_branch_a_tag_a_commit_or_a_full_name() {
    let node = Node::new();
    let first = node.origin("rev-parse HEAD");
    for line in ["tag --annotate --message=v v1", "branch topic/a", "tag both", "checkout --detach"] {
        node.origin(line);
    }
    let proposed = node.commit("proposed");
    for line in ["update-ref refs/pull/7/head HEAD", "branch both", "checkout main"] {
        node.origin(line);
    }
    for (git_ref, commit, branch) in [
        ("topic/a", first.as_str(), "topic/a"),
        ("refs/heads/main", &first, "main"),
        ("v1", &first, ""),
        (first.get(..10).unwrap(), &first, ""),
        ("refs/pull/7/head", &proposed, ""),
        ("both", &proposed, "both"),
    ] {
        let pod = node.pod();
        assert_eq!(pod.check_out(git_ref)["commit"], commit, "{git_ref}");
        assert_eq!((pod.git("branch --show-current").as_str(), pod.git("status --short").as_str()), (branch, ""));
    }
    for git_ref in ["mian", "--help", "main~0", &"0".repeat(40)] {
        assert_failed(&node.pod().check_out(git_ref), "unknown-ref", &format!("no branch, tag or commit {git_ref}"));
    }
    assert_failed(&node.pod().settled(&json!({"repo": "other"})), "checkout", "no repository other");
}

#[test]
fn a_remote_tracking_name_is_refused_with_the_name_of_its_branch() {
    let node = Node::new();
    for (git_ref, hint) in [
        ("origin/main", "; in the mirror, that branch is called main"),
        ("refs/remotes/origin/main", "; in the mirror, that branch is called main"),
        ("origin/none", ""),
    ] {
        let message = format!("the repository app has no branch, tag or commit {git_ref}{hint}");
        assert_eq!(node.pod().check_out(git_ref)["message"], message);
    }
}

#[test]
fn a_warm_pod_finds_a_later_commit_and_a_new_default_branch() {
    let node = Node::new();
    let pod = node.pod().ready();
    node.origin("checkout -b trunk");
    let commit = node.commit("later");
    assert_eq!(pod.settled(&json!({"repo": "app", "fetchesAgain": true}))["commit"], commit);
    assert_eq!(pod.git("branch --show-current"), "trunk");
}

#[test]
fn a_persistent_checkout_outlives_the_mirror_and_replaces_a_partial_one() {
    let node = Node::new();
    node.commit("second");
    let pod = node.pod();
    for leftover in ["lost+found/a", ".git/index.lock", "file"] {
        fs::create_dir_all(pod.work().join(leftover).parent().unwrap()).unwrap();
        fs::write(pod.work().join(leftover), "").unwrap();
    }
    assert_eq!(pod.settled(&json!({"repo": "app", "isPersistent": true}))["state"], "ready");
    fs::remove_dir_all(node.path("cache")).unwrap();
    assert_eq!(pod.git("status --short"), "");
    pod.git("fsck");
    pod.git("checkout HEAD~");
    assert_eq!(fs::read_to_string(pod.work().join("file")).unwrap(), "first");
}

#[test]
fn another_repository_in_the_working_directory_is_left_alone() {
    let node = Node::new();
    let pod = node.pod();
    pod.git("init");
    assert_failed(&pod.check_out("main"), "checkout", "already holds a repository");
    assert!(!pod.work().join("file").exists());
}
