use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::node::{Node, assert_failed};

/// Serves the repository's files to `x-access-token:right`, and quotes any other credential back.
fn serve(node: &Node) -> String {
    node.origin("update-server-info");
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), node.path("origin/.git"));
    let url = format!("http://{}/app", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let path = head[0].split([' ', '?']).nth(1).unwrap().trim_start_matches("/app/");
            let (status, body) = match head.iter().find_map(|line| line.strip_prefix("Authorization: Basic ")) {
                None => (401, Vec::new()),
                Some(given) => match String::from_utf8(BASE64_STANDARD.decode(given).unwrap()).unwrap().as_str() {
                    "x-access-token:right" => fs::read(root.join(path)).map_or((404, Vec::new()), |file| (200, file)),
                    wrong => (403, format!("refused {wrong} ({given})").into_bytes()),
                },
            };
            let headers = "www-authenticate: Basic realm=git\r\ncontent-type: text/plain\r\nconnection: close";
            write!(stream, "HTTP/1.1 {status} X\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).ok();
        }
    });
    url
}

#[test]
fn a_password_reaches_the_server_and_no_file_or_message() {
    let node = Node::new();
    let repo = json!({"url": serve(&node), "credentials": node.path("secret")});
    assert_failed(&node.pod_with(&repo).settled(&Value::Null), "clone", "has no `password`");
    node.write("secret/username", "me");
    node.write("secret/password", "wrong $(x)");
    assert_failed(&node.pod_with(&repo).settled(&Value::Null), "clone", "remote: refused me:*** (***)");
    assert!(!node.read("cache/state/h/update.json").contains("wrong"));

    node.remove("secret/username");
    node.write("secret/password", "right\n");
    let pod = node.pod_with(&repo);
    assert_eq!(pod.check_out("main")["state"], "ready");
    assert_eq!(pod.git("remote get-url origin"), repo["url"]);
    let files = [node.path("cache"), pod.work()].into_iter().flat_map(WalkDir::new).flatten();
    for file in files.filter(|file| file.path().extension().is_none_or(|it| it != "sample")) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(!text.contains("right"), "{}", file.path().display());
    }
}

#[test]
fn ssh_gets_the_key_and_checks_the_host() {
    let node = Node::new();
    let secret = node.path("secret");
    let repo = json!({"credentials": secret});
    node.write("secret/identity", "key");
    assert_failed(&node.pod_with(&repo).settled(&Value::Null), "clone", "has no `known_hosts`");
    node.write("secret/known_hosts", "host");
    node.pod_with(&repo).ready();
    let expected =
        format!("StrictHostKeyChecking=yes -o UserKnownHostsFile={0}/known_hosts -i {0}/identity", secret.display());
    assert!(node.read("calls").contains(&expected), "{}", node.read("calls"));
}
