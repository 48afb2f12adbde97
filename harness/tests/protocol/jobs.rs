//! `/health`, the routes under `/jobs`, and the program's start and end.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use rustix::process::{Signal, kill_process, test_kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Harness, PROGRAM, SECRET, eventually, sh};

#[test]
fn health_names_the_access_headers_that_it_got_without_their_values() {
    let harness = Harness::start();
    assert_eq!(harness.call("GET", "/health", "").1["accessHeaders"], json!([]));
    let headers = "Cf-Access-Client-Secret: hunter2\r\nCookie: a=b; CF_Authorization=hunter2\r\nconnection: close";
    let answer = harness.send_raw(format!("GET /health HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes());
    assert!(answer.contains(r#""accessHeaders":["cf-access-client-secret","cookie"]"#), "{answer}");
    assert!(!answer.contains("hunter2"));
}

#[test]
fn only_health_is_served_without_the_secret() {
    let harness = Harness::start();
    assert_eq!(harness.call_with("", "GET", "/health", "").1["status"], "ok");
    for wrong in ["", "a-shared-secre", "a-shared-secreT"] {
        for (method, path) in [("POST", "/jobs"), ("GET", "/jobs/a"), ("DELETE", "/jobs/a")] {
            assert_eq!(harness.call_with(wrong, method, path, "").0, 401);
        }
    }
    for method in ["GET", "DELETE"] {
        assert_eq!(harness.call(method, "/jobs/a", ""), (404, json!({ "error": "job not found" })));
    }
    assert_eq!(harness.call("GET", "/other", "").0, 404);
}

#[test]
fn output_reaches_the_result_in_order_and_the_log_in_full() {
    let harness = Harness::start();
    // Stdout and stderr are two pipes, so only writes that the harness has seen apart have an order.
    let script =
        "seen() { until grep -q $1 pod.log; do :; done; }; echo out; seen out; echo err >&2; seen err; printf end";
    let view = harness.run("short", sh(script));
    assert_eq!(view["state"], "done");
    assert_eq!(view["result"], json!({ "exitCode": 0, "outputTail": "out\nerr\nend" }));

    let view = harness.run("long", sh("seq 100000"));
    let tail = view["result"]["outputTail"].as_str().unwrap();
    assert!(tail.len() == 16 << 10 && tail.ends_with("\n100000\n"));
    eventually(|| (harness.read("pod.log").lines().count() == 100_002).then_some(()));
}

#[test]
fn jobs_share_files_and_get_their_env_without_the_harness_settings() {
    let harness = Harness::start();
    harness.run("write", sh("mkdir sub; echo kept > sub/file"));
    let script = r#"cat file; echo "$GREETING|$HARNESS_SHARED_SECRET|$PORT""#;
    let view =
        harness.run("read", json!({ "command": ["sh", "-c", script], "cwd": "sub", "env": { "GREETING": "hi" } }));
    assert_eq!(view["result"]["outputTail"], "kept\nhi||\n");
}

#[test]
fn a_job_posted_many_times_at_once_runs_once() {
    let harness = Harness::start();
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| harness.post("once", sh("echo ran >> count")));
        }
    });
    harness.wait_for_end("once");
    assert_eq!(harness.post("once", json!({ "command": "not even valid" }))["state"], "done");
    assert_eq!(harness.read("count"), "ran\n");
}

#[test]
fn a_failure_says_why() {
    let harness = Harness::start();
    for (index, (spec, exit_code, error)) in [
        (sh("exit 3"), 3, "the command exited with code 3"),
        (sh("kill -KILL $$"), 137, "the command was killed by SIGKILL"),
        (json!({ "command": ["no-such-program"] }), 127, "command not found: no-such-program"),
        (json!({ "command": ["make test"] }), 127, r#"use ["sh", "-c", LINE]"#),
        (json!({ "command": ["./pod.log"] }), 126, "cannot run ./pod.log: Permission denied"),
        (json!({ "command": ["ls"], "cwd": "absent" }), 126, "absent is not a directory"),
        (json!({ "command": ["sleep", "600"], "timeoutSeconds": 0.1 }), 143, "the command timed out after 0.1 s"),
    ]
    .into_iter()
    .enumerate()
    {
        let view = harness.run(&index.to_string(), spec);
        assert_eq!((&view["state"], &view["result"]["exitCode"]), (&json!("failed"), &json!(exit_code)), "{view}");
        assert!(view["error"].as_str().unwrap().contains(error), "{view}");
        assert_eq!(view["failureCause"] == "max-duration", error.contains("timed out"));
    }
}

#[test]
fn stop_ends_the_whole_group_even_a_child_that_ignores_sigterm() {
    let harness = Harness::start();
    harness.post("tree", sh(r#"sh -c 'trap "" TERM; echo $$ > pid; exec sleep 600' & wait"#));
    let child = harness.wait_for_pid_file();
    assert_eq!(harness.view("tree"), harness.view("tree"));

    assert_eq!(harness.call("DELETE", "/jobs/tree", "").1["jobId"], "tree");
    assert_eq!(harness.wait_for_end("tree")["error"], "the job was stopped");
    eventually(|| test_kill_process(child).err());
    let stopped = harness.call("DELETE", "/jobs/tree", "");
    let view = harness.call("GET", "/jobs/tree", "").1;
    assert_eq!(stopped, (200, json!({ "jobId": "tree", "state": "failed", "view": view })));
}

#[test]
fn a_job_that_arrives_after_its_stop_is_not_started() {
    let harness = Harness::start();
    let not_found = (404, json!({ "error": "job not found" }));
    assert_eq!(harness.call("DELETE", "/jobs/late%2F1", ""), not_found);

    let late = json!({ "jobId": "late/1", "kind": "exec", "command": ["touch", "ran"] }).to_string();
    let conflict = (409, json!({ "error": "this job was stopped before it arrived, so it was not started" }));
    for _ in 0..2 {
        assert_eq!(harness.call("POST", "/jobs", &late), conflict);
        assert_eq!(harness.call("GET", "/jobs/late%2F1", ""), not_found);
        assert_eq!(harness.call("DELETE", "/jobs/late%2F1", ""), not_found);
    }
    assert_eq!(harness.run("other", sh("test ! -e ran"))["state"], "done");
}

#[test]
fn neither_a_read_nor_a_stop_without_the_secret_blocks_a_later_job() {
    let harness = Harness::start();
    assert_eq!(harness.call("GET", "/jobs/a", "").0, 404);
    assert_eq!(harness.call_with("wrong", "DELETE", "/jobs/a", "").0, 401);
    assert_eq!(harness.run("a", sh("true"))["state"], "done");
}

#[test]
fn a_stop_that_races_its_job_never_leaves_it_running() {
    let harness = Harness::start();
    for id in 0..20 {
        let job = json!({ "jobId": id.to_string(), "kind": "exec", "command": ["sleep", "600"] }).to_string();
        let (post, stop) = thread::scope(|scope| {
            let post = scope.spawn(|| harness.call("POST", "/jobs", &job).0);
            let stop = scope.spawn(|| harness.call("DELETE", &format!("/jobs/{id}"), "").0);
            (post.join().unwrap(), stop.join().unwrap())
        });
        match (post, stop) {
            (202, 200) => assert_eq!(harness.wait_for_end(&id.to_string())["error"], "the job was stopped"),
            statuses => assert_eq!(statuses, (409, 404)),
        }
    }
}

#[test]
fn a_background_process_outlives_its_job_and_is_reaped() {
    let harness = Harness::start();
    let view = harness.run("serve", sh("sleep 600 & echo $! > pid; echo started"));
    assert_eq!(view["result"], json!({ "exitCode": 0, "outputTail": "started\n" }));
    let orphan = harness.wait_for_pid_file();
    kill_process(orphan, Signal::KILL).unwrap();
    eventually(|| test_kill_process(orphan).err());
}

#[test]
fn sigterm_ends_the_jobs_and_exits_cleanly_without_reporting_them_as_failed() {
    let mut harness = Harness::start();
    harness.post("quick", sh("sleep 600"));
    harness.post("slow", sh("trap 'touch ending; sleep 1; exit' TERM; echo $$ > pid; while :; do sleep 1; done"));
    let job = harness.wait_for_pid_file();
    harness.terminate();
    eventually(|| harness.folder.path().join("ending").exists().then_some(()));

    let mut answer = String::new();
    if let Ok(mut stream) = TcpStream::connect(&harness.address) {
        write!(stream, "GET /jobs/quick HTTP/1.1\r\nx-harness-secret: {SECRET}\r\n\r\n").ok();
        stream.read_to_string(&mut answer).ok();
    }
    assert_eq!(answer, "");
    assert!(harness.process.wait().unwrap().success());
    eventually(|| test_kill_process(job).err());
}

#[test]
fn takes_a_chunked_body_and_an_encoded_id_on_one_connection() {
    let harness = Harness::start();
    let secret = format!("x-harness-secret: {SECRET}\r\n");
    let chunks = ["\u{feff}{\"jobId\": \"a/b é?%\",\r\n", r#""kind": "exec", "command": ["true"]}"#, ""]
        .map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len()));
    let post = format!("POST /jobs HTTP/1.1\r\n{secret}Transfer-Encoding: chunked\r\n\r\n{}", chunks.concat());
    let get = format!("GET /jobs/a%2Fb%20%C3%A9%3F%25?x=1 HTTP/1.1\r\n{secret}connection: close\r\n\r\n");
    let answers = harness.send_raw((post + &get).as_bytes());
    assert!(answers.starts_with("HTTP/1.1 202") && answers.contains(r#""id":"a/b é?%""#), "{answers}");
}

#[test]
fn bad_requests_are_refused_and_start_nothing() {
    let harness = Harness::start();
    for (body, status, error) in [
        ("{", 400, "invalid JSON"),
        ("[]", 400, "must be a JSON object"),
        (&"[".repeat(10_000), 400, "invalid JSON"),
        (r#"{"jobId": "a", "command": ["true"]}"#, 404, "unknown kind"),
        (r#"{"jobId": "a", "kind": "agent"}"#, 404, r#"serves only "kind": "exec""#),
        (r#"{"kind": "exec", "command": ["true"]}"#, 400, "jobId:"),
        (r#"{"jobId": "a", "kind": "exec", "command": "true"}"#, 400, "command:"),
        (&" ".repeat(5 << 20), 413, "over 4 MiB"),
    ] {
        let answer = harness.call("POST", "/jobs", body);
        assert!(answer.0 == status && answer.1["error"].as_str().unwrap().contains(error), "{answer:?}");
    }
    for request in [
        "hello\r\n\r\n",
        "POST /jobs HTTP/1.1\r\ncontent-length: -1\r\n\r\n",
        &format!("POST /jobs HTTP/1.1\r\nx-harness-secret: {SECRET}\r\ntransfer-encoding: chunked\r\n\r\nxyz\r\n"),
        &format!("POST /jobs HTTP/1.1\r\nx-harness-secret: {SECRET}\r\ntransfer-encoding: chunked\r\n\r\n1\r\nabc\r\n"),
        &format!("GET /health HTTP/1.1\r\nlong: {}\r\n\r\n", "a".repeat(70_000)),
    ] {
        assert!(harness.send_raw(request.as_bytes()).starts_with("HTTP/1.1 400"));
    }
    assert_eq!(harness.call("GET", "/jobs/a", "").0, 404);
}

#[test]
fn an_installed_copy_serves_jobs() {
    let volume = TempDir::new().unwrap();
    assert!(Command::new(PROGRAM).arg("install").arg(volume.path()).status().unwrap().success());
    let harness = Harness::start_command(Command::new(volume.path().join("edgepool-harness")));
    assert_eq!(harness.run("a", sh("true"))["state"], "done");
}

#[test]
fn a_job_runs_even_if_its_caller_disconnects_before_the_answer() {
    let harness = Harness::start();
    let body = json!({ "jobId": "a", "kind": "exec", "command": ["sh", "-c", "echo ran >proof"] }).to_string();
    let head = format!("POST /jobs HTTP/1.1\r\nx-harness-secret: {SECRET}\r\ncontent-length: {}", body.len());
    TcpStream::connect(&harness.address).unwrap().write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    eventually(|| (harness.read("proof") == "ran\n").then_some(()));
}
