//! A request for a slot, and what is kept of it after it ends.

use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Dependency, Priority, Ticket};
use crate::ids::{ResourceId, check_length};
use crate::time::Timestamp;

/// 1 to 256 characters, compared exactly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(extend("minLength" = 1, "maxLength" = 256)))]
#[serde(try_from = "String")]
pub struct Label(Rc<str>);

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id for a request that was sent without one.
    pub fn generated(uuid: &str) -> Self {
        Self(format!("inference_{uuid}").into())
    }

    /// Trims white space, because a person types or pastes this name and requests must match it exactly.
    pub(super) fn trimmed<'de, D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::try_from(String::deserialize(input)?.trim().to_owned()).map_err(de::Error::custom)
    }

    /// Reads an optional field, where an empty string counts as absent.
    pub(super) fn optional<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        let text = Option::<String>::deserialize(input)?.filter(|text| !text.is_empty());
        text.map(Self::try_from).transpose().map_err(de::Error::custom)
    }
}

impl TryFrom<String> for Label {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        check_length(&text).map(|()| Self(text.into()))
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.0)
    }
}

/// Identifies a request. Request ids are scoped to an execution, so one execution cannot reach another's requests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Declared first, because the queue breaks ties by the derived ordering.
    pub request: Label,
    pub execution: Label,
}

/// What is stored of a request that waits or runs.
#[derive(Clone, Debug)]
pub struct Request {
    pub key: Key,
    pub resource: ResourceId,
    /// The token that made the request. Even after it expires, it may poll, cancel or release it. `None` for the admin.
    pub token_id: Option<String>,
    pub agent: Label,
    pub mission: Option<Label>,
    pub assignment: Option<Label>,
    pub priority: Priority,
    pub dependency: Dependency,
    pub estimated_input_tokens: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub enqueued_at: Timestamp,
    pub grant: Option<Grant>,
}

impl Request {
    pub(super) fn ticket(&self) -> Ticket {
        Ticket::new(&self.priority, &self.dependency, self.enqueued_at)
    }
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub lease_id: String,
    pub slot: usize,
    pub acquired_at: Timestamp,
    pub expires_at: Timestamp,
    /// Whether the grant has been sent to the caller. Until then nobody is using the slot, so it can be taken back.
    pub delivered: bool,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum EndState {
    Completed,
    Failed,
    Cancelled,
    Interrupted,
}

/// Why edgepool ended the request by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum EndReason {
    /// The lease was neither released nor renewed in time.
    LeaseExpired,
    /// Nobody polled for `abandonAfterMs`.
    Abandoned,
    ResourceDeleted,
}

/// What is kept of a request that has ended.
#[derive(Clone, Debug)]
pub struct Ended {
    pub token_id: Option<String>,
    pub state: EndState,
    pub reason: Option<EndReason>,
    pub at: Timestamp,
}
