//! A pod that is started ahead of the run that will use it.

use std::time::Duration;

use super::{Pod, RunnerSpec, Stage, Step};
use crate::time::Timestamp;

/// A warm pod is replaced at this age, so that a run never gets an old image or a pod near its deadline.
const WARM_POD_AGE: Duration = Duration::from_hours(1);

/// Its pod is always active: once that fails or is retired, the warm pod becomes a [`super::Cleanup`].
#[derive(Clone, Debug)]
pub struct WarmPod {
    pub number: u64,
    pub spec: RunnerSpec,
    pub pod: Pod,
}

impl WarmPod {
    pub fn new(number: u64, spec: RunnerSpec, step: &mut Step) -> Self {
        Self { number, spec, pod: Pod::create(step.new_pod_name(), step) }
    }

    pub fn too_old_at(&self) -> Timestamp {
        self.pod.granted_at.unwrap_or_default() + WARM_POD_AGE
    }

    /// Whether a runner of this spec can claim the pod now.
    pub fn can_serve(&self, spec: &RunnerSpec) -> bool {
        let is_healthy =
            self.pod.stage == Stage::Ready && self.pod.blocker.is_none() && !self.pod.tracking.needs_recheck;
        let is_alike = self.spec.connection == spec.connection && self.spec.variant == spec.variant;
        // A volume cannot be added to a pod that has started.
        is_healthy && is_alike && !spec.is_persistent
    }

    pub(super) fn start_effect(&mut self, step: &mut Step) {
        if let Some((_, effect)) = self.pod.next_effect().filter(|(at, _)| *at <= step.now) {
            let mut request = self.pod.start_effect(effect, &self.spec, step);
            // The run's lifetime starts at the claim, so the pod's deadline must also cover the wait for that.
            request.lifetime = request.lifetime + WARM_POD_AGE + self.spec.timeouts.start;
            step.effects.push((1, request));
        }
    }

    pub(super) fn wake_at(&self) -> Option<Timestamp> {
        self.pod.next_effect().map(|(at, _)| at).into_iter().chain(self.pod.deadline(&self.spec)).min()
    }
}
