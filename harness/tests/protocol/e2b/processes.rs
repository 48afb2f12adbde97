use std::io::Write;
use std::net::TcpStream;
use std::process::Command;
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, test_kill_process};
use serde_json::{Value, json};

use super::{GONE, frame, route, shell};
use crate::client::{encode, header_of};
use crate::harness::{Harness, PROGRAM, SECRET, eventually};

fn is_alive(process: &Value) -> bool {
    test_kill_process(Pid::from_raw(process["pid"].as_i64().unwrap().try_into().unwrap()).unwrap()).is_ok()
}

fn input(process: &Value, source: &str, text: &str) -> Value {
    json!({ "process": process, "input": { source: BASE64_STANDARD.encode(text) } })
}

fn kill(process: &Value) -> Value {
    json!({ "process": process, "signal": "SIGNAL_SIGKILL" })
}

fn cat() -> Value {
    json!({ "process": { "cmd": "cat" }, "tag": "the cat" })
}

fn on_pty(line: &str) -> Value {
    json!({ "process": { "cmd": "sh", "args": ["-c", line] }, "pty": { "size": { "cols": 100, "rows": 30 } } })
}

#[test]
fn a_command_gives_its_pid_its_output_and_its_end() {
    let harness = Harness::start();
    let (stream, process) = harness.started("Start", &shell("echo $$; cat; echo err >&2; exit 7"));
    let rest = stream.rest();
    assert_eq!((rest.stdout, rest.stderr.as_str()), (format!("{}\n", process["pid"]), "err\n"));
    let end = json!({ "exitCode": 7, "exited": true, "status": "exit status 7", "error": "exit status 7" });
    assert_eq!((&rest.end, rest.error), (&end, Value::Null));
    assert_eq!(harness.stream("Connect", &json!({ "process": process })).rest().end, end);
    harness.unary("SendSignal", &kill(&process)).fails("404 not_found");
    assert_eq!(harness.stream("Connect", &json!({ "process": { "pid": 1 } })).rest().error["code"], "not_found");

    for (config, cause) in
        [(json!({ "cmd": "ls", "cwd": "~/no" }), "is not a directory"), (json!({ "cmd": "nope" }), "not found")]
    {
        let error = harness.stream("Start", &json!({ "process": config })).rest().error;
        assert!(error["code"] == "invalid_argument" && error["message"].as_str().unwrap().contains(cause), "{error}");
    }
}

#[test]
fn the_environment_is_the_images_then_the_sandboxes_then_the_calls() {
    let mut command = Command::new(PROGRAM);
    command.envs([("A", "image"), ("B", "image"), ("C", "image"), ("PATH", "/opt/venv/bin:/usr/bin:/bin")]);
    let harness = Harness::start_command(command);
    fs::create_dir(harness.path("sub")).unwrap();
    fs::write(harness.path(".bash_profile"), "PATH=/usr/bin; D=profile").unwrap();
    let mut start = shell("echo $A $B $C $D $HOME $PWD ${PATH%%:*} $HARNESS_SHARED_SECRET");
    (start["process"]["envs"], start["process"]["cwd"]) = (json!({ "C": "call" }), json!("~/sub"));
    let env = header_of(&json!({ "B": "sandbox", "C": "sandbox" }));
    let stdout = harness.stream_of("Start", &[("x-harness-env", &env)], &frame(&start)).rest().stdout;
    let home = harness.folder.path().canonicalize().unwrap();
    assert_eq!(stdout, format!("image sandbox call profile {0} {0}/sub /opt/venv/bin\n", home.display()));
}

#[test]
fn a_command_outlives_its_stream_and_has_many_listeners() {
    let harness = Harness::start();
    let (mut first, process) = harness.started("Start", &cat());
    harness.unary("SendInput", &input(&process, "stdin", "early\n")).json();
    first.until("stdout", "early");
    drop(first);

    let listeners =
        [&process, &json!({ "tag": "the cat" })].map(|it| harness.started("Connect", &json!({ "process": it })));
    harness.unary("SendInput", &input(&process, "pty", "x")).fails("500 internal");
    harness.unary("SendInput", &input(&process, "stdin", "late\n")).json();
    harness.unary("CloseStdin", &json!({ "process": process })).json();
    for (listener, _) in listeners {
        let rest = listener.rest();
        assert_eq!((rest.stdout.as_str(), &rest.end["exitCode"]), ("late\n", &json!(0)));
    }
}

#[test]
fn streamed_input_is_passed_on_as_it_comes() {
    let harness = Harness::start();
    let (mut output, process) = harness.started("Start", &cat());
    let events = [
        json!({ "start": { "process": process } }),
        json!({ "keepalive": {} }),
        json!({ "data": input(&process, "stdin", "hi") }),
    ];
    let frames = events.each_ref().map(frame).concat();
    let mut socket = TcpStream::connect(&harness.address).unwrap();
    let head = format!(
        "POST /edgepool/{} HTTP/1.1\r\nx-harness-secret: {SECRET}\r\ncontent-length: 9999",
        route("StreamInput")
    );
    socket.write_all(&[head.as_bytes(), b"\r\n\r\n", &frames].concat()).unwrap();
    output.until("stdout", "hi");

    let mut answer = harness.stream_of("StreamInput", &[], &frames);
    assert_eq!((answer.frame(), answer.frame()), ((0, json!({})), (2, json!({}))));
    output.until("stdout", "hi");
    assert_eq!(harness.stream("StreamInput", &events[2]).rest().error["code"], "invalid_argument");
}

#[test]
fn a_slow_listener_loses_nothing() {
    let harness = Harness::with_output_limit(64 << 10);
    let expected = (1..=1_000_000).map(|number| number.to_string() + "\n").collect::<String>();
    for start in [shell("seq 1000000"), on_pty("stty -onlcr; seq 1000000")] {
        let (stream, _) = harness.started("Start", &start);
        thread::sleep(std::time::Duration::from_millis(500));
        let rest = stream.rest();
        assert!(rest.stdout + &rest.pty == expected && rest.error.is_null());
    }
}

#[test]
fn the_timeout_of_start_ends_the_process_and_that_of_connect_does_not() {
    let harness = Harness::start();
    let headers = [("connect-timeout-ms", "300")];
    for start in [cat(), on_pty("cat")] {
        let mut stream = harness.stream_of("Start", &headers, &frame(&start));
        let process = stream.next()["event"]["start"].clone();
        assert_eq!(stream.rest().error["code"], "deadline_exceeded");
        eventually(|| (!is_alive(&process)).then_some(()));
    }
    let (_, process) = harness.started("Start", &cat());
    let connect = frame(&json!({ "process": process }));
    assert_eq!(harness.stream_of("Connect", &headers, &connect).rest().error["code"], "deadline_exceeded");
    let mut quiet = harness.stream_of("Connect", &[("keepalive-ping-interval", "1")], &connect);
    assert_eq!(
        [quiet.next(), quiet.next()],
        [json!({ "event": { "start": process } }), json!({ "event": { "keepalive": {} } })]
    );
}

#[test]
fn a_pty_takes_input_and_a_new_size_and_has_many_listeners() {
    let harness = Harness::start();
    let (mut first, process) = harness.started("Start", &on_pty("stty size; read line; stty size </dev/tty; exit 3"));
    first.until("pty", "30 100");
    let (second, _) = harness.started("Connect", &json!({ "process": process }));
    harness.unary("CloseStdin", &json!({ "process": process })).fails("500 internal");
    harness.unary("Update", &json!({ "process": process, "pty": { "size": { "cols": 50, "rows": 10 } } })).json();
    harness.unary("SendInput", &input(&process, "pty", "\n")).json();
    for rest in [first.rest(), second.rest()] {
        assert_eq!((rest.pty.trim(), &rest.end["exitCode"]), ("10 50", &json!(3)));
    }
}

#[test]
fn native_jobs_and_terminals_are_listed_without_secrets_and_can_be_read_and_killed() {
    let harness = Harness::start();
    harness.post(
        "job",
        json!({ "command": ["sh", "-c", "cat", "hunter2"], "stdin": true, "secretEnv": { "KEY": "hunter2" } }),
    );
    let mut terminal = harness.socket(
        &format!("terminal?command={}", encode(r#"["cat"]"#)),
        &[("x-harness-env", &header_of(&json!({ "KEY": "abc" })))],
    );
    terminal.until_text();
    let (own, _) = harness.started("Start", &json!({ "process": { "cmd": "cat", "envs": { "A": "b" } } }));
    let list = harness.unary("List", &json!({})).json()["processes"].take();
    let find = |cmd: &str, args: Value, envs: Value| {
        let config = json!({ "cmd": cmd, "args": args, "envs": envs, "cwd": null });
        json!({ "pid": list.as_array().unwrap().iter().find(|it| it["config"] == config).expect(cmd)["pid"] })
    };
    let processes = [
        find("sh", json!(["-c", "cat", "***"]), json!({})),
        find("cat", json!([]), json!({})),
        find("cat", json!([]), json!({ "A": "b" })),
    ];

    let (mut of_job, _) = harness.started("Connect", &json!({ "process": processes[0] }));
    harness.send("stdin?job=job", "hunter2\n").json();
    of_job.until("stdout", "***");
    let (mut of_terminal, _) = harness.started("Connect", &json!({ "process": processes[1] }));
    terminal.send("key");
    of_terminal.until("pty", "key");
    terminal.until("key");

    for process in &processes {
        harness.unary("SendSignal", &kill(process)).json();
        assert!(!is_alive(process));
    }
    assert_eq!(harness.unary("List", &json!({})).json(), json!({ "processes": [] }));
    assert_eq!(harness.wait_for_end("job")["result"]["exitCode"], 137);
    assert_eq!(terminal.until_text().1["exitCode"], 137);
    assert_eq!(
        own.rest().end,
        json!({ "exitCode": -1, "exited": false, "status": "signal: killed", "error": "signal: killed" })
    );
}

#[test]
fn a_shutdown_ends_every_stream_with_the_sandbox_and_not_with_its_process() {
    let harness = Harness::start();
    let streams = [cat(), on_pty("cat")].map(|start| harness.started("Start", &start).0);
    harness.terminate();
    for rest in streams.map(super::Stream::rest) {
        assert_eq!((rest.end, rest.error), (Value::Null, json!({ "code": "unavailable", "message": GONE })));
    }
}

#[test]
fn a_named_run_has_its_own_processes_and_its_removal_ends_their_streams() {
    let (harness, run) = (Harness::start(), [("x-harness-run", "one")]);
    let mut stream = harness.stream_of("Start", &run, &frame(&shell("echo $HOME; sleep 600")));
    let process = stream.next()["event"]["start"].clone();
    stream.until("stdout", "/edgepool-runs/one\n");
    assert_eq!(harness.unary("List", &json!({})).json(), json!({ "processes": [] }));
    harness.unary("SendSignal", &kill(&process)).fails("404 not_found");
    harness.request("DELETE", "run", &run, b"").json();
    assert_eq!(stream.rest().error["message"], GONE);
    assert!(!is_alive(&process));
}
