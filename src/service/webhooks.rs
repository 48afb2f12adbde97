//! Adding, listing and deleting webhooks. The engine delivers to them.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use domain::event::{Event, EventKind};
use domain::input::{Invalid, trim};
use domain::time::Timestamp;
use host::Host;
use host::outbound::UrlPolicy;
use serde::{Deserialize, Serialize};
use url::Url;

use super::events::check_types;
use super::{Caller, Permission, ServiceError};
use crate::config::ConfigError;
use crate::engine::Engine;
use crate::store::Store;
use crate::store::webhooks::{self, Endpoint, Progress, Webhook};

const MAX_WEBHOOKS: usize = 20;
const MAX_URL_BYTES: usize = 2048;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    url: String,
    /// Types, or groups such as `job.*`. All by default.
    events: Option<Vec<String>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Webhook"))]
#[serde(rename_all = "camelCase")]
pub struct WebhookView {
    id: String,
    /// Absent if it cannot be decrypted with `SECRETS_KEY`.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Empty for all.
    events: Vec<String>,
    created_at: Timestamp,
    created_by: String,
    /// The receiver answered 410, so nothing more is sent.
    disabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_delivered_at: Option<Timestamp>,
    /// The most recent failure, even if a later delivery succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<WebhookError>,
    /// Set while every attempt since then has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    failing_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_attempt_at: Option<Timestamp>,
    /// Events that were given up after a day of failures.
    dropped_events: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct WebhookError {
    at: Timestamp,
    message: String,
}

pub struct Webhooks {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
    policy: UrlPolicy,
}

impl Webhooks {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, engine: Rc<Engine>, policy: UrlPolicy) -> Self {
        Self { host, store, engine, policy }
    }

    /// Also returns the secret that signs its deliveries. It gets the events from its own creation on.
    pub fn create(&self, caller: &Caller, request: &NewWebhook) -> Result<(WebhookView, String), ServiceError> {
        caller.require(Permission::Manage)?;
        let url = check_url(&self.policy, "url", &request.url)?;
        let events = check_types("events", request.events.iter().flatten().map(String::as_str))?;
        if request.events.is_some() && events.is_empty() {
            return Err(Invalid::at("events", "must not be empty; leave it out for all").into());
        }
        if self.store.webhooks()?.len() >= MAX_WEBHOOKS {
            return Err(ServiceError::TooManyWebhooks(MAX_WEBHOOKS));
        }
        let (id, key, now) =
            (format!("wh_{}", hex::encode(self.host.random::<8>())), self.host.random(), self.host.now());
        let created = EventKind::WebhookCreated { webhook: id.clone(), host: url.host_str().unwrap_or("").to_owned() };
        let webhook = self.engine.update(|state| {
            let webhook = Webhook {
                endpoint: state.vault().seal_endpoint(&id, Endpoint { url: url.to_string(), key }),
                progress: Progress { cursor: self.store.last_event_id()?, ..Progress::default() },
                created_at: now,
                created_by: caller.actor().id,
                id,
                events,
            };
            state.change_webhooks(webhooks::save(&webhook), Event::by(&caller.actor(), now, created))?;
            Ok::<_, ServiceError>(webhook)
        })?;
        Ok((view(webhook, Some(url.into()), now), format!("whsec_{}", BASE64_STANDARD.encode(key))))
    }

    pub fn list(&self, caller: &Caller) -> Result<Vec<WebhookView>, ServiceError> {
        caller.require(Permission::Manage)?;
        Ok(self.engine.read(|state| {
            let views = self.store.webhooks()?.into_iter().map(|webhook| {
                let endpoint = state.vault().open_endpoint(&webhook.id, &webhook.endpoint);
                view(webhook, endpoint.ok().map(|endpoint| endpoint.url), self.host.now())
            });
            Ok(views.collect())
        })?)
    }

    pub fn delete(&self, caller: &Caller, id: &str) -> Result<(), ServiceError> {
        caller.require(Permission::Manage)?;
        if self.store.webhooks()?.iter().all(|webhook| webhook.id != id) {
            return Ok(());
        }
        let event = Event::by(&caller.actor(), self.host.now(), EventKind::WebhookDeleted { webhook: id.to_owned() });
        self.engine.update(|state| Ok(state.change_webhooks(webhooks::delete(id), event)?))
    }
}

fn view(webhook: Webhook, url: Option<String>, now: Timestamp) -> WebhookView {
    let Webhook { id, events, created_at, created_by, progress, .. } = webhook;
    WebhookView {
        id,
        url,
        events,
        created_at,
        created_by,
        disabled: progress.is_disabled,
        last_delivered_at: progress.last_delivered_at,
        last_error: progress.last_error.map(|(at, message)| WebhookError { at, message }),
        failing_since: progress.failing_since,
        next_attempt_at: Some(progress.retry_at).filter(|at| *at > now && !progress.is_disabled),
        dropped_events: progress.dropped,
    }
}

/// For any URL that a caller gives and the workspace then fetches.
pub(super) fn check_url(policy: &UrlPolicy, field: &str, text: &str) -> Result<Url, ServiceError> {
    if text.len() > MAX_URL_BYTES {
        return Err(Invalid::at(field, format!("must be at most {MAX_URL_BYTES} bytes long")).into());
    }
    policy.check(trim(text)).map_err(|fault| {
        ConfigError::UnsafeUrl { invalid: Invalid::at(field, fault.to_string()), remedy: fault.remedy() }.into()
    })
}
