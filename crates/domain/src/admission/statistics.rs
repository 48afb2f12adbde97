//! The ledger's views for operators. They omit lease ids, which only a lease's holder may know.

use serde::Serialize;

use super::ledger::Slots;
use super::resource::{Counters, ResourceState};
use super::{Label, Ledger, Request};
use crate::ids::ResourceId;
use crate::time::Timestamp;

/// A shared resource: its settings and statistics.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ResourceView {
    pub resource_id: ResourceId,
    pub backend: Label,
    pub model: Label,
    pub capacity: u32,
    pub state: ResourceState,
    pub lease_ms: u32,
    pub max_queue: u32,
    pub abandon_after_ms: u32,
    /// Above `capacity` for a while after that is lowered.
    pub busy_slots: usize,
    pub idle_slots: usize,
    pub queue_depth: usize,
    /// The `estimatedInputTokens` of the requests that hold a slot.
    pub context_tokens_active: u64,
    /// The `estimatedInputTokens` of the requests that wait.
    pub context_tokens_queued: u64,
    #[serde(flatten)]
    pub counters: Counters,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum LiveState {
    Queued,
    Running,
}

/// A request that holds a slot or waits for one.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct LiveRequest {
    pub inference_request_id: Label,
    pub execution_id: Label,
    pub logical_agent_id: Label,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mission_id: Option<Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignment_id: Option<Label>,
    pub state: LiveState,
    /// A waiting request's position in the queue, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    /// When the lease ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at_ms: Option<Timestamp>,
    pub enqueued_at_ms: Timestamp,
    /// `base`, plus the points for boosts and dependency, plus one for each second waited until the grant.
    pub effective_priority: i64,
    pub base_priority: i64,
    pub aging_contribution: i64,
    pub dependency_contribution: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_input_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
}

impl Ledger {
    pub fn resources(&self) -> Vec<ResourceView> {
        self.resources.iter().map(|slots| self.view(slots)).collect()
    }

    pub fn resource(&self, id: &ResourceId) -> Option<ResourceView> {
        self.slots(id).map(|slots| self.view(slots))
    }

    /// One page of a resource's requests: the running ones by slot, then the waiting ones by position.
    pub fn requests(&self, id: &ResourceId, skip: usize, take: usize, now: Timestamp) -> Option<Vec<LiveRequest>> {
        let slots = self.slots(id)?;
        let mut page: Vec<Option<LiveRequest>> = std::iter::repeat_with(|| None).take(take).collect();
        for request in self.requests_of(id) {
            let position = slots.queue.position(&request.key, now);
            let row = match &request.grant {
                Some(grant) => slots.busy.partition_point(|slot| *slot < grant.slot),
                None => slots.busy.len() + position? - 1,
            };
            if let Some(cell) = row.checked_sub(skip).and_then(|index| page.get_mut(index)) {
                *cell = Some(describe(request, position, now));
            }
        }
        Some(page.into_iter().flatten().collect())
    }

    fn slots(&self, id: &ResourceId) -> Option<&Slots> {
        self.resources.iter().find(|slots| slots.resource.id == *id)
    }

    fn view(&self, slots: &Slots) -> ResourceView {
        let context_tokens = |is_granted| {
            let requests = self.requests_of(&slots.resource.id).filter(|request| request.grant.is_some() == is_granted);
            requests.filter_map(|request| request.estimated_input_tokens).map(u64::from).sum()
        };
        let config = slots.resource.config.clone();
        ResourceView {
            resource_id: slots.resource.id.clone(),
            backend: config.backend,
            model: config.model,
            capacity: config.capacity,
            state: config.state,
            lease_ms: config.lease_ms,
            max_queue: config.max_queue,
            abandon_after_ms: config.abandon_after_ms,
            busy_slots: slots.busy.len(),
            idle_slots: (config.capacity as usize).saturating_sub(slots.busy.len()),
            queue_depth: slots.queue.len(),
            context_tokens_active: context_tokens(true),
            context_tokens_queued: context_tokens(false),
            counters: slots.resource.counters,
        }
    }
}

fn describe(request: &Request, position: Option<usize>, now: Timestamp) -> LiveRequest {
    let (ticket, grant) = (request.ticket(), request.grant.as_ref());
    let aged_until = grant.map_or(now, |grant| grant.acquired_at);
    LiveRequest {
        inference_request_id: request.key.request.clone(),
        execution_id: request.key.execution.clone(),
        logical_agent_id: request.agent.clone(),
        mission_id: request.mission.clone(),
        assignment_id: request.assignment.clone(),
        state: if grant.is_some() { LiveState::Running } else { LiveState::Queued },
        position,
        slot: grant.map(|grant| grant.slot),
        expires_at_ms: grant.map(|grant| grant.expires_at),
        enqueued_at_ms: request.enqueued_at,
        effective_priority: ticket.effective(aged_until),
        base_priority: request.priority.base,
        aging_contribution: ticket.ageing(aged_until),
        dependency_contribution: request.dependency.points(),
        estimated_input_tokens: request.estimated_input_tokens,
        max_output_tokens: request.max_output_tokens,
    }
}
