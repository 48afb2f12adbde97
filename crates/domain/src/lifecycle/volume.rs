//! A persistent run's volume: the claim that holds its files, and which of its pods may use that.

use std::time::Duration;

use super::{ClaimRemoval, ClaimRequest, Effect, EffectRequest, EffectResult, Runner, Stage, StageName, Step, WaitOn};
use crate::event::EventKind;
use crate::time::Timestamp;

/// One PersistentVolumeClaim.
#[derive(Clone, Debug)]
pub struct Claim {
    /// It is random, and stored before the create.
    pub name: String,
    pub uid: Option<String>,
    pub connection: u64,
    /// Each of these may still succeed, also after the claim has been deleted.
    pub unanswered_creates: u32,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub claim: Claim,
    /// A pod has been ready on it. Until then, a failed start loses nothing by deleting it.
    pub has_files: bool,
    /// The one runner whose pod may exist. It is stored before that pod's create.
    pub holder: Option<u32>,
    /// An earlier pod that was never seen gone, and until when it may still appear.
    pub unseen_pod: Option<(String, Timestamp)>,
    pub paused_at: Option<Timestamp>,
    /// How long it is kept while its run is paused.
    pub max_paused: Duration,
}

/// What a pod needs of its run's claim before it may be created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClaimNeed {
    #[default]
    Nothing,
    Create,
    /// A GET must show that the claim still has its UID.
    Check,
    /// The run's last pod must be gone.
    LastPodGone,
    /// A create that got no answer must be too old to succeed.
    LateCreateOver(Timestamp),
}

impl ClaimNeed {
    /// What to do in place of the pod's create, and from when.
    pub(super) fn next_effect(self) -> Option<(Timestamp, Effect)> {
        match self {
            Self::Nothing => Some((Timestamp::default(), Effect::CreatePod)),
            Self::Create => Some((Timestamp::default(), Effect::CreateClaim)),
            Self::Check => Some((Timestamp::default(), Effect::GetClaim)),
            Self::LastPodGone => None,
            Self::LateCreateOver(at) => Some((at, Effect::GetClaim)),
        }
    }

    pub(super) fn progress(self) -> Option<(WaitOn, &'static str)> {
        let message = match self {
            Self::Nothing => return None,
            Self::Create => "the run's claim is being created",
            Self::Check => "the run's claim is being checked",
            Self::LastPodGone => "the run's last pod is not gone yet, and two pods never share a claim",
            Self::LateCreateOver(_) => {
                "a pod's create got no answer, so that pod may appear for 5 minutes, and two pods never share a claim"
            }
        };
        Some((WaitOn::Volume, message))
    }
}

impl Volume {
    pub fn new(connection: u64, max_paused: Duration, step: &Step) -> Self {
        let claim = Claim { name: step.new_pod_name(), uid: None, connection, unanswered_creates: 0 };
        Self { claim, has_files: false, holder: None, unseen_pod: None, paused_at: None, max_paused }
    }

    /// When the paused run is released.
    pub fn expires_at(&self) -> Option<Timestamp> {
        Some(self.paused_at? + self.max_paused)
    }

    /// Takes in what has become of the holder's pod in this step.
    pub(super) fn follow_holder(&mut self, runners: &[Runner], step: &Step) {
        let Some(holder) = runners.iter().find(|runner| Some(runner.number) == self.holder) else { return };
        self.has_files |= holder.placement.ready_at().is_some();
        // After a create that got no answer, a pod is gone under that name, or goes on under a new one.
        let was_holders = |name: &str| [name, &step.new_pod_name()].contains(&holder.placement.name());
        let unconfirmed = step.unconfirmed_creates.iter().find_map(|(_, pod)| match pod.stage {
            Stage::CreateUnconfirmed { until } if was_holders(&pod.name) => Some((pod.name.clone(), until)),
            _ => None,
        });
        let abandoned = step.events.iter().find_map(|event| match event {
            EventKind::PodAbandoned { pod, .. } if pod == holder.placement.name() => Some((pod.clone(), step.now)),
            _ => None,
        });
        self.unseen_pod = unconfirmed.or(abandoned);
        if self.unseen_pod.is_some() || holder.placement.stage() == StageName::Gone {
            self.holder = None;
        }
    }

    pub(super) fn need_of(&self, runner: u32, now: Timestamp) -> ClaimNeed {
        match (self.holder, &self.unseen_pod) {
            (Some(holder), _) if holder == runner => ClaimNeed::Nothing,
            (Some(_), _) => ClaimNeed::LastPodGone,
            (None, Some((_, until))) if now < *until => ClaimNeed::LateCreateOver(*until),
            (None, _) if self.claim.uid.is_none() => ClaimNeed::Create,
            (None, _) => ClaimNeed::Check,
        }
    }

    pub(super) fn start_effect(&mut self, request: &mut EffectRequest) {
        self.claim.unanswered_creates += u32::from(request.effect == Effect::CreateClaim);
        request.claim = Some(ClaimRequest {
            name: self.claim.name.clone(),
            uid: self.claim.uid.clone(),
            is_new: !self.has_files,
            unseen_pod: self.unseen_pod.as_ref().map(|(name, _)| name.clone()),
        });
    }

    /// Takes in a result of the runner's effect. Returns what its pod should take in.
    pub(super) fn on_result(
        &mut self,
        (runner, effect): (u32, &Effect),
        result: EffectResult,
        step: &mut Step,
    ) -> EffectResult {
        if *effect == Effect::CreateClaim && !matches!(result, EffectResult::Failed(_)) {
            self.claim.unanswered_creates = self.claim.unanswered_creates.saturating_sub(1);
        }
        match result {
            EffectResult::ClaimSeen { uid, is_deleting: false }
                if self.claim.uid.as_ref().is_none_or(|known| *known == uid) =>
            {
                if self.claim.uid.replace(uid).is_none() {
                    step.events.push(EventKind::ClaimCreated { claim: self.claim.name.clone() });
                }
                (self.holder, self.unseen_pod) = (Some(runner), None);
                EffectResult::Done
            }
            EffectResult::ClaimSeen { .. } | EffectResult::ClaimNotFound => {
                self.has_files = false;
                let message = format!("the claim {} was deleted, and not by edgepool", self.claim.name);
                EffectResult::CannotStart(super::Failure::permanent("VolumeLost", &message))
            }
            other => other,
        }
    }

    /// Hands the claim to a clean-up, unless it was never created.
    pub(super) fn remove(self, max_lifetime: Duration, step: &mut Step) {
        if self.claim.uid.is_some() || self.claim.unanswered_creates > 0 {
            step.removed_claims.push(ClaimRemoval::new(self.claim, step.run.clone(), max_lifetime, step.now));
        }
    }
}
