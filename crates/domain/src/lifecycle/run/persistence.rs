//! How a persistent run is paused and resumed, and outlives its pods.

use super::Run;
use crate::event::EventKind;
use crate::lifecycle::source::Repos;
use crate::lifecycle::{EffectResult, Step};

impl Run {
    pub fn is_paused(&self) -> bool {
        self.volume.as_ref().is_some_and(|volume| volume.paused_at.is_some())
    }

    /// Whether its last pod was to mount a claim. That holds for a run whose volume is lost, too.
    pub fn is_persistent(&self) -> bool {
        !self.is_released && self.runners.last().is_some_and(|runner| runner.spec.is_persistent)
    }

    /// Cancels the unfinished jobs, and has the pod deleted. The volume stays.
    pub fn pause(&mut self, step: &mut Step) {
        for runner in self.runners.iter_mut().filter(|runner| !runner.is_retired) {
            runner.cancel("its run was paused", step);
        }
        self.mark_paused(step);
    }

    /// Call this when the run gets a new runner, on this connection.
    pub fn resume(&mut self, connection: u64, step: &mut Step) {
        let Some(volume) = &mut self.volume else { return };
        volume.claim.connection = connection;
        step.events.extend(volume.paused_at.take().map(|_| EventKind::RunResumed));
    }

    /// Takes in the results of the effect that this runner has in flight.
    pub(in crate::lifecycle) fn finish_effect(&mut self, number: u32, mut results: Vec<EffectResult>, step: &mut Step) {
        let Some(runner) = self.runners.iter_mut().find(|runner| runner.number == number) else { return };
        if let Some((volume, effect)) = self.volume.as_mut().zip(runner.placement.in_flight()) {
            results = results.into_iter().map(|result| volume.on_result((number, effect), result, step)).collect();
        }
        Repos::take_in(&mut self.repos, &results);
        runner.finish_effect(results, step);
    }

    /// A run whose pod has failed or is no longer needed is paused, if it has files to keep.
    pub(super) fn reconcile_volume(&mut self, step: &mut Step) {
        let Some(volume) = &mut self.volume else { return };
        volume.follow_holder(&self.runners, step);
        if volume.paused_at.is_some() || self.runners.iter().any(|runner| runner.placement.is_active()) {
            return;
        }
        if !volume.has_files {
            return self.remove_volume(step);
        }
        // A failed pod's jobs are not cancelled. They end with its failure.
        self.runners.iter_mut().for_each(|runner| runner.is_retired = true);
        self.mark_paused(step);
    }

    pub(super) fn start_effects(&mut self, step: &mut Step) {
        let Some(volume) = &mut self.volume else {
            return self.runners.iter_mut().for_each(|runner| runner.start_effect(step));
        };
        // A pod that a pause has just ended may have been gone at once.
        volume.follow_holder(&self.runners, step);
        for runner in &mut self.runners {
            let need = volume.need_of(runner.number, step.now);
            if let Some(pod) = runner.placement.pod_mut().filter(|pod| pod.is_active()) {
                pod.tracking.claim_need = need;
            }
            runner.start_effect(step);
        }
        step.effects.iter_mut().for_each(|(_, request)| volume.start_effect(request));
    }

    pub(super) fn remove_volume(&mut self, step: &mut Step) {
        if let Some((volume, last)) = self.volume.take().zip(self.runners.last()) {
            volume.remove(last.spec.timeouts.max_lifetime, step);
        }
    }

    fn mark_paused(&mut self, step: &mut Step) {
        if let Some(volume) = self.volume.as_mut().filter(|volume| volume.paused_at.is_none()) {
            volume.paused_at = Some(step.now);
            step.events.push(EventKind::RunPaused);
        }
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.ends_at = None;
        }
    }
}
