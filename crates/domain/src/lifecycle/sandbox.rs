//! What makes a run a sandbox: a deadline that use does not move, in place of the idle timeout.

use std::time::Duration;

use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub struct Sandbox {
    /// How long it runs once its pod is ready, also after a resume.
    pub timeout: Duration,
    /// `None` while it has no ready pod.
    pub ends_at: Option<Timestamp>,
    /// At its deadline it is paused, and not released.
    pub pauses_at_end: bool,
    /// While it is paused, a call into it resumes it.
    pub resumes_on_use: bool,
}

impl Sandbox {
    pub fn set_timeout(&mut self, timeout: Duration, now: Timestamp) {
        (self.timeout, self.ends_at) = (timeout, self.ends_at.map(|_| now + timeout));
    }

    /// Never brings the deadline of a running sandbox forward.
    pub fn extend(&mut self, timeout: Duration, now: Timestamp) {
        if self.ends_at.is_none_or(|at| at < now + timeout) {
            self.set_timeout(timeout, now);
        }
    }
}
