use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::client::{Answer, Headers};
use crate::harness::{Harness, random_bytes};

const FORM: (&str, &str) = ("content-type", "multipart/form-data; boundary=\"a b\"");

impl Harness {
    pub(super) fn upload(&self, query: &str, headers: Headers, body: &[u8]) -> Answer {
        let headers = [headers, &[("content-type", "application/octet-stream")]].concat();
        self.request("POST", &format!("e2b/files?{query}"), &headers, body)
    }

    fn entry(&self, path: &str) -> Value {
        self.unary("Stat", &json!({ "path": path })).json()["entry"].take()
    }
}

fn form(files: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |(name, content): &(&str, &[u8])| {
        let head = format!("--a b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n");
        [head.as_bytes(), content, b"\r\n"].concat()
    };
    files.iter().flat_map(part).chain(*b"--a b--\r\n").collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn files_go_up_in_three_forms_and_come_down_through_both_apis() {
    let (harness, bytes) = (Harness::start(), random_bytes(&mut fastrand::Rng::with_seed(1), 3 << 20));
    let written = harness.upload("path=~/a/plain", &[], &bytes).json();
    assert_eq!(written, json!([{ "name": "plain", "path": harness.path("a/plain"), "type": "file" }]));
    let packed = gzip(&bytes);
    harness.upload(&format!("path=a/packed&size={}", packed.len()), &[("x-harness-encoding", "gzip")], &packed).json();
    let written = harness.request("POST", "e2b/files", &[FORM], &form(&[("a/part", &bytes), ("b/é %22", b"")])).json();
    assert_eq!(written[1]["path"], json!(harness.path("b/é \"")));
    harness.request("POST", "e2b/files?path=a/named", &[FORM], &form(&[("ignored", &bytes)])).json();

    for name in ["plain", "packed", "part", "named"] {
        let answer = harness.get(&format!("e2b/files?path=a/{name}"));
        assert!(answer.body == bytes && harness.get(&format!("files?path=a/{name}")).body == bytes, "{name}");
        let head = ["content-type", "x-file-size", "transfer-encoding", "x-harness-e2b"].map(|it| answer.header(it));
        assert_eq!(head, ["application/octet-stream", "3145728", "chunked", "1"]);
    }
    harness.get("e2b/files?path=none").fails("404 404");
    harness.get("e2b/files?path=a").fails("400 400");
}

#[test]
fn a_bad_upload_leaves_the_old_file() {
    let harness = Harness::with_small_disk();
    harness.upload("path=a/file", &[], b"old").json();
    let (packed, parts) = (gzip(b"new"), form(&[("a/file", b"new")]));
    harness.upload("path=a/file&size=4", &[], b"new").fails("400 400");
    harness.upload("path=a/file", &[("x-harness-encoding", "gzip")], &packed[..packed.len() - 1]).fails("400 400");
    harness.upload("path=a/file", &[("x-harness-encoding", "br")], b"new").fails("400 400");
    harness.upload("path=a/file", &[("x-metadata-key", &"x".repeat(4096))], b"new").fails("400 400");
    harness.upload("path=a/file", &[], &vec![0; 3 << 20]).fails("507 507");
    harness.upload("", &[], b"new").fails("400 400");
    harness.request("POST", "e2b/files", &[FORM], &parts[..parts.len() - 8]).fails("400 400");
    harness.request("POST", "e2b/files?path=a/file", &[("content-type", "text/plain")], b"new").fails("400 400");
    assert_eq!((harness.read("a/file").as_str(), fs::read_dir(harness.path("a")).unwrap().count()), ("old", 1));
}

#[test]
fn an_upload_replaces_the_metadata() {
    let harness = Harness::start();
    let written = harness.upload("path=a", &[("X-Metadata-Owner", "Ann"), ("x-metadata-b", "")], b"").json();
    let metadata = json!({ "owner": "Ann", "b": "" });
    assert_eq!([&written[0]["metadata"], &harness.entry("a")["metadata"]], [&metadata; 2]);
    harness.upload("path=a", &[], b"").json();
    assert_eq!(harness.entry("a")["metadata"], Value::Null);
}

#[test]
fn an_entry_describes_a_link_by_its_target() {
    let harness = Harness::start();
    harness.send("files?path=a/file&mode=640", "four").json();
    fs::File::open(harness.path("a/file")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    symlink("a", harness.path("link")).unwrap();
    symlink("none", harness.path("broken")).unwrap();
    let name = |flag| harness.stream("Start", &super::shell(&format!("printf %s $(id {flag})"))).rest().stdout;
    let expected = json!({
        "name": "file", "path": harness.path("a/file"), "type": "FILE_TYPE_FILE", "size": "4", "mode": 0o640,
        "permissions": "-rw-r-----", "owner": name("-un"), "group": name("-gn"), "modifiedTime": "1970-01-01T00:00:00Z",
        "isSymlink": false,
    });
    assert_eq!(harness.entry("./a/file"), expected);
    assert_eq!(harness.entry("..")["path"], json!(harness.path("").parent()));
    let link = |path| ["type", "isSymlink", "symlinkTarget"].map(|field| harness.entry(path)[field].take());
    assert_eq!(link("link"), [json!("FILE_TYPE_DIRECTORY"), json!(true), json!(harness.path("a"))]);
    assert_eq!(link("broken"), [json!("FILE_TYPE_SYMLINK"), json!(true), json!("none")]);
    for path in ["none", "a/file/below"] {
        harness.unary("Stat", &json!({ "path": path })).fails("404 not_found");
    }
}

#[test]
fn folders_are_made_listed_moved_and_removed() {
    let harness = Harness::start();
    let call = |method, path: &str| harness.unary(method, &json!({ "path": path }));
    assert_eq!(call("MakeDir", "a/b").json()["entry"]["type"], "FILE_TYPE_DIRECTORY");
    call("MakeDir", "a/b").fails("409 already_exists");
    call("MakeDir", "pod.log").fails("400 invalid_argument");
    harness.upload("path=a/z", &[], b"").json();
    harness.upload("path=file", &[], b"").json();
    let rename = || harness.unary("Move", &json!({ "source": "file", "destination": "~/a/b/c/d" }));
    assert_eq!(rename().json()["entry"]["path"], json!(harness.path("a/b/c/d")));
    rename().fails("404 not_found");

    for (depth, expected) in [(0, vec!["b", "z"]), (3, vec!["b", "c", "d", "z"])] {
        let list = harness.unary("ListDir", &json!({ "path": "a", "depth": depth })).json();
        assert_eq!(list["entries"].as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(), expected);
    }
    call("ListDir", "a/z").fails("400 invalid_argument");
    call("Remove", "").fails("400 invalid_argument");
    for _ in 0..2 {
        assert_eq!(call("Remove", "a").json(), json!({}));
        call("ListDir", "a").fails("404 not_found");
    }
}
