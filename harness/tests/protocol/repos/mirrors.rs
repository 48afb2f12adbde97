use std::fs;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use super::node::{Node, Pod, assert_failed, git};
use crate::harness::eventually;

#[test]
fn pods_that_wait_for_one_clone_share_one_fetch() {
    let node = Node::new();
    node.write("hold", "");
    let first = node.pod();
    eventually(|| node.path("calls").exists().then_some(()));
    let pods: Vec<_> = (0..4).map(|_| node.pod()).collect();
    for pod in &pods {
        eventually(|| {
            (pod.status(&Value::Null)["message"] == "the repository app is being cloned to the node").then_some(())
        });
    }
    node.remove("hold");
    let _ready: Vec<_> = pods.into_iter().chain([first]).map(Pod::ready).collect();
    // The clone began before the others did, so it may lack a commit that their runs need.
    assert_eq!((node.count("clone --mirror"), node.count("fetch")), (1, 1));
}

#[test]
fn a_failed_clone_fails_the_start_and_a_failed_fetch_gives_a_notice() {
    let node = Node::new();
    node.write("down", "");
    assert_failed(&node.pod().settled(&Value::Null), "clone", "app could not be cloned: the server is down");
    node.remove("down");
    let known = node.pod().check_out("main")["commit"].take();
    let unknown = node.commit("later");
    node.write("down", "");
    let stale = node.pod().check_out("main");
    assert_eq!(stale["commit"], known);
    assert!(stale["notices"][0].as_str().unwrap().contains("may be stale, as its fetch failed: the server is down"));
    assert_failed(&node.pod().check_out(&unknown), "unknown-ref", "may be stale");
}

#[test]
fn a_killed_clone_or_fetch_does_not_harm_the_next() {
    let node = Node::new();
    let kill_in_calls = |count| {
        node.write("calls", "");
        node.write("hold", "");
        let mut pod = node.pod();
        eventually(|| (node.read("calls").lines().count() == count).then_some(()));
        eventually(|| pod.status(&Value::Null)["message"].as_str()?.contains("is being").then_some(()));
        pod.sidecar.kill().unwrap();
        assert_failed(&pod.settled(&Value::Null), "clone", "ended early");
        // A container's end would take git too.
        for call in node.read("calls").lines() {
            let git = Pid::from_raw(call.split(' ').next().unwrap().parse().unwrap()).unwrap();
            kill_process_group(git, Signal::KILL).unwrap();
        }
        node.remove("hold");
    };
    kill_in_calls(1);
    assert!(!node.path("cache/mirrors/h").exists());
    node.write("cache/state/h/tmp/partial/HEAD", "");
    node.pod().ready();
    assert!(!node.path("cache/state/h/tmp/partial").exists());

    kill_in_calls(2);
    let leftovers = ["cache/mirrors/h/refs/heads/main.lock", "cache/mirrors/h/objects/pack/tmp_pack_a"];
    for file in leftovers {
        node.write(file, "");
    }
    let commit = node.commit("later");
    assert_eq!(node.pod().check_out("main"), json!({"state": "ready", "commit": commit, "notices": []}));
    assert!(leftovers.iter().all(|file| !node.path(file).exists()));
}

#[test]
fn an_unlisted_mirror_is_removed_once_no_pod_uses_it() {
    let node = Node::new();
    let (old, mirror) = (node.pod().ready(), node.path("cache/mirrors/h"));
    drop(node.pod_with(&json!({"hash": "unused"})).ready());
    let new = node.pod_with(&json!({"hash": "new"})).ready();
    eventually(|| (!node.path("cache/mirrors/unused").exists()).then_some(()));
    // A pod of the older config leaves the newer mirror too.
    drop(node.pod().ready());
    assert!(mirror.exists() && node.path("cache/mirrors/new").exists());
    drop((old, new));
    let _pod = node.pod_with(&json!({"hash": "new"})).ready();
    eventually(|| (!mirror.exists() && !node.path("cache/state/h/tmp").exists()).then_some(()));
}

#[test]
fn upkeep_merges_packs_and_keeps_the_objects_that_a_run_borrows() {
    let node = Node::new();
    node.pod().ready();
    node.origin("checkout -b doomed");
    node.commit("borrowed");
    let borrower = node.pod();
    borrower.check_out("doomed");
    node.origin("checkout main");
    node.origin("branch -D doomed");
    let packs = || fs::read_dir(node.path("cache/mirrors/h/objects/pack")).unwrap().count();
    for round in 0..18 {
        node.commit(&round.to_string());
        node.pod().ready();
    }
    let before = packs();
    node.commit("last");
    let _pod = node.pod().ready();
    eventually(|| (packs() < before / 2).then_some(()));
    assert_eq!(git(&node.path("cache/mirrors/h"), "branch --list doomed"), "");
    assert_eq!(borrower.git("show HEAD:file"), "borrowed");
}
