//! Webhooks, and how far each has got in the event log.

use domain::time::Timestamp;
use host::Statement;
use host::secret::Sealed;

use super::records::v3;
use super::{Json, Store, StoreError};

#[derive(Clone)]
pub struct Webhook {
    pub id: String,
    /// An [`Endpoint`].
    pub endpoint: Sealed,
    /// Types, or patterns such as `job.*`. Empty for all.
    pub events: Vec<String>,
    pub created_at: Timestamp,
    pub created_by: String,
    pub progress: Progress,
}

/// The URL is sealed with the key, as many receivers have a secret in their path.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub key: [u8; 32],
}

#[derive(Clone, Default)]
pub struct Progress {
    /// Every event up to this id has been delivered or dropped, or is not wanted.
    pub cursor: u64,
    /// Attempts since the last delivery.
    pub failures: u32,
    pub failing_since: Option<Timestamp>,
    pub retry_at: Timestamp,
    /// The receiver answered 410.
    pub is_disabled: bool,
    pub last_error: Option<(Timestamp, String)>,
    pub last_delivered_at: Option<Timestamp>,
    /// How many events were given up.
    pub dropped: u64,
}

impl Store {
    /// Oldest first.
    pub fn webhooks(&self) -> Result<Vec<Webhook>, StoreError> {
        let query =
            "SELECT id, endpoint, events, created_at, created_by, progress FROM webhooks ORDER BY created_at, id";
        self.all(&sql!(query), |row| {
            Ok(Webhook {
                id: row.text()?,
                endpoint: Sealed(row.blob()?),
                events: row.json()?,
                created_at: row.time()?,
                created_by: row.text()?,
                progress: row.record::<v3::Progress, _>()?,
            })
        })
    }
}

pub fn save(webhook: &Webhook) -> Statement {
    let Webhook { id, endpoint, events, created_at, created_by, progress } = webhook;
    let progress = v3::Progress::from(progress.clone());
    let query = "REPLACE INTO webhooks VALUES (?, ?, ?, ?, ?, ?)";
    sql!(query, id, endpoint, Json(events), created_at, created_by, Json(&progress))
}

pub fn delete(id: &str) -> Statement {
    sql!("DELETE FROM webhooks WHERE id = ?", id)
}
