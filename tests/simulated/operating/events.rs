//! The event log.

use super::*;

#[test]
fn a_jobs_history_names_who_did_what() {
    let world = World::new();
    let ((ann, ann_token), (bob, bob_token)) = (
        world.named_token("ann", json!({"scopes": ["dispatch"]})),
        world.named_token("bob", json!({"scopes": ["dispatch"]})),
    );
    world.dispatch_as(&ann_token, "a", json!({"spec": {"password": "hunter2-hunter2"}})).expect(202);
    world.pass(secs(10));
    for path in ["/jobs/a", "/jobs/a", "/runs/a"] {
        world.request("DELETE", path).token(&bob_token).send();
    }
    let events = world.events("runId=a&type=job,run.released");
    let seen: Vec<_> = events.iter().map(|event| (text(&event["type"]), event["actor"].as_str())).collect();
    let expected = [
        ("job.dispatched", Some(&*ann)),
        ("job.running", None),
        ("job.stop_requested", Some(&*bob)),
        ("job.ended", None),
        ("run.released", Some(&*bob)),
    ];
    assert_eq!(seen, expected.map(|(name, actor)| (name.to_owned(), actor)));
    assert_eq!((&events[3]["jobId"], &events[3]["data"]["state"]), (&json!("a"), &json!("cancelled")));

    world.delete(&format!("/tokens/{ann}")).expect(204);
    assert_eq!(world.events("type=job.dispatched")[0]["actorName"], "ann");
    assert_eq!(world.events("runId=a&type=JOB,%20Run.Released"), events);
    let all = world.get("/events").text;
    assert!(!all.contains("hunter2") && !all.contains(&ann_token) && !all.contains(crate::cluster::TOKEN), "{all}");
}

#[test]
fn a_change_that_fails_to_commit_has_no_event() {
    let world = World::new();
    world.fail_next_commits(1);
    world.dispatch("a", &json!({})).expect(500);
    assert_eq!(each(&world.events(""), "/type"), ["connection.updated"]);
}

#[test]
fn a_tail_starts_among_the_last_events_that_match() {
    let world = World::new();
    world.submit_all(&["a", "b", "c"]);
    world.pass(secs(10));
    let third = &world.events("")[2]["id"];
    for filter in ["", "type=job", "runId=b", &format!("after={third}")] {
        let all = world.events(filter);
        for count in [0, 1, 2, all.len(), all.len() + 1] {
            let page = world.get(&format!("/events?{filter}&tail={count}")).expect(200);
            assert_eq!(page["events"], json!(all[all.len().saturating_sub(count)..]), "{filter} {count}");
        }
    }
    let held = world.request("GET", "/events?tail=0&wait=55&type=job.dispatched").start();
    world.submit("d");
    assert_eq!(held.reply().unwrap()["events"][0]["jobId"], "d");
}

#[test]
fn pages_lose_and_repeat_nothing_and_a_wait_ends_at_the_next_match() {
    let world = World::new();
    world.submit_all(&["a", "b", "c"]);
    world.pass(secs(10));
    let (mut paged, mut cursor) = (Vec::new(), String::new());
    for _ in 0..10 {
        let page = world.get(&format!("/events?limit=4&after={cursor}")).expect(200);
        paged.extend(page["events"].as_array().unwrap().clone());
        cursor = text(&page["nextCursor"]);
    }
    assert_eq!((paged.len() > 8, &paged), (true, &world.events("")));

    let held = world.request("GET", &format!("/events?after={cursor}&wait=55&type=run.released")).start();
    world.submit("d");
    world.pass(secs(10));
    assert!(!held.is_over());
    world.delete("/runs/b").expect(204);
    assert!(held.is_over());
    assert_eq!(each(held.finish()["events"].as_array().unwrap(), "/runId"), ["b"]);
}

#[test]
fn a_cursor_still_works_after_every_event_has_expired() {
    let world = World::new();
    world.start("a", &brief(1));
    world.pass(secs(60));
    let cursor = text(&world.get("/events")["nextCursor"]);
    world.pass(secs(9 * 86_400));
    assert_eq!(world.events(""), [] as [Value; 0]);
    world.submit("b");
    assert_eq!(world.events(&format!("after={cursor}&type=job")).len(), 1);
}

#[test]
fn reading_needs_the_scope_read_and_a_pinned_token_sees_only_its_run() {
    let world = World::new();
    world.submit_all(&["mine", "other"]);
    let read = |token: &str, query: &str| world.request("GET", &format!("/events?{query}")).token(token).send();
    read(&world.token(json!({"scopes": ["dispatch"]})), "").expect_error(403, "missing_scope");
    let pinned = world.token(json!({"scopes": ["read"], "runId": "mine"}));
    let runs = each(read(&pinned, "").expect(200)["events"].as_array().unwrap(), "/runId");
    assert!(!runs.is_empty() && runs.iter().all(|run| run == "mine"), "{runs:?}");
    read(&pinned, "runId=other").expect_error(403, "token_pinned");
}

#[test]
fn a_mistyped_type_is_refused_with_the_right_one() {
    let refusal = World::new().get("/events?type=job.endd").expect_error(400, "invalid_input");
    assert_mentions(&refusal["error"]["message"], "did you mean job.ended?");
}

#[test]
fn an_apply_is_recorded_before_it_starts_and_when_it_ends() {
    let world = World::new();
    let object =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "hunter2"}});
    world.post("/apply", json!({"objects": [object], "applyId": "one", "timeoutMs": 1000})).expect(200);
    let events = world.events("type=apply");
    assert_eq!(each(&events, "/type"), ["apply.started", "apply.ended"]);
    assert_eq!((&events[1]["actor"], &events[1]["data"]["applyId"]), (&json!("admin"), &json!("one")));
    assert!(events[1]["data"]["error"].is_string() && !events[1].to_string().contains("hunter2"), "{}", events[1]);
}
