//! Runs whose files are in a claim.

use kube::names::OWNER_LABEL;
use serde_json::{Value, json};

use super::{World, assert_mentions, outcome};
use crate::cluster::{Boot, Death, Fault, HarnessBehaviour, NAMESPACE, NO_CLASS, TOKEN, Verb};
use crate::machine::secs;

const DAY: u64 = 86_400;

fn with_storage(mut fields: Value) -> World {
    fields["storage"]["size"] = "1Gi".into();
    World::with(&fields)
}

impl World {
    fn open_persistent(&self, run: &str) {
        let opened = self.put(&format!("/runs/{run}?wait=55"), json!({"options": {"persistent": true}})).expect(202);
        assert_eq!(opened["phase"], "Ready");
    }

    fn pause(&self, run: &str) -> Value {
        self.post(&format!("/runs/{run}/pause?wait=55"), json!({})).expect(200).json
    }

    fn claims_of_pods(&self) -> Vec<String> {
        self.cluster.state().pods.iter().filter_map(|pod| Some(pod.claim_name()?.to_owned())).collect()
    }
}

#[test]
fn a_paused_run_holds_no_slot_lets_the_object_sleep_and_expires() {
    let world = with_storage(json!({"maxRuns": 1, "storage": {"maxPausedSeconds": DAY}}));
    world.open_persistent("r");
    let paused = world.pause("r");
    let until = paused["persistent"]["pausedUntil"].as_i64().unwrap();
    assert_eq!((&paused["phase"], &world.stats()["slots"]["used"]), (&json!("Paused"), &json!(0)));
    world.pass(secs(60));
    assert_eq!(world.alarm().map(|at| at.0), Some(until));
    world.restart();
    let calls = world.cluster.state().calls.len();
    world.pass(secs(DAY - 120));
    assert_eq!(world.cluster.state().calls.len(), calls);
    assert_eq!(world.cluster.live_claims(), [0]);
    world.pass(secs(120));
    assert_eq!((world.phase("r"), world.cluster.live_claims()), (json!("Released"), vec![]));
}

#[test]
fn a_resume_keeps_the_image_and_takes_no_warm_pod() {
    let world = with_storage(json!({"imageUi": "ui:1", "warmPool": [{"size": 1, "image": "ui"}]}));
    world.pass(secs(10));
    world.start("a", &json!({"runId": "r", "options": {"persistent": true, "image": "ui"}}));
    world.dispatch("b", &json!({"runId": "r", "options": {"image": "default"}})).expect_error(409, "volume_in_use");
    world.post("/runs/r/pause", json!({})).expect_error(409, "run_busy");
    world.post("/runs/r/pause?force=true", json!({})).expect(200);
    world.start("c", &json!({"runId": "r", "options": {"requireLiveRun": true}}));
    let [first, second] = ["a", "c"].map(|job| world.cluster.pods_of(job)[0]);
    let (first, second) = (world.cluster.pod(first), world.cluster.pod(second));
    assert_eq!(
        (first.claim_name(), &second.manifest["spec"]["containers"][0]["image"]),
        (second.claim_name(), &json!("ui:1"))
    );
    assert!(first.claim_name().is_some() && first.gone_at.is_some_and(|at| at <= second.created_at));
    // Only a new volume needs opening.
    assert_eq!([&first, &second].map(|pod| pod.manifest["spec"]["initContainers"].is_array()), [true, false]);
}

#[test]
fn a_resume_that_fails_keeps_the_files_and_the_image_that_worked() {
    let world = with_storage(json!({"imageUi": "ui:1"}));
    world.open_persistent("r");
    world.pause("r");
    world.cluster.next_pod(Boot::InvalidImage, HarnessBehaviour::Normal);
    world.dispatch("a", &json!({"runId": "r", "options": {"image": "ui"}})).expect(202);
    assert_eq!(outcome(&world.ended_within(secs(20), "a")), ("failed", "InvalidImage"));
    let resumed = world.post("/runs/r/resume?wait=55", json!({})).expect(202);
    assert_eq!((&resumed["pods"][2]["image"], world.cluster.live_claims()), (&json!("default"), vec![0]));
}

#[test]
fn a_lost_pod_ends_its_job_and_the_run_goes_on_with_its_claim() {
    let world = with_storage(json!({}));
    world.start("a", &json!({"runId": "r", "options": {"persistent": true}}));
    world.cluster.kill(0, Death::OutOfMemory, secs(1));
    assert_eq!(outcome(&world.ended_within(secs(20), "a")), ("lost", "OOMKilled"));
    assert_eq!(world.phase("r"), "Paused");
    world.start("b", &json!({"runId": "r"}));
    let claims = world.claims_of_pods();
    assert_eq!((&claims[0], world.cluster.pods_of("a")), (&claims[1], vec![0]));
    assert_eq!(world.get("/runs/r")["pods"][1]["generation"], 1);
}

#[test]
fn a_pod_whose_create_got_no_answer_has_the_claim_to_itself() {
    let world = with_storage(json!({}));
    world.cluster.fail_next(Verb::Create, Fault::LandsLate(secs(200)));
    world.dispatch("a", &json!({"options": {"persistent": true}})).expect(202);
    world.pass(secs(100));
    world.restart();
    world.pass(secs(150));
    assert_eq!((&world.job("a")["waiting"]["on"], world.claims_of_pods().len()), (&json!("volume"), 1));
    world.pass(secs(70));
    assert_eq!((world.cluster.pods_of("a"), world.cluster.live_pods()), (vec![1], vec![1]));
}

#[test]
fn a_pod_that_was_given_up_still_keeps_the_next_off_the_claim() {
    let world = with_storage(json!({"maxLifetimeSeconds": 100}));
    world.open_persistent("r");
    world.cluster.state().denied.insert(Verb::Delete);
    world.pause("r");
    world.pass(secs(4000));
    world.dispatch("a", &json!({"runId": "r"})).expect(202);
    world.pass(secs(60));
    assert_mentions(&world.job("a")["waiting"]["message"], "is still there");
    world.cluster.kill(0, Death::Vanished, secs(0));
    world.pass(secs(60));
    assert_eq!(world.cluster.pods_of("a"), [1]);
}

#[test]
fn a_claim_that_is_not_bound_yet_is_an_ordinary_wait_for_a_volume() {
    let world = with_storage(json!({}));
    world.cluster.state().lacks_storage_class = true;
    world.dispatch("a", &json!({"options": {"persistent": true}})).expect(202);
    world.pass(secs(1));
    let waiting = world.job("a")["waiting"].take();
    assert_eq!(waiting["on"], "volume");
    assert_eq!(waiting["message"], "the pod is waiting for its claim to get a volume");
    world.cluster.state().claims[0].is_bound = true;
    world.cluster.set_nodes_full(false);
    world.pass(secs(90));
    assert_eq!(outcome(&world.job("a")), ("running", ""));
}

#[test]
fn a_claim_that_cannot_bind_says_why_then_fails_and_is_deleted() {
    let world = with_storage(json!({"startTimeoutSeconds": 60}));
    world.cluster.state().lacks_storage_class = true;
    world.dispatch("a", &json!({"options": {"persistent": true}})).expect(202);
    world.pass(secs(10));
    let waiting = world.job("a")["waiting"].take();
    assert_eq!(waiting["on"], "volume");
    assert_mentions(&waiting["message"], NO_CLASS);
    let job = world.ended_within(secs(70), "a");
    assert_eq!(outcome(&job), ("failed", "ClaimUnbound"));
    assert_mentions(&job["error"], NO_CLASS);
    assert_eq!((world.phase("a"), world.cluster.live_claims()), (json!("Lost"), vec![]));
}

#[test]
fn another_claim_of_the_same_name_is_neither_used_nor_deleted() {
    let world = with_storage(json!({}));
    world.open_persistent("r");
    let name = world.pause("r")["persistent"]["claim"].take();
    world.cluster.terminate_claim(0);
    world.cluster.add_claim(NAMESPACE, json!({"metadata": {"name": name, "labels": {}}}));
    world.dispatch("a", &json!({"runId": "r"})).expect(202);
    assert_eq!(outcome(&world.ended_within(secs(10), "a")), ("failed", "VolumeLost"));
    world.dispatch("b", &json!({"runId": "r"})).expect_error(409, "run_lost");
    world.start("c", &json!({"runId": "r", "options": {"replaceLostPod": true}}));
    assert_eq!((world.cluster.live_claims(), world.claims_of_pods().len()), (vec![1, 2], 2));
    assert_ne!(world.claims_of_pods()[1], name);
}

#[test]
fn a_stray_claim_is_swept_and_a_paused_runs_is_not() {
    let world = with_storage(json!({}));
    world.open_persistent("r");
    world.pause("r");
    let owner = world.cluster.state().claims[0].manifest["metadata"]["labels"][OWNER_LABEL].clone();
    world.cluster.add_claim(NAMESPACE, json!({"metadata": {"name": "stray", "labels": {OWNER_LABEL: owner}}}));
    world.restart();
    world.start("a", &json!({}));
    assert_eq!(world.cluster.live_claims(), [0]);
}

#[test]
fn a_claim_that_does_not_go_is_overdue_and_in_the_end_abandoned() {
    let world = with_storage(json!({"maxLifetimeSeconds": 100}));
    world.open_persistent("r");
    world.cluster.state().claims[0].is_held = true;
    world.delete("/runs/r").expect(204);
    world.pass(secs(70));
    let overdue = world.stats()["overdueDeletes"][0].take();
    assert_eq!((&overdue["kind"], &overdue["runId"]), (&json!("claim"), &json!("r")));
    assert_mentions(&overdue["message"], "finalizers");
    world.pass(secs(4000));
    assert_eq!(world.stats()["abandonedPods"][0]["pod"], overdue["pod"]);
    assert_mentions(&world.delete("/runner-pool/connection?force=true")["kubectl"], "kubectl delete pvc cf-run-r-");
}

#[test]
fn a_paused_run_stays_with_its_claim_when_the_pool_loses_its_storage() {
    let world = with_storage(json!({}));
    world.open_persistent("r");
    world.pause("r");
    world.connect(&json!({}), TOKEN);
    world.put("/runs/new", json!({"options": {"persistent": true}})).expect_error(409, "not_supported");
    world.restart();
    world.start("a", &json!({"runId": "r"}));
    assert_eq!(world.claims_of_pods().len(), 2);
    world.delete("").expect(204);
    world.pass(secs(60));
    assert_eq!((world.cluster.live_claims(), world.tables()), (vec![], vec![]));
}

#[test]
fn the_limit_on_paused_runs_refuses_callers_and_deletes_no_files() {
    let world = with_storage(json!({"idleTimeoutSeconds": 60, "storage": {"maxPausedRuns": 1}}));
    world.open_persistent("a");
    world.open_persistent("b");
    world.pause("a");
    world.post("/runs/b/pause", json!({})).expect_error(409, "too_many_paused");
    world.put("/runs/c", json!({"options": {"persistent": true}})).expect_error(409, "too_many_paused");
    world.pass(secs(90));
    assert_eq!((world.phase("b"), &world.stats()["pausedRuns"]), (json!("Paused"), &json!(2)));
}

#[test]
fn a_run_without_a_claim_is_neither_paused_nor_taken_for_persistent() {
    let world = with_storage(json!({}));
    world.start("r", &json!({}));
    world.post("/runs/r/pause?force=true", json!({})).expect_error(409, "not_persistent");
    world.put("/runs/r", json!({"options": {"persistent": true}})).expect_error(409, "not_persistent");
    world.cluster.state().denied.insert(Verb::CreateClaim);
    world.dispatch("a", &json!({"options": {"persistent": true}})).expect(202);
    let job = world.ended_within(secs(5), "a");
    assert_eq!(outcome(&job), ("failed", "ClaimRejected"));
    assert_mentions(&job["error"], "run the set-up again");
}
