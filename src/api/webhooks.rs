//! The workspace's webhooks.

use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use crate::service::webhooks::{WebhookView, Webhooks};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CreatedWebhook {
    /// For the receiver's Standard Webhooks library. Shown only this once.
    secret: String,
    #[serde(flatten)]
    webhook: WebhookView,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WebhookList {
    webhooks: Vec<WebhookView>,
}

pub fn create(webhooks: &Webhooks, call: &Call) -> Reply {
    let (webhook, secret) = webhooks.create(&call.caller, &call.json()?)?;
    Ok(Response::json(201, &CreatedWebhook { secret, webhook }))
}

pub fn list(webhooks: &Webhooks, call: &Call) -> Reply {
    Ok(Response::json(200, &WebhookList { webhooks: webhooks.list(&call.caller)? }))
}

pub fn delete(webhooks: &Webhooks, call: &Call) -> Reply {
    webhooks.delete(&call.caller, &call.parameter::<String>("webhookId")?)?;
    Ok(Response::empty(204))
}
