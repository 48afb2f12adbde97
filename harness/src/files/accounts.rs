//! The names of the image's users and groups.

use std::collections::HashMap;
use std::fs;

use rustix::process::getuid;

pub struct Accounts {
    users: HashMap<u32, String>,
    groups: HashMap<u32, String>,
}

impl Accounts {
    /// Not kept for long, as a command may add a user.
    pub fn read() -> Self {
        Self { users: names_in("/etc/passwd"), groups: names_in("/etc/group") }
    }

    /// Absent if the image does not list the harness's user.
    pub fn own_user(&self) -> Option<&str> {
        self.users.get(&getuid().as_raw()).map(String::as_str)
    }

    /// The number, if it has no name.
    pub fn user(&self, uid: u32) -> String {
        self.users.get(&uid).cloned().unwrap_or_else(|| uid.to_string())
    }

    pub fn group(&self, gid: u32) -> String {
        self.groups.get(&gid).cloned().unwrap_or_else(|| gid.to_string())
    }
}

/// Of two names for one number, the first counts.
fn names_in(file: &str) -> HashMap<u32, String> {
    let account = |line: &str| {
        let mut fields = line.split(':');
        let name = fields.next()?.to_owned();
        Some((fields.nth(1)?.parse().ok()?, name))
    };
    fs::read_to_string(file).unwrap_or_default().lines().rev().filter_map(account).collect()
}
