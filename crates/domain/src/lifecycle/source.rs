//! The repository that a run starts from, and what its pods report of their mirrors.

use std::rc::Rc;

use super::{Attachment, EffectResult, Failure, Runner, Step};

pub const CLONE_FAILED: &str = "RepoCloneFailed";
pub const REF_NOT_FOUND: &str = "RepoRefNotFound";
pub const CHECKOUT_FAILED: &str = "RepoCheckoutFailed";
/// The code of a notice about a mirror whose fetch failed.
pub const STALE_NOTICE: &str = "repo_stale";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// A key of the pool's `repos`.
    pub repo: String,
    /// Without one, the default branch.
    pub git_ref: Option<String>,
}

/// A pod's mirrors are there, and so is its checkout.
#[derive(Clone, Debug)]
pub struct ReposReady {
    pub commit: Option<String>,
    pub notices: Vec<String>,
}

/// A run's source, with what its latest pod reported.
#[derive(Clone, Debug, Default)]
pub struct Repos {
    pub source: Option<Rc<Source>>,
    pub commit: Option<String>,
    pub notices: Vec<String>,
    /// No job has been given the notices yet, as the run was opened without one.
    pub has_new_notices: bool,
}

impl Repos {
    pub(super) fn take_in(known: &mut Option<Box<Self>>, results: &[EffectResult]) {
        let Some(EffectResult::ReposReady(ready)) = results.first() else { return };
        if known.is_some() || !ready.notices.is_empty() {
            let repos = known.get_or_insert_default();
            repos.commit = ready.commit.clone().or(repos.commit.take());
            (repos.notices, repos.has_new_notices) = (ready.notices.clone(), !ready.notices.is_empty());
        }
    }

    pub(super) fn pass_notices_on(&mut self, runners: &[Runner], step: &mut Step) {
        let first = runners.iter().rev().find_map(|runner| runner.jobs.first());
        let Some(job) = first.filter(|_| self.has_new_notices) else { return };
        let attach = |message: &String| Attachment::StaleMirror { job: job.id.clone(), message: message.clone() };
        step.attachments.extend(self.notices.iter().map(attach));
        self.has_new_notices = false;
    }
}

/// Whether another pod would fail in the same way.
pub(super) fn is_about_repos(failure: &Failure) -> bool {
    [CLONE_FAILED, REF_NOT_FOUND, CHECKOUT_FAILED].contains(&failure.reason.as_str())
}
