//! The git commands that call a repository's server. Only these get its credentials.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use protocol::repos::Repo;

use super::git::Git;

/// Both read the environment, so that no credential is in a command line or a file of the cache.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$REPO_USERNAME" "$REPO_PASSWORD"; }; f"#;
const SSH: &str = "ssh -o BatchMode=yes -o IdentitiesOnly=yes -o StrictHostKeyChecking=yes \
    -o UserKnownHostsFile=\"$REPO_SECRET/known_hosts\" -i \"$REPO_SECRET/identity\"";
/// GitHub and GitLab take any name with a token.
const DEFAULT_USERNAME: &str = "x-access-token";

pub struct Remote<'a> {
    pub repo: &'a Repo,
    pub patience: Duration,
}

impl Remote<'_> {
    pub fn run(&self, folder: &Path, arguments: &[&str]) -> io::Result<String> {
        let mut git = Git { patience: Some(self.patience), ..Git::at(folder) };
        let Some(secret) = &self.repo.credentials else { return git.run(arguments) };
        let required = |key| {
            read_key(secret, key)?
                .ok_or_else(|| io::Error::other(format!("the Secret of its credentials has no `{key}`")))
        };
        let Some(origin) = http_origin(&self.repo.url) else {
            required("identity").and(required("known_hosts"))?;
            git.command.env("GIT_SSH_COMMAND", SSH).env("REPO_SECRET", secret);
            return git.run(arguments);
        };
        let password = required("password")?;
        let username = read_key(secret, "username")?.unwrap_or_else(|| DEFAULT_USERNAME.to_owned());
        // The empty value turns off the image's own helpers, which might store the password. Ours is limited to the
        // origin, so that a redirect to another host gets no password.
        git.command.args(["-c", "credential.helper=", "-c", &format!("credential.{origin}.helper={HELPER}")]);
        git.command.env("REPO_USERNAME", &username).env("REPO_PASSWORD", &password);
        // Git repeats what the server says, which may quote the request.
        let header = BASE64_STANDARD.encode(format!("{username}:{password}"));
        git.run(arguments)
            .map_err(|error| io::Error::other(error.to_string().replace(&header, "***").replace(&password, "***")))
    }
}

fn read_key(secret: &str, key: &str) -> io::Result<Option<String>> {
    match fs::read_to_string(Path::new(secret).join(key)) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io::Error::other(format!("cannot read `{key}` of its credentials: {error}"))),
    }
}

fn http_origin(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
    Some(format!("{scheme}://{}", rest.split('/').next()?))
}
