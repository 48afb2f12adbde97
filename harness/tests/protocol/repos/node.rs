//! A repository, the node that caches it, and that node's pods.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Harness, PROGRAM, eventually};

/// Git runs this in place of ssh. It notes git's process id. While the file `hold` exists it waits, and with `down`
/// it fails.
const SSH: &str = r#"#!/bin/sh
cd "$(dirname "$0")" && echo "$PPID $*" >>calls
while test -e hold; do sleep 0.02; done
test ! -e down || { echo "the server is down" >&2; exit 255; }
for last; do :; done
eval "git ${last#git-}"
"#;
pub const URL: &str = "git@server.invalid:origin";

#[track_caller]
pub fn git(folder: &Path, line: &str) -> String {
    let mut command = Command::new("git");
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]).current_dir(folder);
    let output = command.args(["-c", "user.name=t", "-c", "user.email=t@t"]).args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub struct Node(TempDir);

impl Node {
    pub fn new() -> Self {
        let node = Self(TempDir::new().unwrap());
        node.write("ssh", SSH);
        fs::set_permissions(node.path("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
        git(node.0.path(), "init --initial-branch=main origin");
        node.commit("first");
        node
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn origin(&self, line: &str) -> String {
        git(&self.path("origin"), line)
    }

    /// Commits the text as `file`, and returns the commit.
    pub fn commit(&self, text: &str) -> String {
        self.write("origin/file", text);
        self.origin("add --all");
        self.origin("commit --message=change");
        self.origin("rev-parse HEAD")
    }

    /// How often the sidecars have run this git command.
    pub fn count(&self, command: &str) -> usize {
        self.read("trace").matches(&format!("built-in: git {command}")).count()
    }

    pub fn pod(&self) -> Pod {
        self.pod_with(&json!({}))
    }

    /// With other fields for its one repository.
    pub fn pod_with(&self, fields: &Value) -> Pod {
        let mut repo = json!({"key": "app", "url": URL, "hash": "h"});
        repo.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let shared = TempDir::new().unwrap();
        let sidecar = (Command::new(PROGRAM).arg("mirror").env_clear())
            .env("PATH", format!("{}:{}", self.0.path().display(), env::var("PATH").unwrap()))
            .env("HARNESS_MIRRORS", json!({"cache": self.path("cache"), "repos": [repo]}).to_string())
            .envs([("HARNESS_REPOS", shared.path()), ("GIT_TRACE", &self.path("trace")), ("TMPDIR", self.0.path())])
            .spawn()
            .unwrap();
        let mut command = Command::new(PROGRAM);
        command.env("HARNESS_REPOS", shared.path()).env("HARNESS_WORKDIR", shared.path().join("work"));
        Pod { sidecar, harness: Harness::start_command(command), shared }
    }
}

pub struct Pod {
    pub sidecar: Child,
    pub harness: Harness,
    pub shared: TempDir,
}

impl Pod {
    pub fn status(&self, checkout: &Value) -> Value {
        let (status, body) = self.harness.call("POST", "/edgepool/repos", &json!({"checkout": checkout}).to_string());
        assert_eq!(status, 200, "{body}");
        body
    }

    pub fn settled(&self, checkout: &Value) -> Value {
        eventually(|| Some(self.status(checkout)).filter(|status| status["state"] != "waiting"))
    }

    #[track_caller]
    pub fn ready(self) -> Self {
        assert_eq!(self.settled(&Value::Null), json!({"state": "ready", "commit": null, "notices": []}));
        self
    }

    pub fn check_out(&self, git_ref: &str) -> Value {
        self.settled(&json!({"repo": "app", "ref": git_ref}))
    }

    pub fn work(&self) -> PathBuf {
        self.shared.path().join("work")
    }

    pub fn git(&self, line: &str) -> String {
        git(&self.work(), line)
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.sidecar.kill().unwrap();
        self.sidecar.wait().unwrap();
    }
}

#[track_caller]
pub fn assert_failed(status: &Value, reason: &str, words: &str) {
    assert_eq!(status["reason"], reason, "{status}");
    assert!(status["message"].as_str().unwrap().contains(words), "{status}");
}
