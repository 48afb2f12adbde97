//! The frames that the gateway writes before a harness's own.

use protocol::frames::{Kind, MEDIA_TYPE, decode};

use super::*;
use crate::cluster::Death;

const FOLLOW: &str = "GET /jobs/a/output?framed=true&follow=true";

fn harness_frames() -> Vec<u8> {
    [Kind::Stdout.encode(b"hi"), Kind::End.encode(br#"{"state":"done"}"#)].concat()
}

/// One word for each frame: its type, or for JSON the state or the error's reason.
fn words(seen: &Seen) -> Vec<String> {
    let word = |(kind, payload): (Kind, &[u8])| {
        let json: Value = serde_json::from_slice(payload).unwrap_or_default();
        let detail = json["state"].as_str().or(json["error"]["details"]["reason"].as_str());
        detail.map_or(format!("{kind:?}"), |detail| format!("{kind:?}:{detail}"))
    };
    let mut words: Vec<_> = decode(&seen.bytes).map(word).collect();
    words.dedup();
    words
}

fn dispatch(gateway: &Gateway, body: &Value) -> Open {
    gateway.open(ADMIN_TOKEN, "POST /jobs?output=true", &[], Some(&body.to_string()))
}

#[test]
fn a_dispatch_tells_of_its_wait_then_pipes_the_frames_and_has_the_end_recorded() {
    let gateway = Gateway::of(World::with(&json!({"maxRuns": 1})));
    gateway.on_harness(|_| harness(200, harness_frames()).after(secs(1)));
    gateway.start("holder", &json!({}));
    let job = json!({"jobId": "a/é", "spec": {"seconds": 1}});
    let open = dispatch(&gateway, &job);
    gateway.pass(secs(31));
    assert_eq!(open.seen().bytes.rchunks(5).take_while(|frame| *frame == [0; 5]).count(), 2);
    gateway.delete("/runs/holder").expect(204);

    let seen = gateway.finish(&open).expect(202);
    assert_eq!(words(&seen), ["Job:queued", "Heartbeat", "Job:starting", "Job:running", "Stdout", "End:done"][..]);
    assert!(seen.bytes.ends_with(&harness_frames()) && seen.header("content-type") == Some(MEDIA_TYPE));
    assert!(gateway.last_sent().url.ends_with("/output?job=a%2F%C3%A9&follow=true&framed=true"));
    assert_eq!(gateway.get("/runs/a%2F%C3%A9")["jobs"][0]["state"], "done");

    assert_eq!(words(&gateway.finish(&dispatch(&gateway, &job)).expect(200)), ["Job:done", "Stdout", "End:done"]);
}

#[test]
fn a_refused_dispatch_is_an_ordinary_error_and_a_later_failure_is_a_frame() {
    let gateway = Gateway::new();
    gateway
        .finish(&dispatch(&gateway, &json!({"jobId": "a", "runId": "b", "spec": {}})))
        .expect_error(409, "job_id_taken");
    gateway.post("/jobs?output=maybe", json!({"jobId": "b", "spec": {}})).expect_error(400, "invalid_input");

    gateway.on_harness(|_| Served::json(404, &json!({"error": "not found"})));
    let seen = gateway.finish(&dispatch(&gateway, &json!({"jobId": "b", "runId": "a", "spec": {}}))).expect(202);
    assert_eq!(words(&seen).last().unwrap(), "Error:not_supported");
    gateway.send(FOLLOW).expect_error(409, "not_supported");
}

#[test]
fn a_pod_that_ends_before_it_answers_gives_the_jobs_end_and_no_error() {
    for (is_released, end) in [(false, "End:lost"), (true, "End:cancelled")] {
        let (gateway, spec) = (Gateway::of(World::new()), json!({"outputBytes": 10}));
        gateway.start("a", &json!({"spec": spec}));
        gateway.on_harness(|_| Served::hang());
        let job = json!({"jobId": "b", "runId": "a", "spec": spec});
        let opened = [dispatch(&gateway, &job), gateway.open(ADMIN_TOKEN, FOLLOW, &[], None)];
        gateway.pass(secs(1));
        if is_released {
            gateway.delete("/runs/a").expect(204);
        } else {
            gateway.cluster.kill(0, Death::NodeRemoved, secs(0));
        }
        for open in &opened {
            let seen = gateway.finish(open);
            assert_eq!(words(&seen).last().map(String::as_str), Some(end), "{}", seen.text());
        }
    }
}

#[test]
fn nothing_follows_frames_that_were_cut() {
    let gateway = Gateway::new();
    gateway.on_harness(|_| harness(200, &harness_frames()[..9]).then_break());
    let seen = gateway.send(FOLLOW);
    assert_eq!((words(&seen), seen.is_whole), (vec!["Job:running".to_owned(), "Stdout".to_owned()], Some(false)));
    assert!(seen.bytes.ends_with(&harness_frames()[..9]));
}

#[test]
fn a_job_that_has_not_started_has_no_output_yet() {
    let gateway = Gateway::of(World::new());
    gateway.cluster.set_nodes_full(true);
    gateway.submit("a");
    assert_eq!(gateway.send("GET /jobs/a/output").expect(200).text(), "");
    assert_eq!(words(&gateway.send("GET /jobs/a/output?framed=true").expect(200)), ["Job:starting", "End:running"]);
    gateway.send("GET /jobs/a/output?follow=true&wait=3").expect_error(503, "run_not_ready");

    let (id, token) = gateway.new_token(json!({"scopes": ["read"]}));
    let open = gateway.open(&token, FOLLOW, &[], None);
    gateway.delete(&format!("/tokens/{id}")).expect(204);
    assert_eq!(words(&gateway.finish(&open)), ["Job:starting", "Error:invalid_token"]);
    assert!(gateway.outside.sent.borrow().is_empty());
}

#[test]
fn the_object_serves_the_output_that_no_harness_can() {
    let gateway = Gateway::new();
    gateway.cluster.set_nodes_full(true);
    gateway.submit("unsent");
    let waiting = gateway.open(ADMIN_TOKEN, "GET /jobs/unsent/output?framed=true&follow=true", &[], None);
    for run in ["a", "unsent"] {
        gateway.delete(&format!("/runs/{run}")).expect(204);
    }
    gateway.expect_no_pods_within(secs(60));
    gateway.finish(&waiting);
    assert_eq!(gateway.send("GET /jobs/a/output").status, gateway.get("/jobs/a/output").status);
    for job in ["a", "unsent"] {
        assert!(gateway.outside.object_calls.borrow().contains(&format!("/workspaces/test/jobs/{job}/output")));
    }
    assert!(gateway.outside.sent.borrow().is_empty());
}
