//! Delivers the event log to each webhook: in order, one event at a time, and at least once.

use std::time::Duration;

use domain::ids::WorkspaceId;
use domain::time::Timestamp;
use host::Task;
use host::outbound::Lane;
use serde_json::json;

use super::{Input, Inputs};
use crate::backend::BackendContext;
use crate::backend::webhook::{self, Delivery, DeliveryError};
use crate::store::events::{EventFilter, StoredEvent};
use crate::store::vault::Vault;
use crate::store::webhooks::{self, Endpoint, Progress, Webhook};
use crate::store::{Store, StoreError};

/// The pause after a failure doubles from the first to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_mins(15));
const GIVE_UP_TIME: Duration = Duration::from_hours(24);
/// If the object is evicted during an attempt, the alarm repeats that within this time.
const RECHECK_TIME: Duration = Duration::from_secs(30);

struct Subscriber {
    /// Its cursor is ahead of the stored one where unwanted events were skipped.
    webhook: Webhook,
    attempt: Option<Attempt>,
}

struct Attempt {
    event: u64,
    event_at: Timestamp,
    _task: Task,
}

pub struct Webhooks {
    context: BackendContext,
    store: Store,
    vault: Vault,
    inputs: Inputs,
    subscribers: Vec<Subscriber>,
}

impl Webhooks {
    pub fn load(context: BackendContext, store: Store, vault: Vault, inputs: Inputs) -> Result<Self, StoreError> {
        let mut all = Self { context, store, vault, inputs, subscribers: Vec::new() };
        all.reload()?;
        Ok(all)
    }

    /// Call this after a webhook was stored or deleted.
    pub fn reload(&mut self) -> Result<(), StoreError> {
        let stored = self.store.webhooks()?;
        self.subscribers.retain(|known| stored.iter().any(|webhook| webhook.id == known.webhook.id));
        for webhook in stored {
            if self.subscribers.iter().all(|known| known.webhook.id != webhook.id) {
                self.subscribers.push(Subscriber { webhook, attempt: None });
            }
        }
        Ok(())
    }

    /// Starts the attempts that are due, and returns when to do so again.
    pub fn advance(&mut self, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        let mut subscribers = std::mem::take(&mut self.subscribers);
        let active = subscribers.iter_mut().filter(|it| !it.webhook.progress.is_disabled);
        let deadlines: Result<Vec<_>, _> = active.map(|subscriber| self.advance_one(subscriber, now)).collect();
        self.subscribers = subscribers;
        Ok(deadlines?.into_iter().flatten().min())
    }

    fn advance_one(&self, subscriber: &mut Subscriber, now: Timestamp) -> Result<Option<Timestamp>, StoreError> {
        let Subscriber { webhook, attempt } = subscriber;
        if now < webhook.progress.retry_at {
            return Ok(Some(webhook.progress.retry_at));
        }
        if attempt.is_none() {
            let filter = EventFilter { types: webhook.events.clone(), ..EventFilter::default() };
            match self.store.events(&filter, webhook.progress.cursor, 1)?.pop() {
                Some(event) => *attempt = Some(self.start(webhook, event)),
                None => webhook.progress.cursor = webhook.progress.cursor.max(self.store.last_event_id()?),
            }
        }
        Ok(attempt.as_ref().map(|_| now + RECHECK_TIME))
    }

    fn start(&self, webhook: &Webhook, event: StoredEvent) -> Attempt {
        let (context, inputs, id) = (self.context.clone(), self.inputs.clone(), webhook.id.clone());
        let lane = if webhook.progress.failures == 0 { Lane::Webhook } else { Lane::FailingWebhook };
        let (event_id, event_at, endpoint) = (event.id, event.at, self.vault.open_endpoint(&id, &webhook.endpoint));
        let task = self.context.outbound.host.spawn_owned(async move {
            let result = match endpoint {
                Ok(Endpoint { url, key }) => {
                    let (id, body) = (format!("{id}_{event_id}"), body_of(event, &context.workspace));
                    Box::pin(webhook::deliver(&context, Delivery { url, key, id, body }, lane)).await
                }
                Err(cause) => Err(DeliveryError::new(format!("the webhook's secret cannot be opened: {cause}"))),
            };
            inputs.send(Input::WebhookAnswered { webhook: id, event: event_id, result });
        });
        Attempt { event: event_id, event_at, _task: task }
    }

    pub fn on_answer(&mut self, id: &str, event: u64, result: Result<(), DeliveryError>) -> Result<(), StoreError> {
        let Some(subscriber) = self.subscribers.iter_mut().find(|it| it.webhook.id == id) else { return Ok(()) };
        let Some(attempt) = subscriber.attempt.take_if(|attempt| attempt.event == event) else { return Ok(()) };
        let (progress, host) = (&mut subscriber.webhook.progress, &self.context.outbound.host);
        match result {
            Ok(()) => {
                (progress.cursor, progress.last_delivered_at) = (event, Some(host.now()));
                (progress.failures, progress.failing_since) = (0, None);
            }
            Err(error) => note_failure(progress, &attempt, error, host.now(), host.random::<1>()[0]),
        }
        self.store.commit(vec![webhooks::save(&subscriber.webhook)], &[])
    }
}

fn body_of(event: StoredEvent, workspace: &WorkspaceId) -> String {
    let StoredEvent { id, at, r#type, actor, run, job, mut data } = event;
    let (actor, actor_name) = actor.map(|actor| (actor.id, actor.name)).unzip();
    let own = json!({
        "id": id, "at": at, "workspaceId": workspace, "actor": actor, "actorName": actor_name, "runId": run, "jobId": job,
    });
    data.extend(own.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())));
    json!({"type": r#type, "timestamp": at.rfc3339(), "data": data}).to_string()
}

/// An event is dropped only when an attempt fails after both it and the receiver's failures have lasted a day.
fn note_failure(progress: &mut Progress, attempt: &Attempt, error: DeliveryError, now: Timestamp, random: u8) {
    let failing_since = *progress.failing_since.get_or_insert(now);
    if now.since(failing_since.max(attempt.event_at)) >= GIVE_UP_TIME {
        (progress.cursor, progress.dropped) = (attempt.event, progress.dropped + 1);
    } else {
        let pause = domain::backoff::doubling(RETRY_PAUSES, progress.failures, random);
        progress.retry_at = now + pause.max(error.retry_after.unwrap_or_default().min(RETRY_PAUSES.1));
    }
    progress.failures = progress.failures.saturating_add(1);
    (progress.is_disabled, progress.last_error) = (error.is_gone, Some((now, error.message)));
}
