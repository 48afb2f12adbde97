//! The run that a call is about, and what E2B's users and paths mean in it.

use std::path::{Component, Path};
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::HeaderValue;
use axum::http::request::Parts;
use base64::prelude::{BASE64_STANDARD, Engine};
use protocol::e2b::USER_HEADER;

use super::failure::{Code, Failure, Result};
use crate::api::extract::Scope;
use crate::files::Accounts;
use crate::run::{Run, Runs};

pub const DEFAULT_USER: &str = "user";

pub struct Sandbox {
    pub scope: Scope,
    pub run: Arc<Run>,
}

impl FromRequestParts<Arc<Runs>> for Sandbox {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, runs: &Arc<Runs>) -> Result<Self> {
        if let Some(header) = parts.headers.get(USER_HEADER) {
            let malformed = || Code::Unauthenticated.failure("Authorization must be Basic, with a user's name");
            check_user(&user_in(header).ok_or_else(malformed)?)?;
        }
        let scope = Scope::from_request_parts(parts, runs).await?;
        Ok(Self { run: scope.run().await?, scope })
    }
}

impl Sandbox {
    /// Makes a path absolute. `~` and relative paths start at the run's folder, and a leading `..` is resolved.
    pub fn path(&self, path: &str) -> String {
        let path = if path == "~" { "" } else { path.strip_prefix("~/").map_or(path, |it| it.trim_start_matches('/')) };
        let (mut absolute, mut rest) = (self.run.folder.clone(), Path::new(path).components().peekable());
        while let Some(step) = rest.next_if(|it| matches!(it, Component::CurDir | Component::ParentDir)) {
            if step == Component::ParentDir {
                absolute.pop();
            }
        }
        absolute.extend(rest);
        absolute.to_string_lossy().into()
    }
}

fn user_in(header: &HeaderValue) -> Option<String> {
    let credentials = BASE64_STANDARD.decode(header.as_bytes().strip_prefix(b"Basic ")?).ok()?;
    Some(str::from_utf8(&credentials).ok()?.split(':').next()?.to_owned())
}

/// The harness does not switch users. E2B's `user` and `root` both mean the pod's user.
pub fn check_user(name: &str) -> Result<()> {
    if ["", DEFAULT_USER, "root"].contains(&name) || Accounts::read().own_user() == Some(name) {
        return Ok(());
    }
    let message = format!("invalid username '{name}': a sandbox has one user, whom `user` and `root` both name");
    Err(Code::Unauthenticated.failure(message))
}
