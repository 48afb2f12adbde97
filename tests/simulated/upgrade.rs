//! What a released edgepool stored must be fully readable in every later one.
//!
//! `tests/fixtures/storage/` has a dump of each released format, which is never edited. Beside it are the answers
//! that its own code gave, and the calls that brought the model cluster into the state that the dump expects.
//! After adding a migration: `cargo test --test simulated -- --ignored dump_the_current_format`.

use std::fs;
use std::path::{Path, PathBuf};

use domain::time::Timestamp;
use edgepool::store::schema;
use host::{FetchRequest, SqlValue};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Verb};
use crate::machine::{Machine, secs};
use crate::stories::{World, outcome};

const RECORDED_PATHS: [&str; 20] = [
    "/runs/paused",
    "/e2b/sandboxes",
    "/jobs?label=team=a&q=unn",
    "/events?type=token,job.ended",
    "/trusts",
    "/webhooks",
    "/runs?createdBy=test",
    "/runner-pool/drain",
    "",
    "/tokens",
    "/runner-pool/connection",
    "/runs",
    "/jobs/ended?after=0",
    "/jobs/stopped",
    "/jobs/running?after=0",
    "/jobs/low",
    "/jobs/high",
    "/runs/ended/logs",
    "/admission/v1/status?executionId=agent&inferenceRequestId=granted",
    "/admission/v1/status?executionId=agent&inferenceRequestId=waiting",
];

fn fixture(format: usize, extension: &str) -> PathBuf {
    PathBuf::from(format!("{}/tests/fixtures/storage/format-{format}.{extension}", env!("CARGO_MANIFEST_DIR")))
}

fn answer(machine: &Machine, path: &str) -> Value {
    let reply = machine.get(path).expect(200);
    if reply.json.is_null() { reply.text.into() } else { reply.json }
}

fn texts(machine: &Machine, query: &str) -> Vec<String> {
    let text = |value| if let SqlValue::Text(text) = value { text } else { panic!("{query} gave {value:?}") };
    machine.sql(query).into_iter().flatten().map(text).collect()
}

pub fn dump(machine: &Machine) -> String {
    // The search indexes are dumped empty, as a search first indexes whatever they lack.
    let schema = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT GLOB '*_search_*'";
    let mut statements = texts(machine, schema);
    for table in machine.tables().into_iter().filter(|table| !table.contains("_search")) {
        let columns = texts(machine, &format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')"));
        let values = columns.join(" || ', ' || ");
        statements
            .extend(texts(machine, &format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}")));
    }
    statements.join(";\n") + ";\n"
}

pub fn load(machine: &Machine, dump: &Path) {
    for statement in fs::read_to_string(dump).unwrap().split_terminator(";\n") {
        machine.sql(statement);
    }
}

#[test]
#[ignore = "writes a fixture"]
fn dump_the_current_format() {
    let world = World::with(&json!({"maxRuns": 2, "recordCommands": true, "storage": {"size": "1Gi"}}));
    let token = world.token(json!({"scopes": ["dispatch"], "maxRuns": 1, "maxPriority": 100}));
    let trust =
        json!({"issuer": "https://id.example.com", "audience": "a", "claims": {"sub": "s"}, "scopes": ["read"]});
    world.post("/trusts", trust).expect(201);
    world.post("/webhooks", json!({"url": "https://hooks.example.com/", "events": ["drain"]})).expect(201);
    world.post("/e2b/sandboxes?sandboxId=paused", json!({"autoPause": true, "metadata": {"a": "b"}})).expect(201);
    world.post("/runs/paused/pause?wait=55", json!({})).expect(200);
    let once = |spec: Value, base: i64| json!({"spec": spec, "priority": {"base": base}, "options": {"releaseWhenDone": true}});
    world.start("ended", &once(json!({"seconds": 4, "entries": 3}), 0));
    world.start("stopped", &once(json!({}), 0));
    world.delete("/jobs/stopped").expect(200);
    world.expect_no_pods_within(secs(60));
    let mut running = once(json!({"seconds": 100, "entries": 3, "command": ["make"]}), 0);
    (running["jobId"], running["kind"], running["labels"]) = ("running".into(), "exec".into(), json!({"team": "a"}));
    world.request("POST", "/jobs").token(&token).json(running).send().expect(202);
    world.pass(secs(20));
    world.dispatch("starting", &once(json!({"seconds": 1}), 0)).expect(202);
    world.dispatch("low", &once(json!({"seconds": 1, "secret": "sealed in the dump"}), 0)).expect(202);
    world.dispatch("high", &once(json!({"seconds": 1}), 500)).expect(202);
    world.put("/admission/resources/gpu", json!({"backend": "llama", "model": "big", "capacity": 1})).expect(200);
    for id in ["granted", "waiting"] {
        let slot = json!({
            "protocolVersion": 1, "executionId": "agent", "logicalAgentId": "agent", "provider": "llama", "model": "big",
            "inferenceRequestId": id,
        });
        world.post("/admission/v1/request", slot).expect(200);
    }
    world.pass(crate::machine::millis(200));

    let answers: Value = RECORDED_PATHS.into_iter().map(|path| (path, answer(&world, path))).collect();
    let changes = world.fetches().into_iter().filter(|fetch| fetch.method != "GET" || fetch.url.contains("/proxy/jobs")).map(|fetch| {
        let body = fetch.body.clone().map(|body| String::from_utf8(body).unwrap());
        json!({"at": fetch.at, "method": fetch.method.as_str(), "url": fetch.url, "headers": fetch.headers, "body": body})
    });
    let notes =
        json!({"at": world.now(), "token": token, "answers": answers, "clusterCalls": changes.collect::<Value>()});
    let format = schema::WORKSPACE.len();
    assert!(!fixture(format, "sql").exists(), "format {format} has its dump, which must stay as it is");
    fs::write(fixture(format, "sql"), dump(&world)).unwrap();
    fs::write(fixture(format, "json"), format!("{notes:#}\n")).unwrap();
}

/// The workspace and its cluster as they were when the dump was made, with the object about to start.
fn restore(format: usize) -> (World, Value) {
    let notes: Value = serde_json::from_slice(&fs::read(fixture(format, "json")).unwrap()).unwrap();
    let machine = Machine::blank(1);
    let world = World { cluster: Cluster::behind(&machine), machine };
    let pass_to = |time: &Value| world.pass(Timestamp(time.as_i64().unwrap()).since(world.now()));
    for call in notes["clusterCalls"].as_array().unwrap() {
        pass_to(&call["at"]);
        let text = |key: &str| call[key].as_str().map(str::to_owned);
        let request = FetchRequest {
            headers: serde_json::from_value(call["headers"].clone()).unwrap(),
            body: text("body").map(String::into_bytes),
            chunked: true,
            ..FetchRequest::new(text("method").unwrap().parse().unwrap(), text("url").unwrap())
        };
        let sent = world.workspace().host.fetch(request);
        assert!(world.run(sent).unwrap().status < 300, "{call}");
    }
    pass_to(&notes["at"]);
    world.restart();
    load(&world, &fixture(format, "sql"));
    (world, notes)
}

/// Later releases may add fields.
pub fn holds_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| holds_all_of(&now[key], field)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds_all_of(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn every_released_format_opens_whole_and_its_work_goes_on() {
    assert!(fixture(schema::WORKSPACE.len(), "sql").exists(), "the current format has no dump");
    for format in (1..=schema::WORKSPACE.len()).filter(|format| fixture(*format, "sql").exists()) {
        let (world, notes) = restore(format);
        for (path, then) in notes["answers"].as_object().unwrap() {
            let now = answer(&world, path);
            assert!(holds_all_of(&now, then), "format {format}, {path}:\n{then}\n{now}");
        }
        world.request("GET", "/jobs/ended").token(notes["token"].as_str().unwrap()).send().expect(200);

        world.pass(secs(150));
        for id in ["running", "starting", "high", "low"] {
            assert_eq!((outcome(&world.job(id)), world.cluster.pods_of(id).len()), (("done", ""), 1), "{id}");
        }
        let [high, low] = ["high", "low"].map(|id| world.cluster.pods_of(id)[0]);
        assert!(high < low);
        assert_eq!(world.cluster.pod(low).harness.jobs["low"].spec["secret"], "sealed in the dump");
        assert!(world.cluster.live_pods().is_empty());
        if format >= 8 {
            let resumed = world.post("/runs/paused/resume?wait=55", json!({})).expect(202);
            assert_eq!((&resumed["phase"], resumed["expiresAt"].is_i64()), (&json!("Ready"), true));
            assert_eq!(world.cluster.state().claims.len(), 1);
        }
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let (world, _) = restore(schema::WORKSPACE.len());
    let newer = schema::WORKSPACE.len() + 1;
    world.sql(&format!("INSERT INTO migrations VALUES ({newer})"));
    let before = dump(&world);
    world.take_fetches();

    world.workspace().alarm();
    for (method, path) in [("GET", "/runs"), ("PUT", ""), ("DELETE", ""), ("DELETE", "/runs/running")] {
        let refusal = world.request(method, path).send().expect_error(503, "storage_newer");
        assert!(refusal.text.contains(&format!("format {newer}")), "{}", refusal.text);
    }
    world.pass(secs(3600));
    assert_eq!((dump(&world), world.fetches().len()), (before, 0));

    // The release that can read it finds the pods by the alarm alone.
    world.sql(&format!("DELETE FROM migrations WHERE number = {newer}"));
    world.restart();
    world.expect_no_pods_within(secs(300));
}

#[test]
fn a_runs_version_that_format_3_kept_in_a_job_does_not_go_back() {
    let (world, _) = restore(3);
    world.sql("UPDATE jobs SET record = json_set(record, '$.run_version', 50) WHERE id = 'running'");
    assert_eq!(world.get("/runs/running").expect(200)["version"], 50);
}

#[test]
fn every_pod_of_a_workspace_that_was_deleted_in_format_3_is_deleted() {
    let (world, _) = restore(3);
    // Format 3 kept such a run as one row without an id, with all of its pods.
    let stage = json!({"Closing": {"since": world.now(), "is_log_saved": true, "is_delete_accepted": false,
        "is_confirmed": false, "is_late": false}});
    let pods = format!(
        "SELECT json_group_array(json_set(json_extract(record, '$.pods[0]'), '$.stage', json('{stage}'), '$.number', number))
         FROM runs WHERE id IN ('running', 'starting')"
    );
    let record = format!("json_set(record, '$.id', NULL, '$.pods', json(({pods})))");
    world.sql(&format!("UPDATE runs SET id = NULL, phase = NULL, record = {record} WHERE id = 'running'"));
    for statement in ["DELETE FROM runs WHERE id NOT NULL", "DELETE FROM jobs", "UPDATE workspace SET deleted = 1"] {
        world.sql(statement);
    }
    assert_eq!(world.cluster.live_pods().len(), 2);
    // Without a list, neither pod could be found as a stray.
    world.cluster.state().denied.extend([Verb::List, Verb::Watch]);
    world.workspace().alarm();
    world.pass(secs(120));
    assert_eq!((world.cluster.live_pods(), world.tables()), (vec![], vec![]));
}

#[test]
fn a_job_that_format_3_may_have_sent_is_not_sent_again_under_an_escaped_id() {
    for (id, delivery) in [("x/../b", "Accepted"), ("/b", "Accepted"), ("b/.", "Accepted"), ("x/b/", "MaybeSent")] {
        let (world, _) = restore(3);
        let record = format!("json_set(record, '$.id', '{id}', '$.delivery', 'MaybeSent', '$.accepted_at', NULL)");
        world.sql(&format!("UPDATE jobs SET id = '{id}', record = {record} WHERE id = 'running'"));
        world.workspace().alarm();
        let query = format!("SELECT json_extract(record, '$.delivery') FROM jobs WHERE id = '{id}'");
        assert_eq!(texts(&world, &query), [delivery], "{id}");
        if delivery == "Accepted" {
            let job = world.ended_within(secs(60), &domain::text::encode_component(id));
            assert_eq!(outcome(&job), ("failed", "JobForgotten"), "{id}");
        }
    }
}
