//! Webhooks: at least once, in order, and never in a job's way.

use super::receiver::{HOOKS, Receiver};
use super::*;
use crate::machine::{RequestExt, Served};

fn with_webhook() -> (World, Receiver) {
    let world = World::new();
    let receiver = Receiver::beside(&world.cluster, &world);
    world.post("/webhooks", json!({"url": format!("{HOOKS}/path-secret"), "events": ["job.ended"]})).expect(201);
    (world, receiver)
}

fn webhook(world: &World) -> Value {
    world.get("/webhooks").expect(200)["webhooks"][0].clone()
}

#[test]
fn events_outlast_an_outage_and_restarts_and_come_in_order_under_one_id_each() {
    let (world, receiver) = with_webhook();
    receiver.behave(|_| Some(503));
    world.start("a", &brief(1));
    world.start("b", &brief(5));
    world.pass(secs(3600));
    world.restart();
    world.pass(secs(22 * 3600));
    let failing = webhook(&world);
    assert_mentions(&failing["lastError"]["message"], "HTTP 503");
    assert!(failing["failingSince"].is_number() && failing["nextAttemptAt"].is_number(), "{failing}");
    let attempts = receiver.posts();
    assert!((90..200).contains(&attempts.len()), "{}", attempts.len());
    assert!(attempts.iter().all(|post| post.request.header("webhook-id") == attempts[0].request.header("webhook-id")));
    let last = attempts.last().unwrap();
    assert_eq!(last.request.header("webhook-timestamp"), Some(&*(last.at.0 / 1000).to_string()));

    receiver.behave(|_| Some(204));
    world.restart();
    world.pass(secs(900));
    assert_eq!(each(&receiver.accepted(), "/data/jobId"), ["a", "b"]);
    assert_eq!((&webhook(&world)["failingSince"], &webhook(&world)["droppedEvents"]), (&Value::Null, &json!(0)));
}

#[test]
fn an_attempt_that_a_restart_cuts_off_is_repeated_with_no_request() {
    let world = World::new();
    let receiver = Receiver::beside(&world.cluster, &world);
    world.post("/webhooks", json!({"url": HOOKS, "events": ["token"]})).expect(201);
    receiver.behave(|_| None);
    world.token(json!({"scopes": ["read"]}));
    world.restart();
    receiver.behave(|_| Some(204));
    world.pass(secs(60));
    assert_eq!(each(&receiver.accepted(), "/type"), ["token.created"]);
    world.pass(secs(600));
    assert_eq!((world.alarm(), world.is_awake()), (None, false));
}

#[test]
fn an_event_that_is_refused_for_a_day_is_dropped_and_counted_and_the_next_still_comes() {
    let (world, receiver) = with_webhook();
    receiver.behave(|request| Some(if request.json()["data"]["jobId"] == "a" { 400 } else { 204 }));
    world.start("a", &brief(1));
    world.start("b", &brief(5));
    world.pass(secs(25 * 3600));
    assert_eq!(each(&receiver.accepted(), "/data/jobId"), ["b"]);
    assert_eq!(webhook(&world)["droppedEvents"], 1);
}

#[test]
fn retry_after_is_heeded_a_redirect_is_a_failure_and_410_disables() {
    let (world, receiver) = with_webhook();
    let mut statuses = [429, 302, 410].into_iter();
    receiver.behave(move |_| statuses.next());
    world.start("a", &brief(1));
    world.pass(secs(3600));
    let posts = receiver.posts();
    assert_eq!((posts.len(), posts[1].at.since(posts[0].at)), (3, secs(90)));
    assert_eq!(webhook(&world)["disabled"], true);
}

#[test]
fn receivers_that_hang_delay_no_job_and_leave_room_for_one_that_answers() {
    let accepted_after = |hanging: usize| {
        let (world, receiver) = with_webhook();
        receiver.behave(|request| request.url.contains("path-secret").then_some(204));
        for _ in 0..hanging {
            world.post("/webhooks", json!({"url": HOOKS})).expect(201);
        }
        let start = world.now();
        let job = world.post("/jobs?wait=30", json!({"jobId": "a", "spec": {"seconds": 200}})).expect(202);
        world.pass(secs(220));
        let delivered = receiver.posts().into_iter().find(|post| post.status.is_some()).unwrap();
        assert_eq!(Some(delivered.at.0), world.job("a")["endedAt"].as_i64());
        job.at.since(start)
    };
    assert_eq!(accepted_after(10), accepted_after(0));
}

#[test]
fn the_last_error_says_that_a_dead_receiver_could_not_be_reached() {
    let world = World::new();
    world.on_fetch(|_| Served::fail("Network connection lost."));
    world.post("/webhooks", json!({"url": HOOKS, "events": ["token"]})).expect(201);
    world.token(json!({"scopes": ["read"]}));
    world.pass(secs(5));
    assert_eq!(webhook(&world)["lastError"]["message"], "the receiver could not be reached: Network connection lost.");
}

#[test]
fn a_deleted_webhook_gets_nothing_more() {
    let (world, receiver) = with_webhook();
    receiver.behave(|_| Some(500));
    world.start("a", &brief(1));
    world.pass(secs(30));
    world.delete(&format!("/webhooks/{}", text(&webhook(&world)["id"]))).expect(204);
    let sent = receiver.posts().len();
    world.pass(secs(3600));
    assert_eq!((receiver.posts().len(), &world.get("/webhooks")["webhooks"]), (sent, &json!([])));
}

#[test]
fn the_url_is_sealed_and_outlives_a_rotation_of_the_key() {
    let (world, receiver) = with_webhook();
    assert!(!format!("{}{:?}", world.stored_text(), world.logs()).contains("path-secret"));
    world.rotate_secrets_key();
    world.start("a", &brief(1));
    world.pass(secs(30));
    assert_eq!(receiver.accepted().len(), 1);
    assert!(!world.get("/webhooks").text.contains("whsec_"));
}

#[test]
fn urls_pass_the_policy_when_added_and_at_each_attempt() {
    let world = World::new();
    for url in ["http://hooks.example.com", "https://10.0.0.1/", "https://localhost/", "https://a:b@example.com", "x"] {
        world.post("/webhooks", json!({"url": url})).expect_error(422, "unsafe_url");
    }
    world.post("/webhooks", json!({"url": HOOKS, "events": []})).expect(400);
    let reader = world.token(json!({"scopes": ["read", "dispatch"]}));
    world.request("GET", "/webhooks").token(&reader).send().expect(403);

    world.set_variable("RUNNERS_ALLOW_URL_HOSTS", "10.0.0.1");
    world.post("/webhooks", json!({"url": "https://10.0.0.1/", "events": ["token"]})).expect(201);
    world.set_variable("RUNNERS_ALLOW_URL_HOSTS", "");
    world.token(json!({"scopes": ["read"]}));
    world.pass(secs(5));
    assert_mentions(&webhook(&world)["lastError"]["message"], "private host");
    assert!(world.fetches().is_empty());
}
