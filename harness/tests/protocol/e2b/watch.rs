use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{GONE, Stream};
use crate::harness::{Harness, eventually};

fn watch(harness: &Harness, mut request: Value) -> Stream {
    fs::create_dir_all(harness.path("w")).unwrap();
    symlink("w", harness.path("link")).unwrap();
    request["path"] = json!("link");
    let mut stream = harness.stream("WatchDir", &request);
    assert_eq!(stream.next(), json!({ "start": {} }));
    stream
}

fn line(event: &Value) -> String {
    format!("{} {}", event["type"].as_str().unwrap().trim_start_matches("EVENT_TYPE_"), event["name"].as_str().unwrap())
}

impl Stream {
    /// Up to and with this one.
    fn changes_until(&mut self, last: &str) -> Vec<String> {
        let mut lines = Vec::new();
        while lines.last().is_none_or(|line| line != last) {
            lines.push(line(&self.next()["filesystem"]));
        }
        lines
    }
}

#[test]
fn the_harnesses_own_writes_look_like_any_other() {
    let harness = Harness::start();
    fs::create_dir_all(harness.path("w/sub")).unwrap();
    let mut stream = watch(&harness, json!({}));
    harness.upload("path=w/sub/unseen", &[], b"1").json();
    harness.upload("path=w/a", &[], b"1").json();
    harness.send("files?path=w/a", "2").json();
    fs::set_permissions(harness.path("w/a"), fs::Permissions::from_mode(0o600)).unwrap();
    fs::rename(harness.path("w/a"), harness.path("w/b")).unwrap();
    fs::remove_file(harness.path("w/b")).unwrap();
    let expected = ["CREATE a", "WRITE a", "WRITE a", "CHMOD a", "RENAME a", "CREATE b", "REMOVE b"];
    assert_eq!(stream.changes_until("REMOVE b"), expected);

    harness.terminate();
    assert_eq!(stream.rest().error["message"], GONE);
}

#[test]
fn a_recursive_watch_follows_folders_that_are_made_and_moved() {
    let harness = Harness::start();
    fs::create_dir_all(harness.path("w/old")).unwrap();
    let mut stream = watch(&harness, json!({ "recursive": true }));
    fs::create_dir_all(harness.path("w/old/a/b")).unwrap();
    fs::write(harness.path("w/old/a/b/file"), "1").unwrap();
    stream.changes_until("WRITE old/a/b/file");

    fs::rename(harness.path("w/old/a"), harness.path("w/moved")).unwrap();
    stream.changes_until("CREATE moved");
    fs::remove_file(harness.path("w/moved/b/file")).unwrap();
    assert_eq!(stream.changes_until("REMOVE moved/b/file").len(), 1);

    fs::rename(harness.path("w/moved"), harness.path("outside")).unwrap();
    fs::write(harness.path("outside/b/unseen"), "1").unwrap();
    fs::remove_dir_all(harness.path("w")).unwrap();
    assert_eq!(stream.changes_until("REMOVE ."), ["RENAME moved", "REMOVE old", "REMOVE ."]);
}

#[test]
fn a_polled_watcher_gives_each_change_once_with_its_entry() {
    let harness = Harness::start();
    harness.unary("CreateWatcher", &json!({ "path": "none" })).fails("404 not_found");
    assert_eq!(harness.stream("WatchDir", &json!({ "path": "pod.log" })).rest().error["code"], "invalid_argument");
    let watcher = harness.unary("CreateWatcher", &json!({ "path": "~", "includeEntry": true })).json();
    let poll = || harness.unary("GetWatcherEvents", &watcher);
    fs::create_dir(harness.path("a")).unwrap();
    let event = eventually(|| poll().json()["events"].get(0).cloned());
    assert_eq!((line(&event).as_str(), &event["entry"]["path"]), ("CREATE a", &json!(harness.path("a"))));
    assert_eq!(poll().json(), json!({ "events": [] }));
    harness.unary("RemoveWatcher", &watcher).json();
    poll().fails("404 not_found");
    harness.unary("RemoveWatcher", &watcher).fails("404 not_found");
}

#[test]
fn a_watcher_that_falls_behind_says_so_after_what_it_kept() {
    let harness = Harness::start();
    let watcher = harness.unary("CreateWatcher", &json!({})).json();
    let queue: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    // The kernel would merge equal events in a row.
    let files = ["a", "b"].map(|name| fs::File::create(harness.path(name)).unwrap());
    for file in files.iter().cycle().take(queue + 10_000) {
        file.set_len(1).unwrap();
    }
    let answer = eventually(|| Some(harness.unary("GetWatcherEvents", &watcher)).filter(|it| it.status != 200));
    assert!(answer.fails("429 resource_exhausted").contains("lost"));
}

#[test]
fn watchers_are_limited_and_a_dropped_stream_frees_its_own() {
    let harness = Harness::start();
    let stream = watch(&harness, json!({}));
    let create = || harness.unary("CreateWatcher", &json!({}));
    (1..64).for_each(|_| drop(create().json()));
    assert!(create().fails("429 resource_exhausted").contains("64 watchers"));
    drop(stream);
    eventually(|| (create().status == 200).then_some(()));
}
