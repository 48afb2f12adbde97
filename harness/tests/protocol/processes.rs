//! Which processes a stop ends, why a command could not start, and runs that share a harness.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::test_kill_process;
use serde_json::json;

use crate::client::Answer;
use crate::harness::{Harness, PROGRAM, eventually, sh};

#[cfg(target_os = "linux")]
#[test]
fn a_stop_or_a_timeout_ends_what_left_the_group_and_spares_what_earlier_jobs_left() {
    let harness = Harness::start();
    harness.run("earlier", sh("setsid sleep 600 >/dev/null 2>&1 & echo $! > pid"));
    let script = r#"
        setsid sleep 301 & echo $! > $JOB-session
        (setsid sleep 303 & echo $! > $JOB-orphan)
        setsid env -i sh -c "trap '' TERM; echo \$\$ > $JOB-stubborn; sleep 304" &
        timeout 400 sh -c 'echo $$ > $JOB-group; exec sleep 302'"#;
    harness.post("stopped", json!({ "command": ["sh", "-c", script], "env": { "JOB": "stopped" } }));
    harness.post("late", json!({ "command": ["sh", "-c", script], "env": { "JOB": "late" }, "timeoutSeconds": 5 }));
    let pids = ["stopped", "late"].map(|job| {
        ["session", "orphan", "stubborn", "group"].map(|name| harness.wait_for_pid_in(&format!("{job}-{name}")))
    });
    harness.delete("/jobs/stopped").json();
    assert_eq!(harness.wait_for_end("stopped")["error"], "the job was stopped");
    assert_eq!(harness.wait_for_end("late")["failureCause"], "max-duration");
    for pid in pids.as_flattened() {
        assert!(test_kill_process(*pid).is_err(), "{pid:?} of {pids:?}");
    }
    assert!(test_kill_process(harness.wait_for_pid_file()).is_ok());
}

#[test]
fn a_missing_interpreter_is_named() {
    let harness = Harness::start();
    for (name, first_line) in [("build.sh", "#! /no/such/bash -e\n"), ("windows.sh", "#!/bin/sh\r\n")] {
        // Written by a job: a file that this process has open while it forks could not be run.
        harness.run(name, json!({ "command": ["sh", "-c", r#"printf %s "$1" > $0; chmod +x $0"#, name, first_line] }));
    }
    for (program, error) in [
        ("./build.sh", "cannot run ./build.sh: its interpreter /no/such/bash was not found"),
        ("build.sh", "cannot run build.sh: its interpreter /no/such/bash was not found"),
        ("./windows.sh", "Windows line endings"),
    ] {
        let view = harness
            .run(&format!("run-{program}"), json!({ "command": [program], "env": { "PATH": harness.path("") } }));
        assert!(view["result"]["exitCode"] == 127 && view["error"].as_str().unwrap().ends_with(error), "{view}");
    }
}

fn in_run(harness: &Harness, run: &str, method: &str, route: &str, body: &str) -> Answer {
    harness.request(method, route, &[("x-harness-run", run)], body.as_bytes())
}

fn post_in_run(harness: &Harness, run: &str, id: &str, script: &str) -> Answer {
    let spec = json!({ "jobId": id, "kind": "exec", "command": ["sh", "-c", script], "secretEnv": { "KEY": format!("{run}-key") } });
    in_run(harness, run, "POST", "/jobs", &spec.to_string())
}

#[test]
fn runs_have_their_own_folders_job_ids_and_secrets() {
    let harness = Harness::start();
    for (run, expected) in [("one", "one *** two-key\n"), ("two", "two one-key ***\n")] {
        in_run(&harness, run, "POST", "files?path=name", run).json();
        post_in_run(&harness, run, "a", "echo $(cat name) one-key two-key").json();
        assert_eq!(in_run(&harness, run, "GET", "output?job=a&follow=true", "").body, expected.as_bytes());
    }
    harness.get("output?job=a").is("404 unknown_job");
    harness.get("files?path=name").is("404 path_not_found");
    for name in ["", "..", "a/b", "Upper", &"a".repeat(64)] {
        in_run(&harness, name, "GET", "files/list", "").is("400 invalid_input");
    }
    harness.delete("run").is("400 invalid_input");
}

#[test]
fn removing_a_run_ends_all_of_it_and_nothing_else() {
    let harness = Harness::unprivileged();
    let script = "mkdir -p cache/a; chmod 500 cache; sleep 600 >/dev/null 2>&1 & echo $! > ../../left";
    post_in_run(&harness, "one", "ended", script).json();
    in_run(&harness, "one", "GET", "output?job=ended&follow=true", "");
    post_in_run(&harness, "one", "running", "echo $$ > ../../running; exec sleep 600").json();
    post_in_run(&harness, "two", "running", "echo $$ > ../../other; exec sleep 600").json();
    let mut terminal = harness.socket("terminal?command=%5B%22cat%22%5D", &[("x-harness-run", "one")]);
    terminal.until_text();
    let [left, running, other] = ["left", "running", "other"].map(|file| harness.wait_for_pid_in(file));
    assert_eq!(fs::metadata(harness.path("edgepool-runs/one/cache")).unwrap().permissions().mode() & 0o777, 0o500);

    for _ in 0..2 {
        assert_eq!(in_run(&harness, "one", "DELETE", "run", "").json(), json!({}));
    }
    eventually(|| test_kill_process(left).err());
    assert!(test_kill_process(running).is_err() && test_kill_process(other).is_ok());
    assert_eq!(terminal.until_text().1["type"], "exit");
    in_run(&harness, "one", "GET", "output?job=ended", "").is("404 unknown_job");
    assert_eq!(post_in_run(&harness, "one", "ended", "true").status, 409);
    assert!(!harness.path("edgepool-runs/one").exists() && harness.path("edgepool-runs/two").exists());
    assert_eq!(post_in_run(&harness, "one", "new", "true").status, 202);
}

#[test]
fn jobs_do_not_ignore_the_signals_that_the_harness_was_started_to_ignore() {
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap "" HUP INT QUIT; exec "$0""#, PROGRAM]);
    let harness = Harness::start_command(command);
    for (name, code) in [("HUP", 129), ("INT", 130), ("QUIT", 131)] {
        let view = harness.run(name, json!({ "command": ["sh", "-c", format!("ulimit -c 0; kill -{name} $$")] }));
        assert_eq!(view["result"]["exitCode"], code, "{view}");
    }
}
