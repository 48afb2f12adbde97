//! Tickets: short-lived links to a terminal or a port, for a browser, which cannot set headers on a link or a WebSocket.
//! A sandbox's access token is made in the same way.
//!
//! A ticket is its own record, sealed with `SECRETS_KEY`, so only the event of its creation is stored.

use std::num::NonZeroU16;
use std::rc::Rc;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use domain::event::{Event, EventKind};
use domain::ids::RunId;
use domain::input::Invalid;
use domain::time::Timestamp;
use host::Host;
use host::secret::{Keyring, Sealed, TokenHash};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::grants::usable_runner;
use super::tokens::Tokens;
use super::{Caller, Permission, ServiceError, runs};
use crate::config::Settings;
use crate::engine::Engine;
use crate::store::workspace::WorkspaceRow;

const DEFAULT_TTL_SECONDS: u32 = 300;
const MAX_TTL_SECONDS: u32 = 3600;

/// Give either `terminal` or `port`.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewTicket {
    terminal: Option<bool>,
    port: Option<NonZeroU16>,
    /// From 1 to 3600; 300 by default. It expires no later than the token that creates it.
    ttl_seconds: Option<u32>,
    /// The image variant whose pod it opens.
    image: Option<String>,
}

/// What a ticket opens.
#[derive(Serialize, Deserialize)]
pub struct Destination {
    pub run: RunId,
    pub image: String,
    /// `None` for a terminal.
    pub port: Option<NonZeroU16>,
}

/// A run's id can be used again after its retention, so its creation time is part of this.
#[derive(PartialEq, Serialize, Deserialize)]
struct Generation(Timestamp, u32);

/// The destination, and the time when the ticket expires.
type Record = (Destination, Generation, Timestamp);

pub struct Tickets {
    host: Rc<dyn Host>,
    settings: Rc<Settings>,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    tokens: Rc<Tokens>,
}

impl Tickets {
    pub(super) fn new(
        host: Rc<dyn Host>,
        settings: Rc<Settings>,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        tokens: Rc<Tokens>,
    ) -> Self {
        Self { host, settings, row, engine, tokens }
    }

    /// Returns the ticket, and when it expires.
    pub fn create(
        &self,
        caller: &Caller,
        id: &RunId,
        request: &NewTicket,
    ) -> Result<(String, Timestamp), ServiceError> {
        caller.require_for(Permission::Dispatch, id)?;
        let seconds = request.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
        if !(1..=MAX_TTL_SECONDS).contains(&seconds) {
            return Err(Invalid::at("ttlSeconds", format!("must be from 1 to {MAX_TTL_SECONDS}")).into());
        }
        if (request.terminal == Some(true)) == request.port.is_some() {
            return Err(Invalid::at("", "must have either `terminal: true` or a `port`").into());
        }
        let expires_at = caller.within_own_life(self.host.now() + Duration::from_secs(seconds.into()));
        let (image, generation) = self.find_pod(id, request.image.as_deref())?;
        let record: Record = (Destination { run: id.clone(), image, port: request.port }, generation, expires_at);
        let ticket = self.seal("ticket", caller, &record)?;
        let created = EventKind::TicketCreated { port: request.port.map(NonZeroU16::get) };
        let event = Event { run: Some(id.clone()), ..Event::by(&caller.actor(), self.host.now(), created) };
        self.engine.commit(Vec::new(), &[event])?;
        Ok((ticket, expires_at))
    }

    /// Whoever has the ticket acts as the token that made it, for that one destination.
    pub fn redeem(&self, ticket: &str) -> Result<(Caller, Destination), ServiceError> {
        let valid =
            self.open::<Record>("ticket", ticket)?.filter(|(_, (.., expires_at))| self.host.now() < *expires_at);
        let (caller, (destination, generation, _)) = valid.ok_or(ServiceError::InvalidTicket)?;
        match self.find_pod(&destination.run, Some(&destination.image)) {
            Ok((_, current)) if current == generation => Ok((caller, destination)),
            // The run has started again, with or without a pod of that image.
            Ok(_) | Err(ServiceError::Invalid(_)) => Err(ServiceError::InvalidTicket),
            Err(error) => Err(error),
        }
    }

    /// It lasts as long as the caller's token does.
    pub fn create_access_token(&self, caller: &Caller, sandbox: &RunId) -> Result<String, ServiceError> {
        caller.require_for(Permission::Dispatch, sandbox)?;
        self.seal("sandbox", caller, sandbox)
    }

    /// Whoever has the access token acts as the token that made it. Use that caller for this sandbox only.
    pub fn redeem_access_token(&self, token: &str, sandbox: &RunId) -> Result<Caller, ServiceError> {
        let opened = self.open::<RunId>("sandbox", token)?.filter(|(_, own)| own == sandbox);
        Ok(opened.ok_or(ServiceError::InvalidAccessToken)?.0)
    }

    /// The hash of the caller's token is sealed in front of the record.
    fn seal(&self, purpose: &str, caller: &Caller, record: &impl Serialize) -> Result<String, ServiceError> {
        let (keyring, context) = self.sealing(purpose)?;
        let plain = [caller.hash.0.as_slice(), &serde_json::to_vec(record).unwrap_or_default()].concat();
        Ok(BASE64_URL_SAFE_NO_PAD.encode(keyring.seal(&context, &plain, self.host.random()).0))
    }

    /// `None` if it is damaged, or its token is no longer valid.
    fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Result<Option<(Caller, T)>, ServiceError> {
        let (keyring, context) = self.sealing(purpose)?;
        let open = || {
            let plain = keyring.open(&context, &Sealed(BASE64_URL_SAFE_NO_PAD.decode(text).ok()?)).ok()?;
            let (hash, record) = plain.split_first_chunk()?;
            Some((TokenHash(*hash), serde_json::from_slice(record).ok()?))
        };
        let Some((hash, record)) = open() else { return Ok(None) };
        match self.tokens.authenticate_hash(hash) {
            Err(ServiceError::Unauthenticated) => Ok(None),
            caller => Ok(Some((caller?, record))),
        }
    }

    fn find_pod(&self, id: &RunId, image: Option<&str>) -> Result<(String, Generation), ServiceError> {
        let run = runs::current(&self.engine, id)?;
        let runner = usable_runner(&run, image)?;
        Ok((runner.spec.variant.image.clone(), Generation(run.created_at, runner.generation)))
    }

    /// The context keeps a ticket from opening in another workspace, or in a later one of the same id.
    fn sealing(&self, purpose: &str) -> Result<(&Keyring, String), ServiceError> {
        let keyring = self.settings.keyring.as_ref().map_err(Clone::clone)?;
        let workspace = self.row.existing()?.ok_or(ServiceError::InvalidTicket)?;
        Ok((keyring, format!("{}/{}/{purpose}", workspace.id, workspace.owner_label)))
    }
}
