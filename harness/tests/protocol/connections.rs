//! What a caller without the secret can cost, and what keeps a connection open.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use crate::client::read_bytes;
use crate::harness::{Harness, SECRET, sh};

fn connect(harness: &Harness, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&harness.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    stream.write_all(bytes.as_bytes()).unwrap();
    stream
}

fn was_closed(stream: &mut TcpStream) -> bool {
    stream.read(&mut [0]).map_or_else(|error| error.kind() == ErrorKind::ConnectionReset, |size| size == 0)
}

#[test]
fn health_lists_the_features() {
    let features = json!([
        "output",
        "stdin",
        "signal",
        "secretEnv",
        "files",
        "terminal",
        "ports",
        "runs",
        "channel",
        "probe",
        "e2b",
        "checkout"
    ]);
    assert_eq!(Harness::start().get("/health").json()["features"], features);
}

#[test]
fn without_the_secret_the_answer_comes_before_the_body_and_ends_the_connection() {
    let harness = Harness::start();
    let routes =
        "output stdin signal files files/list files/stat files/mkdir files/move archive terminal tunnel port run";
    let refused = routes.split(' ').map(|route| format!("/edgepool/{route}")).chain(["/jobs".to_owned()]);
    let refused =
        refused.flat_map(|path| ["GET", "POST", "DELETE"].map(|method| (format!("{method} {path}"), "wrong_secret")));
    for (request, expected) in refused.chain([("GET /health".to_owned(), r#""status":"ok""#)]) {
        let mut answer = String::new();
        let mut stream = connect(&harness, &format!("{request} HTTP/1.1\r\ncontent-length: 4000000\r\n\r\n"));
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(expected) && answer.contains("x-harness-protocol: 2"), "{request}: {answer}");
    }
}

#[test]
fn stalled_strangers_give_way_and_are_closed_while_a_trusted_connection_stays() {
    let harness = Harness::start();
    let health = format!("HEAD /health HTTP/1.1\r\nx-harness-secret: {SECRET}\r\n");
    let mut trusted = connect(&harness, &format!("{health}\r\n"));
    assert_eq!(read_bytes(&mut trusted, 12), b"HTTP/1.1 200");

    let mut strangers: Vec<_> = (0..200).map(|_| connect(&harness, "POST /jobs HTTP/1.1\r\nx-slow: ")).collect();
    assert_eq!(harness.run("a", sh("true"))["state"], "done");
    strangers[0].set_nonblocking(true).unwrap();
    assert!(strangers.iter_mut().all(was_closed));

    write!(trusted, "{health}connection: close\r\n\r\n").unwrap();
    let mut answers = String::new();
    trusted.read_to_string(&mut answers).unwrap();
    assert!(answers.contains("HTTP/1.1 200"), "{answers}");
}

#[test]
fn silent_streams_get_heartbeats() {
    let harness = Harness::start();
    harness.post("a", sh("sleep 600"));
    let mut follower = harness.follow("job=a&framed=true");
    let mut terminal = harness.socket("terminal?command=%5B%22cat%22%5D", &[]);
    terminal.until_text();
    assert_eq!(read_bytes(&mut follower, 5), [0; 5]);
    assert_eq!(terminal.0.read().unwrap().to_text().unwrap(), r#"{"type":"heartbeat"}"#);
}
