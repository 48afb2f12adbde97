//! What a harness reported is stored, and callers can read it in several ways.

use serde_json::{Value, json};

use super::{World, assert_mentions, outcome};
use crate::cluster::{Death, Fault, LISTS, Verb};
use crate::machine::{millis, secs};

fn entries(job: &Value) -> Vec<u64> {
    let lists = LISTS.iter().filter_map(|list| job[list].as_array());
    let mut numbers: Vec<_> = lists.flatten().map(|entry| entry["seq"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_job_that_nobody_polls_is_read_every_thirty_seconds_and_its_entries_outlive_the_pod() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 600, "entries": 600}, "options": {"releaseWhenDone": true}}));
    for _ in 0..7 {
        world.pass(secs(97));
        world.restart();
    }
    let reads = world.cluster.calls(Verb::Read);
    assert!(reads.windows(2).all(|pair| pair[1].at.since(pair[0].at) <= secs(30)));
    assert!(world.cluster.live_pods().is_empty());
    let job = world.job("a?after=0");
    assert_eq!((entries(&job), &job["result"]["summary"]), ((0..600).collect(), &json!("a is done")));
}

#[test]
fn callers_who_poll_together_share_one_read() {
    let world = World::new();
    world.start("a", &json!({"spec": {"entries": 9}}));
    world.pass(secs(10));
    world.cluster.set_faults(|_| Some(Fault::SlowReply(millis(200))));
    let before = world.cluster.calls(Verb::Read).len();
    let polls: Vec<_> = (0..10).map(|_| world.request("GET", "/jobs/a?after=0").start()).collect();
    for poll in polls {
        assert_eq!(entries(&poll.finish().json).len(), 9);
    }
    assert!(world.cluster.calls(Verb::Read).len() - before <= 2);
}

#[test]
fn after_resumes_and_drain_hands_each_entry_out_once() {
    let world = World::new();
    world.start("a", &json!({"spec": {"entries": 6}}));
    world.pass(secs(3));
    let first = world.job("a?drain=true");
    world.pass(secs(3));
    world.restart();
    let since = world.job(&format!("a?after={}", first["version"]));
    assert_eq!([entries(&first), entries(&since)], [[0, 1, 2], [3, 4, 5]]);
    assert_eq!([entries(&world.job("a?drain=true")), entries(&world.job("a?drain=true"))], [vec![3, 4, 5], vec![]]);
    assert_eq!([entries(&world.job("a")).len(), entries(&world.job("a?after=0")).len()], [0, 6]);

    let reader = world.token(json!({"scopes": ["read"]}));
    world.request("GET", "/jobs/a?drain=true").token(&reader).send().expect(403);
}

#[test]
fn max_bytes_defers_entries_and_never_the_result() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 1, "entries": 30, "entryBytes": 500}}));
    world.pass(secs(5));
    let mut drained = Vec::new();
    while drained.len() < 30 {
        let reply = world.get("/jobs/a?drain=true&maxBytes=3000").expect(200);
        assert!(reply.text.len() <= 3000 && reply["result"].is_object() && !entries(&reply.json).is_empty());
        drained.extend(entries(&reply.json));
        assert_eq!(reply["truncated"] == true, drained.len() < 30);
    }
    drained.sort_unstable();
    assert_eq!(drained, (0..30).collect::<Vec<_>>());
}

#[test]
fn entries_past_the_cap_are_counted() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 1, "entries": 10_050}}));
    assert_eq!(world.ended_within(secs(5), "a")["droppedEntries"], 50);
}

#[test]
fn a_result_larger_than_a_row_is_kept_whole() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 1, "resultBytes": 3_500_000}}));
    world.pass(secs(5));
    world.restart();
    assert_eq!(world.job("a")["result"]["custom"].as_str().unwrap().len(), 3_500_000);
}

#[test]
fn a_held_request_ends_with_the_job_or_with_its_time() {
    let world = World::new();
    let start = world.now();
    let accepted = world.post("/jobs?wait=30", json!({"jobId": "a", "spec": {"seconds": 20}})).expect(202);
    assert!(accepted["state"] == "running" && accepted.at.since(start) < millis(1100));
    let early = world.get("/jobs/a?wait=5").expect(200);
    assert_eq!((outcome(&early.json), early.at.since(accepted.at)), (("running", ""), secs(5)));
    let late = world.get("/jobs/a?wait=55").expect(200);
    assert!(late["state"] == "done" && late.at.since(accepted.at) < millis(21_100));
}

#[test]
fn a_poll_that_finds_nothing_new_writes_nothing_and_one_of_an_ended_job_makes_no_call() {
    let world = World::new();
    world.start("a", &json!({"spec": {"seconds": 30}}));
    world.pass(secs(5));
    let written = world.usage().rows_written;
    for _ in 0..20 {
        world.job("a");
    }
    assert_eq!(world.usage().rows_written, written);
    world.pass(secs(60));
    world.take_fetches();
    assert_eq!((outcome(&world.job("a")), world.fetches().len()), (("done", ""), 0));
}

#[test]
fn a_run_shows_its_pod_as_the_cluster_does() {
    let world = World::new();
    world.start("a", &json!({}));
    let run = world.get("/runs/a").expect(200);
    assert_eq!([&run["phase"], &run["pods"][0]["podUID"], &run["pods"][0]["node"]], ["Ready", "uid-0", "node-1"]);
    assert_eq!([&run["jobs"][0]["jobId"], &run["jobs"][0]["state"]], ["a", "running"]);

    let held = world.request("GET", &format!("/runs/a?wait=30&after={}", run["version"])).start();
    world.pass(secs(1));
    assert!(!held.is_over());
    world.cluster.restart_sidecar(0);
    let changed = held.finish();
    let containers = changed["pods"][0]["containers"].as_array().unwrap();
    let sidecar = containers.iter().find(|container| container["name"] == "effector").unwrap();
    assert_eq!([&sidecar["restartCount"], &sidecar["lastTerminated"]["exitCode"]], [1, 2]);
    assert_eq!(changed.at.since(run.at), secs(1));
}

#[test]
fn a_run_s_log_is_empty_then_live_then_the_saved_tail() {
    let world = World::new();
    world.submit("a");
    world.get("/runs/a/logs").expect(204);
    world.pass(secs(2));
    assert_mentions(&world.get("/runs/a/logs").expect(200).text.into(), "listening on 8080");
    world.delete("/runs/a").expect(204);
    world.pass(secs(10));
    assert!(world.cluster.live_pods().is_empty());
    assert_mentions(&world.get("/runs/a/logs").expect(200).text.into(), "last words");
}

#[test]
fn runs_are_listed_newest_first_by_page_and_phase() {
    let world = World::with(&json!({"maxRuns": 2}));
    world.submit_all(&["a", "b", "c"]);
    world.pass(secs(2));
    let ids =
        |page: &Value| page["runs"].as_array().unwrap().iter().map(|run| run["runId"].clone()).collect::<Vec<_>>();
    let first = world.get("/runs?limit=2").json;
    let second = world.get(&format!("/runs?limit=2&cursor={}", first["nextCursor"].as_str().unwrap())).json;
    assert_eq!([ids(&first), ids(&second)], [vec!["c", "b"], vec!["a"]]);
    assert!(second["nextCursor"].is_null());
    assert_eq!(ids(&world.get("/runs?phase=Queued").json), ["c"]);
}

#[test]
fn runs_in_any_of_several_phases_are_listed_in_one_order() {
    let world = World::with(&json!({"maxRuns": 2}));
    world.submit_all(&["a", "b", "c", "d", "e"]);
    world.pass(secs(2));
    world.delete("/runs/b").expect(204);
    world.delete("/runs/e").expect(204);
    world.pass(secs(10));
    let list = |query: &str| {
        let page = world.get(&format!("/runs?{query}")).expect(200);
        let ids: String = page["runs"].as_array().unwrap().iter().map(|run| run["runId"].as_str().unwrap()).collect();
        (ids, page["nextCursor"].as_str().map(str::to_owned))
    };
    assert_eq!(list("phase=Ready,Released").0, "ecba");
    assert_eq!(list("phase=queued&phase=Ready,Queued").0, "dca");
    assert_eq!(list("phase=Ready,Released&runId=b").0, "b");
    let (first, cursor) = list("phase=Ready,Released&limit=2");
    assert_eq!(first, "ec");
    assert_eq!(list(&format!("phase=Ready,Released&limit=2&cursor={}", cursor.unwrap())), ("ba".to_owned(), None));
    assert_mentions(&world.get("/runs?phase=Ready,Busy").expect(400).text.into(), "must be one of Queued");
}

#[test]
fn stats_count_slots_the_queue_starts_and_failures() {
    let world = World::with(&json!({"maxRuns": 1}));
    world.submit_all(&["a", "b", "c"]);
    world.pass(secs(2));
    world.cluster.kill(0, Death::OutOfMemory, secs(0));
    world.pass(secs(3));
    world.restart();
    let stats = world.stats();
    assert_eq!((&stats["slots"], &stats["queue"]["waiting"]), (&json!({"used": 1, "max": 1}), &json!(1)));
    assert_eq!(stats["failures"], json!({"OOMKilled": 1}));
    assert_eq!(stats["startTimes"]["recent"].as_array().unwrap().len(), 2);
    assert!((960..1000).contains(&stats["startTimes"]["p50Ms"].as_u64().unwrap()), "{stats}");
}

#[test]
fn a_listed_run_is_not_idle_while_a_job_older_than_those_shown_runs() {
    let world = World::new();
    world.start("long", &json!({"runId": "r"}));
    for number in 0..21 {
        world.start(&number.to_string(), &json!({"runId": "r", "spec": {"seconds": 0}}));
    }
    world.pass(secs(10));
    assert!(world.get("/runs")["runs"][0]["idleExpiresAt"].is_null());
}

#[test]
fn a_read_that_loads_the_engine_shows_the_end_that_this_brings() {
    let world = World::with(&json!({"maxRuns": 1}));
    world.submit("busy");
    world.dispatch("a", &json!({"options": {"queueTimeoutSeconds": 3}})).expect(202);
    world.restart();
    world.pass(secs(5));
    world.fail_next_commits(1);
    assert_eq!(world.job("a")["failure"]["reason"], "QueueTimeout");
}
