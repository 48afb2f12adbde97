//! What a runner or a warm pod is made from.

use std::rc::Rc;
use std::time::Duration;

use super::source::Source;

pub const DEFAULT_IMAGE: &str = "default";

#[derive(Clone, Debug)]
pub struct RunnerSpec {
    /// The number of the connection whose config and credentials it uses.
    pub connection: u64,
    pub variant: PodVariant,
    pub timeouts: Timeouts,
    /// Its pod mounts its run's claim.
    pub is_persistent: bool,
    /// What its pod must check out. A resumed run has that already.
    pub source: Option<Rc<Source>>,
}

/// What a job's options decide about its pod. Under one connection, pods of the same variant are interchangeable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodVariant {
    /// `default`, `ui`, `deploy` or a key of `imageVariants`.
    pub image: String,
    /// The key of `resourcesBySize` that applies, if any.
    pub size: Option<String>,
}

impl Default for PodVariant {
    fn default() -> Self {
        Self { image: DEFAULT_IMAGE.to_owned(), size: None }
    }
}

/// Copied from the connection when a runner is made, so that a later change of config does not affect it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub queue: Duration,
    pub start: Duration,
    pub idle: Duration,
    pub max_lifetime: Duration,
    pub retention: Duration,
}
