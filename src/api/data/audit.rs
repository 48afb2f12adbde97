//! The events that record what a caller was let do in a pod.

use domain::event::{EventKind, FileAction};
use domain::ids::JobId;
use domain::text::excerpt;
use http::Method;
use protocol::data::{ARCHIVE_PATH, FILES_PATH, MOVE_PATH, SIGNAL_PATH};

use super::routes::{Kind, Route};
use crate::api::Query;

const MAX_PATH_CHARS: usize = 1024;

/// `None` for what only looks around, and for a job's input, output and ports, which take many requests.
pub fn event_of(route: &Route, query: &Query, job: Option<JobId>) -> Option<EventKind> {
    let action = match (route.kind, route.harness_path) {
        (Kind::Terminal, _) => return Some(EventKind::TerminalOpened),
        (Kind::Tunnel, _) => return Some(EventKind::TunnelOpened { port: query.text("port")?.parse().ok() }),
        (_, SIGNAL_PATH) => return Some(EventKind::JobSignalled { job: job? }),
        (Kind::Download, _) => FileAction::Download,
        // A large file comes in parts, and the first stands for all.
        (Kind::Upload, FILES_PATH) if matches!(query.number("offset", 1..=u64::MAX), Ok(Some(_))) => return None,
        (Kind::Upload, FILES_PATH | ARCHIVE_PATH) => FileAction::Upload,
        (_, MOVE_PATH) => FileAction::Move,
        (_, FILES_PATH) if route.method == Some(Method::DELETE) => FileAction::Delete,
        _ => return None,
    };
    Some(file_event(action, query))
}

pub fn file_event(action: FileAction, query: &Query) -> EventKind {
    let path = |name| query.text(name).map(|path| excerpt(path, MAX_PATH_CHARS));
    EventKind::FileAccessed { action, path: path("path").unwrap_or_else(|| ".".to_owned()), to: path("to") }
}
