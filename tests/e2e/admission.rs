//! The admission protocol under contention, across a crash.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Client, Worker, eventually, merged};

const CLIENTS: usize = 200;
const CAPACITY: usize = 8;

/// What the clients themselves see. A slot counts from the grant's arrival until its release is sent.
#[derive(Clone, Debug, Default)]
struct Scene {
    held: BTreeSet<u64>,
    most_held: usize,
    finished: usize,
    has_restarted: bool,
}

/// Repeats a call that the crash cut off. Every call of the protocol is safe to repeat.
fn call(client: &Client, method: &str, path: &str, body: &str) -> Value {
    let send = || {
        let mut response = client.open(method, path, body.as_bytes())?;
        Ok::<_, ureq::Error>((response.status(), response.body_mut().read_to_string()?))
    };
    let (status, text) = eventually(send, Result::is_ok).unwrap();
    assert_eq!(status, 200, "{text}");
    serde_json::from_str(&text).unwrap()
}

fn contend(client: &Client, execution: &str, scene: &Mutex<Scene>) {
    let post = |path, fields: Value| {
        let body = merged(json!({"protocolVersion": 1, "executionId": execution}), &fields);
        call(client, "POST", path, &body.to_string())["outcome"].take()
    };
    let ask = json!({"inferenceRequestId": "one", "logicalAgentId": "agent", "provider": "llama", "model": "big"});
    let mut standing = post("/request", ask);
    while standing["status"] == "queued" {
        thread::sleep(Duration::from_millis(10 * standing["position"].as_u64().unwrap()));
        let path = format!("/status?inferenceRequestId=one&executionId={execution}");
        standing = call(client, "GET", &path, "")["status"].take();
    }
    assert_eq!(standing["status"], "admitted", "{standing}");

    let slot = standing["admitted"]["slot"].as_u64().unwrap();
    {
        let mut scene = scene.lock().unwrap();
        assert!(scene.held.insert(slot), "slot {slot} was granted twice");
        scene.most_held = scene.most_held.max(scene.held.len());
    }
    // However fast the machine, all slots fill up once, and the crash finds holders and waiters.
    let may_finish = |now: &Scene| now.most_held >= CAPACITY && (now.has_restarted || now.finished < CLIENTS * 2 / 3);
    eventually(|| scene.lock().unwrap().clone(), may_finish);
    thread::sleep(Duration::from_millis(30));
    scene.lock().unwrap().held.remove(&slot);
    post("/release", json!({"admitted": standing["admitted"], "outcome": {"state": "COMPLETED"}}));
    scene.lock().unwrap().finished += 1;
}

#[test]
fn two_hundred_clients_share_eight_slots_across_a_crash_and_all_finish() {
    let mut worker = Worker::with(&[]);
    let workspace = worker.workspace();
    let resource = json!({"backend": "llama", "model": "big", "capacity": CAPACITY, "maxQueue": CLIENTS});
    workspace.put("/admission/resources/gpu", &resource).expect(200);
    let scene = &Mutex::new(Scene::default());
    thread::scope(|threads| {
        for execution in (0..CLIENTS).map(|number| format!("execution-{number}")) {
            let token = json!({"name": execution, "scopes": ["admission"], "executionId": execution});
            let token = workspace.post("/tokens", &token).expect(201);
            let client = workspace.under("/admission/v1").with_token(token["token"].as_str().unwrap());
            threads.spawn(move || contend(&client, &execution, scene));
        }
        eventually(|| scene.lock().unwrap().finished, |finished| *finished >= CLIENTS / 2);
        worker.start();
        scene.lock().unwrap().has_restarted = true;
    });
    assert_eq!(scene.lock().unwrap().most_held, CAPACITY);
    let totals = workspace.get("/admission/resources/gpu").expect(200);
    let counts = ["completedCount", "busySlots", "queueDepth"].map(|name| totals[name].clone());
    assert_eq!(counts, [CLIENTS, 0, 0], "{totals:#}");
}

#[test]
fn a_lease_expires_by_the_alarm_after_a_crash() {
    let mut worker = Worker::with(&[]);
    let workspace = worker.workspace();
    workspace
        .put("/admission/resources/gpu", &json!({"backend": "b", "model": "m", "capacity": 1, "leaseMs": 1500}))
        .expect(200);
    let ask = json!({"protocolVersion": 1, "executionId": "e", "logicalAgentId": "a", "provider": "b", "model": "m"});
    assert_eq!(workspace.post("/admission/v1/request", &ask).expect(200)["outcome"]["status"], "admitted");
    worker.start();
    // Any request would collect the lease itself, so only the log is read.
    eventually(|| worker.logs(), |logs| logs.contains("LeaseExpired"));
    assert_eq!(workspace.get("/admission/resources/gpu").expect(200)["interruptedCount"], 1);
}
