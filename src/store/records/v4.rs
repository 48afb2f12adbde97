//! Version 4, of the records that have one. The structs are frozen.

use std::rc::Rc;
use std::time::Duration;

use domain::ids::RunId;
use domain::lifecycle::{self as live, Owner, Stage};
use domain::same_fields;
use domain::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::v3;

/// Version 3 with more fields. They have defaults, so this reads all four versions.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    v3: v3::Run,
    /// The numbers of the runners whose pods mount a claim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    persistent: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    volume: Option<Volume>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sandbox: Option<Sandbox>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repos: Option<Repos>,
    /// A row that has this has neither an id nor a pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    claim_removal: Option<ClaimRemoval>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Claim {
    name: String,
    uid: Option<String>,
    connection: u64,
    unanswered_creates: u32,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Volume {
    claim: Claim,
    has_files: bool,
    holder: Option<u32>,
    unseen_pod: Option<(String, Timestamp)>,
    paused_at: Option<Timestamp>,
    max_paused: Duration,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Sandbox {
    timeout: Duration,
    ends_at: Option<Timestamp>,
    pauses_at_end: bool,
    resumes_on_use: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Repos {
    /// The repository's key, and the ref.
    source: Option<(String, Option<String>)>,
    /// The numbers of the runners whose pods check it out.
    runners: Vec<u32>,
    commit: Option<String>,
    notices: Vec<String>,
    has_new_notices: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ClaimRemoval {
    number: u64,
    claim: Claim,
    run: Option<RunId>,
    since: Timestamp,
    gives_up_at: Timestamp,
    is_accepted: bool,
    is_overdue: bool,
}

same_fields!(Claim, live::Claim: name, uid, connection, unanswered_creates);
same_fields!(Sandbox, live::Sandbox: timeout, ends_at, pauses_at_end, resumes_on_use);

impl From<&Owner> for Run {
    fn from(owner: &Owner) -> Self {
        let mut v3 = v3::Run::from(owner);
        v3.v2.v = 4;
        let runners = owner.run().into_iter().flat_map(|run| &run.runners);
        Self {
            v3,
            persistent: runners.filter(|runner| runner.spec.is_persistent).map(|runner| runner.number).collect(),
            volume: owner.run().and_then(|run| run.volume.as_deref().cloned()).map(Into::into),
            sandbox: owner.run().and_then(|run| run.sandbox.as_deref().cloned()).map(Into::into),
            repos: owner.run().and_then(Repos::of),
            claim_removal: if let Owner::ClaimRemoval(removal) = owner { Some(removal.clone().into()) } else { None },
        }
    }
}

impl Run {
    pub fn into_owner(self) -> Option<Owner> {
        if let Some(removal) = self.claim_removal {
            return Some(Owner::ClaimRemoval(removal.into()));
        }
        let mut owner = self.v3.into_owner()?;
        let Some(run) = owner.run_mut() else { return Some(owner) };
        run.volume = self.volume.map(|volume| Box::new(volume.into()));
        run.sandbox = self.sandbox.map(|sandbox| Box::new(sandbox.into()));
        if let Some(repos) = self.repos {
            repos.add_to(run);
        }
        for runner in run.runners.iter_mut().filter(|runner| self.persistent.contains(&runner.number)) {
            runner.spec.is_persistent = true;
            if let Some(pod) = runner.placement.pod_mut().filter(|pod| pod.stage == Stage::Creating) {
                // Only the holder's pod is ever created.
                pod.tracking.is_surely_absent = run.volume.as_ref().is_some_and(|it| it.holder != Some(runner.number));
            }
        }
        Some(owner)
    }
}

impl Repos {
    fn of(run: &live::Run) -> Option<Self> {
        let live::source::Repos { source, commit, notices, has_new_notices } = run.repos.as_deref()?.clone();
        let runners =
            run.runners.iter().filter(|it| source.is_some() && it.spec.source == source).map(|it| it.number).collect();
        let source = source.map(|source| (source.repo.clone(), source.git_ref.clone()));
        Some(Self { source, runners, commit, notices, has_new_notices })
    }

    fn add_to(self, run: &mut live::Run) {
        let Self { source, runners, commit, notices, has_new_notices } = self;
        let source = source.map(|(repo, git_ref)| Rc::new(live::source::Source { repo, git_ref }));
        for runner in run.runners.iter_mut().filter(|runner| runners.contains(&runner.number)) {
            runner.spec.source.clone_from(&source);
        }
        run.repos = Some(Box::new(live::source::Repos { source, commit, notices, has_new_notices }));
    }
}

impl From<live::Volume> for Volume {
    fn from(live::Volume { claim, has_files, holder, unseen_pod, paused_at, max_paused }: live::Volume) -> Self {
        Self { claim: claim.into(), has_files, holder, unseen_pod, paused_at, max_paused }
    }
}

impl From<Volume> for live::Volume {
    fn from(Volume { claim, has_files, holder, unseen_pod, paused_at, max_paused }: Volume) -> Self {
        Self { claim: claim.into(), has_files, holder, unseen_pod, paused_at, max_paused }
    }
}

impl From<live::ClaimRemoval> for ClaimRemoval {
    fn from(removal: live::ClaimRemoval) -> Self {
        let live::ClaimRemoval { number, claim, run, since, gives_up_at, is_accepted, is_overdue, .. } = removal;
        Self { number, claim: claim.into(), run, since, gives_up_at, is_accepted, is_overdue }
    }
}

impl From<ClaimRemoval> for live::ClaimRemoval {
    fn from(ClaimRemoval { number, claim, run, since, gives_up_at, is_accepted, is_overdue }: ClaimRemoval) -> Self {
        Self { number, gives_up_at, is_accepted, is_overdue, ..Self::new(claim.into(), run, Duration::ZERO, since) }
    }
}
