//! E2B's routes on the wire. The suite `e2b` drives them through the real SDKs.

mod files;
mod processes;
#[cfg(target_os = "linux")]
mod watch;

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::{Answer, Headers, read_bytes};
use crate::harness::Harness;

const GONE: &str = "The sandbox was not found: the sandbox was killed or reached its end of life";

fn route(method: &str) -> String {
    let of_processes = ["Start", "Connect", "List", "SendInput", "StreamInput", "CloseStdin", "SendSignal", "Update"];
    let service = if of_processes.contains(&method) { "process.Process" } else { "filesystem.Filesystem" };
    format!("e2b/{service}/{method}")
}

fn frame(message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&[0], u32::try_from(json.len()).unwrap().to_be_bytes().as_slice(), json.as_bytes()].concat()
}

fn shell(line: &str) -> Value {
    json!({ "process": { "cmd": "/bin/bash", "args": ["-l", "-c", line] }, "stdin": false })
}

impl Harness {
    fn unary(&self, method: &str, message: &Value) -> Answer {
        let answer = self.send(&route(method), message.to_string());
        assert_eq!((answer.header("x-harness-e2b"), answer.header("content-type")), ("1", "application/json"));
        answer
    }

    fn stream_of(&self, method: &str, headers: Headers, body: &[u8]) -> Stream {
        let (answer, reader) = self.open("POST", &route(method), headers, body);
        let head = (answer.status, answer.header("x-harness-e2b"), answer.header("content-type"));
        assert_eq!(head, (200, "1", "application/connect+json"));
        Stream(Box::new(reader))
    }

    fn stream(&self, method: &str, message: &Value) -> Stream {
        self.stream_of(method, &[], &frame(message))
    }

    /// The stream after its start event, and the process as a request names it.
    fn started(&self, method: &str, message: &Value) -> (Stream, Value) {
        let mut stream = self.stream(method, message);
        let first = stream.next();
        assert!(first["event"]["start"]["pid"].is_u64(), "{first}");
        (stream, first["event"]["start"].clone())
    }
}

impl Answer {
    /// Checks that it is this error, such as `404 not_found`, and returns its message.
    #[track_caller]
    fn fails(&self, expected: &str) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(format!("{} {}", self.status, body["code"]).replace('"', ""), expected, "{body}");
        assert_eq!(self.header("x-harness-e2b"), "1");
        body["message"].as_str().unwrap().to_owned()
    }
}

struct Stream(Box<dyn Read + Send>);

#[derive(Default)]
struct Rest {
    stdout: String,
    stderr: String,
    pty: String,
    end: Value,
    /// In the last frame.
    error: Value,
}

impl Stream {
    fn frame(&mut self) -> (u8, Value) {
        let header = read_bytes(&mut self.0, 5);
        let json = read_bytes(&mut self.0, u32::from_be_bytes(header[1..].try_into().unwrap()) as usize);
        (header[0], serde_json::from_slice(&json).unwrap())
    }

    fn next(&mut self) -> Value {
        self.frame().1
    }

    fn until(&mut self, source: &str, text: &str) {
        let mut seen = String::new();
        while !seen.contains(text) {
            seen += &data(&self.next(), source);
        }
    }

    fn rest(mut self) -> Rest {
        let mut rest = Rest::default();
        loop {
            let (flag, message) = self.frame();
            if flag == 2 {
                assert_eq!(self.0.read(&mut [0]).unwrap(), 0);
                return Rest { error: message["error"].clone(), ..rest };
            }
            assert!(rest.end.is_null(), "{message} follows the end");
            rest.stdout += &data(&message, "stdout");
            rest.stderr += &data(&message, "stderr");
            rest.pty += &data(&message, "pty");
            rest.end = message["event"]["end"].clone();
        }
    }
}

fn data(message: &Value, source: &str) -> String {
    let bytes = BASE64_STANDARD.decode(message["event"]["data"][source].as_str().unwrap_or("")).unwrap();
    assert!(bytes.len() <= 32 << 10);
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn each_kind_of_route_has_its_form_of_error() {
    let harness = Harness::start();
    let health = harness.get("e2b/health");
    assert_eq!((health.status, health.header("x-harness-e2b")), (204, "1"));
    assert!(harness.send("e2b/process.Process/Fork", "{}").fails("501 unimplemented").contains("does not support"));
    harness.get(&route("List")).fails("501 unimplemented");
    harness.delete("e2b/files").fails("501 501");
    harness.get("e2b/files?path=a&size=x").fails("400 400");
    harness.send(&route("Stat"), "{").fails("400 invalid_argument");
    harness.request("POST", &route("List"), &[("x-harness-run", "../x")], b"{}").fails("400 invalid_argument");

    let start = frame(&shell("touch started"));
    let compressed = [&[1], &start[1..]].concat();
    for body in [&[], &start[..3], &start[..9], &compressed, &start.repeat(2), &frame(&json!({})), &[0, 9, 0, 0, 0][..]]
    {
        assert_eq!(harness.stream_of("Start", &[], body).rest().error["code"], "invalid_argument");
    }
    let timeout = [("connect-timeout-ms", "soon")];
    assert_eq!(harness.stream_of("Start", &timeout, &start).rest().error["code"], "invalid_argument");
    assert!(!harness.path("started").exists());
}

#[test]
fn user_and_root_are_the_only_other_names_of_the_user() {
    let harness = Harness::start();
    let basic = |name: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:")));
    let list = |header: &str| harness.request("POST", &route("List"), &[("x-harness-user", header)], b"{}");
    let own = harness.stream("Start", &shell("printf %s $USER")).rest().stdout;
    for name in ["user", "root", &own] {
        list(&basic(name)).json();
    }
    assert!(list(&basic("mallory")).fails("401 unauthenticated").contains("'mallory'"));
    list("Bearer x").fails("401 unauthenticated");
    harness.get("e2b/files?path=pod.log&username=mallory").fails("401 401");
    let start = harness.stream_of("Start", &[("x-harness-user", &basic("mallory"))], &frame(&shell("true")));
    assert_eq!(start.rest().error["code"], "unauthenticated");
}

#[test]
#[cfg(target_os = "linux")]
fn metrics_start_with_the_first_question() {
    let harness = Harness::start();
    let first = &harness.get("e2b/metrics").json()[0];
    for name in ["cpuCount", "memUsed", "memTotal", "diskUsed", "diskTotal"] {
        assert!(first[name].as_u64() > Some(0), "{name}: {first}");
    }
    assert!((0.0..=100.0).contains(&first["cpuUsedPct"].as_f64().unwrap()));
    let time = first["timestampUnix"].as_i64().unwrap();
    assert_eq!(harness.get(&format!("e2b/metrics?start={time}&end={time}")).json(), json!([first]));
    assert_eq!(harness.get(&format!("e2b/metrics?end={}", time - 1)).json(), json!([]));
}
