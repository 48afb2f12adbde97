//! edgepool gives up on a pod that it cannot delete: an hour after the pod's lifetime, or at once with `force`.

use std::time::Duration;

use serde_json::{Value, json};

use super::{World, assert_mentions};
use crate::cluster::{Fault, NAMESPACE, OTHER_URL, POOL_URL, TOKEN, URL, Verb};
use crate::machine::{Reply, secs};

const LIFETIME: u64 = 600;
const GIVE_UP_TIME: Duration = secs(LIFETIME + 3600);
/// Longer than any backoff.
const MARGIN: Duration = secs(120);

fn limits() -> Value {
    json!({"maxLifetimeSeconds": LIFETIME})
}

impl World {
    fn stored_connections(&self) -> usize {
        self.sql("SELECT 1 FROM connections").len()
    }

    #[track_caller]
    fn expect_sleep(&self) {
        self.take_fetches();
        self.pass(secs(3600));
        assert_eq!((self.fetches().len(), self.is_awake()), (0, false), "calls made, and whether the object is awake");
    }

    /// Checks that edgepool keeps trying until the time is up and then sleeps. Returns the one abandoned pod.
    #[track_caller]
    fn expect_giving_up(&self) -> Value {
        let due = self.now() + GIVE_UP_TIME;
        self.pass(GIVE_UP_TIME / 2);
        self.restart();
        self.pass((GIVE_UP_TIME / 2).saturating_sub(MARGIN));
        let early = self.stats();
        self.pass(MARGIN * 2);
        self.expect_sleep();
        let late = self.stats();
        assert_eq!((&early["abandonedPods"], &late["overdueDeletes"]), (&json!([]), &json!([])));
        let [abandoned] = &late["abandonedPods"].as_array().unwrap()[..] else { panic!("{late}") };
        assert!((due.0..=(due + MARGIN).0).contains(&abandoned["at"].as_i64().unwrap()), "{abandoned}");
        assert_ne!(abandoned["message"].as_str().unwrap(), "");
        abandoned.clone()
    }

    /// With the runs `stuck`, whose pod cannot be deleted, and `free`, whose pod can.
    fn with_a_stuck_pod() -> Self {
        let world = Self::new();
        world.start("stuck", &json!({}));
        world.start("free", &json!({}));
        let name = world.cluster.pod(0).name.clone();
        world.cluster.set_faults(move |call| (call.pod == name).then_some(Fault::Swallowed));
        world
    }

    #[track_caller]
    fn force_delete(&self, path: &str) -> Reply {
        let start = self.now();
        let reply = self.delete(&format!("{path}?force=true")).expect(200);
        assert!(reply.at.since(start) <= secs(16), "it took {:?}", reply.at.since(start));
        reply
    }

    #[track_caller]
    fn expect_only_the_stuck_pod(&self, reply: &Reply) {
        let name = self.cluster.pod(0).name.clone();
        let [listed] = &reply["abandonedPods"].as_array().unwrap()[..] else { panic!("{}", reply.text) };
        assert_eq!(json!([listed["pod"], listed["namespace"]]), json!([name, NAMESPACE]));
        for words in ["kubectl delete pod ", &name, NAMESPACE] {
            assert_mentions(&reply["kubectl"], words);
        }
        assert_eq!(self.cluster.live_pods(), [0]);
    }
}

#[test]
fn a_pod_on_a_dead_cluster_is_abandoned_and_its_credentials_are_erased() {
    let world = World::with(&limits());
    world.start("a", &json!({}));
    world.cluster.kill_address(URL);
    world.delete("/runner-pool/connection").expect(204);
    let abandoned = world.expect_giving_up();
    let name = world.cluster.pod(0).name.clone();
    assert_eq!(json!([abandoned["pod"], abandoned["runId"], abandoned["namespace"]]), json!([name, "a", NAMESPACE]));
    assert_eq!((world.stored_connections(), world.phase("a")), (0, json!("Released")));
}

#[test]
fn a_create_sent_to_a_mistyped_address_is_abandoned_after_the_address_is_corrected() {
    let world = World::with(&json!({"apiServerUrl": OTHER_URL, "maxLifetimeSeconds": LIFETIME}));
    world.cluster.kill_address(OTHER_URL);
    world.submit("a");
    world.pass(secs(5));
    world.connect(&limits(), TOKEN);
    world.delete("/runs/a").expect(204);
    assert_eq!(world.expect_giving_up()["pod"], world.cluster.calls(Verb::Create)[0].pod);
    assert_eq!(world.stored_connections(), 1);
}

#[test]
fn the_releases_of_a_dead_manifest_pool_are_abandoned() {
    let world = World::with_pool(&limits());
    world.submit("a");
    world.pass(secs(5));
    world.cluster.kill_address(POOL_URL);
    world.delete("/runner-pool/connection").expect(204);
    let abandoned = world.expect_giving_up();
    assert_eq!((&abandoned["runId"], &abandoned["namespace"]), (&json!("a"), &Value::Null));
    assert_eq!(world.stored_connections(), 0);
}

#[test]
fn a_deleted_workspace_is_erased_although_its_cluster_never_answered() {
    let world = World::with(&json!({"maxLifetimeSeconds": LIFETIME, "warmPool": [{"size": 2}]}));
    world.cluster.kill_address(URL);
    world.submit("a");
    world.pass(secs(4000));
    world.delete("").expect(204);
    world.pass(GIVE_UP_TIME + MARGIN);
    world.expect_sleep();
    assert_eq!((world.tables(), world.alarm()), (vec![], None));
}

#[test]
fn a_forced_removal_of_the_connection_deletes_the_pods_that_it_can_and_lists_the_rest() {
    let world = World::with_a_stuck_pod();
    let reply = world.force_delete("/runner-pool/connection");
    world.expect_only_the_stuck_pod(&reply);
    assert_eq!(reply["abandonedPods"][0]["runId"], "stuck");
    assert_eq!(world.stored_connections(), 0);
    world.expect_sleep();
    assert_eq!(world.stats()["abandonedPods"], reply["abandonedPods"]);
}

#[test]
fn a_forced_deletion_erases_the_workspace_even_if_it_was_deleted_before() {
    for was_deleted in [false, true] {
        let world = World::with_a_stuck_pod();
        if was_deleted {
            world.delete("").expect(204);
            world.pass(secs(100));
            world.restart();
        }
        world.expect_only_the_stuck_pod(&world.force_delete(""));
        world.expect_sleep();
        assert_eq!((world.tables(), world.alarm()), (vec![], None));
    }
}

#[test]
fn force_abandons_nothing_on_a_healthy_cluster() {
    for path in ["/runner-pool/connection", ""] {
        let world = World::new();
        world.start("a", &json!({}));
        assert_eq!(world.force_delete(path).json, json!({"abandonedPods": []}));
        world.expect_no_pods_within(secs(5));
    }
}

#[test]
fn force_waits_for_deletes_that_are_slow_only_because_there_are_many() {
    let world = World::with(&json!({"maxRuns": 200}));
    world.submit_all(&(0..200).map(|number| number.to_string()).collect::<Vec<_>>());
    world.pass(secs(30));
    world.cluster.state().latency = crate::machine::millis(200);
    let began = world.now();
    assert_eq!(world.delete("/runner-pool/connection?force=true").expect(200).json, json!({"abandonedPods": []}));
    assert!(world.now().since(began) > secs(15));
    world.expect_no_pods_within(secs(30));
}

#[test]
fn a_deleted_workspace_says_how_many_pods_are_left_until_the_last_is_gone() {
    let world = World::with_a_stuck_pod();
    world.get("/deletion").expect_error(404, "not_deleting");
    let manager = world.token(json!({"scopes": ["manage"]}));
    world.request("GET", "/deletion").token(&manager).send().expect_error(403, "missing_scope");
    world.delete("").expect(204);
    assert_eq!(world.get("/deletion").expect(200).json, json!({"podsLeft": 2}));

    world.restart();
    world.pass(secs(45));
    let deletion = world.get("/deletion").expect(200);
    assert_eq!(deletion["podsLeft"], 1);
    assert_mentions(&deletion["problem"], "could not be reached");

    world.cluster.set_faults(|_| None);
    world.pass(MARGIN);
    world.get("/deletion").expect_error(404, "not_deleting");
    assert!(world.tables().is_empty());
}
