//! One attempt to deliver an event, as the Standard Webhooks specification has it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use domain::text::excerpt;
use hmac::{Hmac, KeyInit, Mac};
use host::FetchRequest;
use host::outbound::{Answer, Budget, CallError, Lane, redact, retry_after};
use http::Method;
use sha2::Sha256;

use super::BackendContext;

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Delivery {
    pub url: String,
    pub key: [u8; 32],
    /// The same for each attempt, so that a receiver can tell a repeat.
    pub id: String,
    pub body: String,
}

pub struct DeliveryError {
    /// It quotes neither the URL's path nor the answer's body.
    pub message: String,
    pub retry_after: Option<Duration>,
    /// The receiver wants nothing more.
    pub is_gone: bool,
}

impl DeliveryError {
    pub fn new(message: String) -> Self {
        Self { message, retry_after: None, is_gone: false }
    }
}

pub async fn deliver(context: &BackendContext, delivery: Delivery, lane: Lane) -> Result<(), DeliveryError> {
    let (outbound, Delivery { url, key, id, body }) = (&context.outbound, delivery);
    // The deployment's policy may have become stricter.
    let url = context.settings.url_policy.check(&url);
    let url = url.map_err(|fault| DeliveryError::new(format!("the URL {fault}. {}", fault.remedy())))?;
    // Receivers refuse an old timestamp, so it is taken after the wait for a connection.
    let _permit = outbound.reserve(lane).await;
    let seconds = (outbound.host.now().0 / 1000).to_string();
    let signature = sign(&key, &format!("{id}.{seconds}.{body}"));
    let headers = [
        ("content-type", "application/json".to_owned()),
        ("user-agent", "edgepool".to_owned()),
        ("webhook-id", id),
        ("webhook-timestamp", seconds),
        ("webhook-signature", format!("v1,{signature}")),
    ];
    let request = FetchRequest {
        headers: headers.map(|(name, value)| (name.to_owned(), value)).into(),
        body: Some(body.into_bytes()),
        ..FetchRequest::new(Method::POST, url.to_string())
    };
    let answer = match outbound.open(request, Budget::new(Lane::Reserved, TIME_LIMIT)).await {
        Ok(response) => Answer { status: response.status, headers: response.headers, body: Vec::new() },
        Err(error) => {
            let message = match error {
                CallError::Network(cause) => format!("the receiver could not be reached: {cause}"),
                other => other.to_string(),
            };
            return Err(DeliveryError::new(excerpt(&redact(&message, [url.as_str()]), 500)));
        }
    };
    let remark = match answer.status {
        200..300 => return Ok(()),
        300..400 => ", and edgepool follows no redirect",
        410 => ", so the webhook is disabled",
        _ => "",
    };
    Err(DeliveryError {
        message: format!("the receiver answered HTTP {}{remark}", answer.status),
        retry_after: retry_after(&answer, outbound.host.now()),
        is_gone: answer.status == 410,
    })
}

fn sign(key: &[u8], content: &str) -> String {
    // HMAC takes a key of any length.
    let mac = Hmac::<Sha256>::new_from_slice(key).map(|mac| mac.chain_update(content).finalize().into_bytes());
    mac.map(|bytes| BASE64_STANDARD.encode(bytes)).unwrap_or_default()
}
