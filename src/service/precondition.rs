//! `If-Match` and `If-None-Match` on writes to the connection.

use super::{Connection, ServiceError};

/// The headers' values. The default holds for any connection, and for none.
#[derive(Default)]
pub struct Precondition {
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
}

impl Precondition {
    pub(super) fn check(&self, current: Option<&Connection>) -> Result<(), ServiceError> {
        // Cloudflare makes a tag weak when it compresses the answer, and a shell may have removed the quotes.
        let bare = |tag: &str| tag.trim().trim_start_matches("W/").trim_matches('"').to_owned();
        let lists = |tags: &String| {
            current.is_some_and(|it| tags.split(',').map(bare).any(|tag| tag == "*" || tag == bare(&it.etag())))
        };
        if self.if_match.as_ref().is_none_or(lists) && !self.if_none_match.as_ref().is_some_and(lists) {
            return Ok(());
        }
        Err(ServiceError::ConnectionChanged(current.map(|connection| connection.version)))
    }
}
