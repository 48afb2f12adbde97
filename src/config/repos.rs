//! The repositories that a pool's nodes keep mirrors of.

use kube::names::{REPO_CACHE_DIRECTORY, is_dns_subdomain};
use protocol::repos::DIRECTORY;
use serde::Deserialize;
use url::Url;

use super::rules::Findings;
use super::texts::{is_made_of, length, require};
use super::{ClusterConfig, PodSecurity, Resources};

/// Every pod fetches each of them as it starts.
const MAX_REPOS: usize = 20;
/// What the cache mounts in the harness's container.
pub(super) const DIRECTORIES: [&str; 2] = [DIRECTORY, REPO_CACHE_DIRECTORY];

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Repo {
    /// Its name in `source.repo`, and in `/repos/KEY`.
    pub key: String,
    /// `https://`, `http://`, `ssh://`, `git://` or `user@host:path`, without a password or a token.
    pub url: String,
    /// A Secret in the namespace. For HTTP it has `password` and may have `username`; for ssh, `identity` and
    /// `known_hosts`.
    pub credentials: Option<String>,
}

/// The sidecar that keeps the mirrors.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RepoCache {
    /// An image with `sh` and git 2.32 or later, and with ssh if a URL needs it.
    pub image: String,
    /// The sidecar's resources.
    #[serde(default)]
    pub resources: Resources,
    /// Whether new pods prefer nodes that have the mirrors. The default is true.
    pub prefer_nodes: Option<bool>,
}

impl ClusterConfig {
    /// `None` for a pool without repositories.
    pub fn used_repo_cache(&self) -> Option<&RepoCache> {
        self.repo_cache.as_ref().filter(|_| !self.repos.is_empty())
    }
}

pub(super) fn key(text: &str) -> Result<(), String> {
    length(text, 63)?;
    let fault = "must be lower-case letters, digits, dashes, dots or underscores, and start with a letter or a digit";
    require(is_made_of(text, "-._") && text.starts_with(|c: char| c.is_ascii_alphanumeric()), fault)
}

/// The URL is shown in the config, the pod's spec and each checkout, so it must hold no credential.
pub(super) fn url(text: &str) -> Result<(), String> {
    const FORMS: &str = "must be an https://, http://, ssh:// or git:// URL with a path, or user@host:path";
    const SECRET: &str = "must hold no credential: move a password, or an HTTP user name, from before the @ to a Secret, \
        and name the Secret in `credentials`";
    length(text, 500)?;
    require(
        text.bytes().all(|byte| byte.is_ascii_graphic()),
        "must have spaces and non-ASCII characters percent-encoded",
    )?;
    require(!text.contains('\\'), FORMS)?;
    require(!text.contains(['?', '#']), "must have no query or fragment")?;
    let is_name = |name: &str| !name.starts_with('-') && is_made_of(&name.to_ascii_lowercase(), "-._");
    let Some((scheme, rest)) = text.split_once("://") else {
        let (user, rest) = text.split_once('@').ok_or(FORMS)?;
        require(!user.contains(':'), SECRET)?;
        let (host, path) = rest.split_once(':').ok_or(FORMS)?;
        let is_host = is_dns_subdomain(&host.to_ascii_lowercase());
        return require(
            !user.is_empty() && is_name(user) && is_host && !path.is_empty() && !path.starts_with('-'),
            FORMS,
        );
    };
    require(["https", "http", "ssh", "git"].contains(&scheme) && !rest.starts_with('/'), FORMS)?;
    let url = Url::parse(text).map_err(|_| FORMS)?;
    require(url.password().is_none() && (scheme == "ssh" || url.username().is_empty()), SECRET)?;
    let is_host = url.host_str().is_some_and(|host| host.starts_with('[') || is_name(host));
    require(is_host && is_name(url.username()) && url.path().len() > 1, FORMS)
}

/// `path` is that of the payload.
pub(super) fn review(cluster: &ClusterConfig, path: &str, findings: &mut Findings) {
    let repos = &cluster.repos;
    if repos.is_empty() {
        return;
    }
    for (is_faulty, field, fault) in [
        (repos.len() > MAX_REPOS, "repos", &*format!("must have at most {MAX_REPOS} entries")),
        (cluster.repo_cache.is_none(), "repoCache", r#"is required with repos, as in {"image": "an image with git"}"#),
        (cluster.harness_image.is_none(), "harnessImage", r#"is required with repos; "builtin" will do"#),
        (
            cluster.pod_security == PodSecurity::Restricted,
            "podSecurity",
            "must be baseline with repos, as only root can write to the cache's folder on a node",
        ),
    ] {
        if is_faulty {
            findings.fault(&format!("{path}.{field}"), fault);
        }
    }
    for (index, repo) in repos.iter().enumerate() {
        let (at, earlier) = (format!("{path}.repos.{index}"), || repos.iter().take(index));
        if earlier().any(|other| other.key == repo.key) {
            findings.fault(&format!("{at}.key"), "is listed twice");
        }
        if earlier().any(|other| other.url == repo.url) {
            findings.fault(&format!("{at}.url"), "is listed twice");
        }
        match (repo.url.split_once("://").map(|(scheme, _)| scheme), &repo.credentials) {
            (Some("git"), Some(_)) => findings.fault(&format!("{at}.credentials"), "cannot be used with a git:// URL"),
            (Some("ssh") | None, None) => findings.fault(&format!("{at}.credentials"), "is required for ssh"),
            (Some("http"), Some(_)) => {
                findings.notice("repo_without_tls", format!("{at}.url is http, so its password is sent unencrypted."));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_server_and_holds_neither_a_credential_nor_an_option() {
        for good in [
            "https://example.com/a/b.git",
            "http://10.0.0.1:8000/a",
            "https://[2001:db8::1]/a",
            "git://example.com/a",
            "ssh://git@example.com:2222/~me/a",
            "git@example.com:a/b.git",
        ] {
            assert_eq!(url(good), Ok(()), "{good}");
        }
        for secret in ["https://t0ken@example.com/a", "https://u:p@example.com/a", "ssh://u:p@h/a", "u:p@example.com:a"]
        {
            assert!(url(secret).unwrap_err().contains("no credential"), "{secret}");
        }
        for bad in [
            "https://example.com/a?token=1",
            "https://example.com",
            "https:///u:p@example.com/a",
            "https://example.com\\@other.example/a",
            "https://example.com/a b",
            "file:///etc",
            "/srv/a",
            "ext::sh",
            "--upload-pack=x",
            "-oX@example.com:a",
            "git@-oX:a",
            "git@example.com:-a",
            "ssh://-oX/a",
            "ssh://-oX@example.com/a",
        ] {
            assert!(url(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_key_is_one_visible_file_name() {
        assert_eq!(key("my_app.js-2"), Ok(()));
        for bad in ["..", ".socket", "a/b", "-a", "A"] {
            assert!(key(bad).is_err(), "{bad}");
        }
    }
}
