//! Registering shared resources, and handing out their slots by the admission protocol.

mod client;
mod ledger;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use domain::admission::protocol::{
    AdmissionAnswer as Answer, CancelOutcome, HeldGrant, ReleaseOutcome, ReleaseRequest, RenewOutcome, SlotRequest,
    Standing,
};
use domain::admission::{Ended, Key, Label, Ledger, LiveRequest, Refusal, Request, ResourceConfig, ResourceView};
use domain::ids::ResourceId;
use domain::time::Timestamp;
use host::{Host, Log};

pub use self::client::Client;
use self::ledger::StoredLedger;
use super::{Caller, Permission, ServiceError};
use crate::engine::Alarm;
use crate::store::Store;
use crate::store::workspace::WorkspaceRow;

/// How long after a request's end its expired token may still ask about it.
pub(super) const TOKEN_GRACE: Duration = Duration::from_hours(1);

type Result<T> = std::result::Result<T, ServiceError>;

/// One call of the protocol.
pub enum Command {
    Request(Label, SlotRequest),
    Status(Key),
    Release(Key, ReleaseRequest),
    Renew(Key, HeldGrant),
    Cancel(Key),
}

pub struct Admission {
    store: Store,
    ledger: StoredLedger,
}

impl Admission {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, log: Log, row: Rc<WorkspaceRow>, alarm: Rc<Alarm>) -> Self {
        Self { store: store.clone(), ledger: StoredLedger { host, store, log, row, alarm, loaded: RefCell::default() } }
    }

    pub(super) fn advance(&self) {
        self.ledger.advance();
    }

    pub fn put_resource(&self, caller: &Caller, id: &ResourceId, config: ResourceConfig) -> Result<ResourceView> {
        caller.require(Permission::Manage)?;
        config.check()?;
        self.ledger.update(|ledger, at| {
            ledger.put_resource(id, config, at)?;
            Ok(ledger.resource(id).ok_or(Refusal::UnknownResource)?)
        })
    }

    pub fn delete_resource(&self, caller: &Caller, id: &ResourceId) -> Result<()> {
        caller.require(Permission::Manage)?;
        self.ledger.update(|ledger, at| {
            ledger.delete_resource(id, at.now);
            Ok(())
        })
    }

    pub fn resources(&self, caller: &Caller) -> Result<Vec<ResourceView>> {
        caller.require(Permission::Read)?;
        self.ledger.update(|ledger, _| Ok(ledger.resources()))
    }

    pub fn resource(&self, caller: &Caller, id: &ResourceId) -> Result<ResourceView> {
        caller.require(Permission::Read)?;
        self.ledger.update(|ledger, _| Ok(ledger.resource(id).ok_or(Refusal::UnknownResource)?))
    }

    pub fn requests(&self, caller: &Caller, id: &ResourceId, skip: usize, take: usize) -> Result<Vec<LiveRequest>> {
        caller.require(Permission::Read)?;
        self.ledger.update(|ledger, at| Ok(ledger.requests(id, skip, take, at.now).ok_or(Refusal::UnknownResource)?))
    }

    pub fn perform(&self, client: &Client, command: Command) -> Result<Answer> {
        self.authorise(client, &command)?;
        Ok(match command {
            Command::Request(execution, ask) => {
                Answer::RequestResult { outcome: self.request(client, execution, ask)? }
            }
            Command::Status(key) => {
                Answer::StatusResult { status: self.ledger.update(|ledger, at| self.status(ledger, &key, at.now))? }
            }
            Command::Release(key, release) => Answer::ReleaseResult { outcome: self.release(key, &release)? },
            Command::Renew(key, held) => Answer::RenewResult { outcome: self.renew(key, &held)? },
            Command::Cancel(key) => {
                let status = self.ledger.update(|ledger, at| Ok(ledger.cancel(&key, at)))?;
                Answer::CancelResult { outcome: CancelOutcome { status, inference_request_id: key.request } }
            }
        })
    }

    /// An expired token may only read, release or cancel a request that it made, until 1 h after that ended.
    fn authorise(&self, client: &Client, command: &Command) -> Result<()> {
        let (execution, key) = match command {
            Command::Request(execution, _) => (execution, None),
            Command::Renew(key, _) => (&key.execution, None),
            Command::Status(key) | Command::Release(key, _) | Command::Cancel(key) => (&key.execution, Some(key)),
        };
        client.require_execution(execution)?;
        let Some(expired) = client.token.as_ref().filter(|_| client.is_expired) else { return Ok(()) };
        let key = key.ok_or(ServiceError::ExpiredForAdmission)?;
        let made_by = self.ledger.update(|ledger, at| match ledger.live(key) {
            Some(request) => Ok(request.token_id.clone()),
            None => {
                Ok(self.store.ended_request(key)?.filter(|it| at.now < it.at + TOKEN_GRACE).and_then(|it| it.token_id))
            }
        })?;
        if made_by.as_ref() == Some(&expired.id) { Ok(()) } else { Err(ServiceError::ExpiredForAdmission) }
    }

    /// A repeat of a live request counts as a poll: its body is ignored, and it keeps its place.
    fn request(&self, client: &Client, execution: Label, ask: SlotRequest) -> Result<Standing> {
        self.ledger.update(|ledger, at| {
            let resource = ledger.resource_for(&ask.provider, &ask.model).ok_or(Refusal::NotRegistered)?.clone();
            let request = ask.inference_request_id.unwrap_or_else(|| Label::generated(&(at.new_uuid)()));
            let key = Key { request, execution };
            match ledger.live(&key) {
                Some(live) if live.resource == resource => {}
                // The client would mistake that request's grant for a slot of this resource.
                Some(live) => return Err(Refusal::IdInUse(live.resource.clone()).into()),
                None if self.store.ended_request(&key)?.is_some() => return Err(Refusal::AlreadyEnded.into()),
                None => {
                    let most = client.token.as_ref().and_then(|token| token.rights.max_priority);
                    let (priority, dependency) =
                        ask.priority.unwrap_or_default().capped(ask.dependency.unwrap_or_default(), most);
                    let request = Request {
                        key: key.clone(),
                        resource,
                        token_id: client.token.as_ref().map(|token| token.id.clone()),
                        agent: ask.logical_agent_id,
                        mission: ask.mission_id,
                        assignment: ask.assignment_id,
                        priority,
                        dependency,
                        estimated_input_tokens: ask.estimated_input_tokens,
                        max_output_tokens: ask.max_output_tokens,
                        enqueued_at: at.now,
                        grant: None,
                    };
                    ledger.submit(request, at)?;
                }
            }
            self.status(ledger, &key, at.now)
        })
    }

    fn status(&self, ledger: &mut Ledger, key: &Key, now: Timestamp) -> Result<Standing> {
        if let Some(standing) = ledger.poll(key, now) {
            return Ok(standing);
        }
        let inference_request_id = key.request.clone();
        Ok(match self.store.ended_request(key)? {
            Some(Ended { state, reason, .. }) => Standing::Terminal { inference_request_id, state, reason },
            None => Standing::Unknown { inference_request_id },
        })
    }

    fn release(&self, key: Key, release: &ReleaseRequest) -> Result<ReleaseOutcome> {
        let (state, tokens) = (release.outcome.state, release.outcome.tokens()?);
        let was_live =
            self.ledger.update(|ledger, at| Ok(ledger.release(&key, &release.admitted, state, tokens, at)))?;
        Ok(if was_live {
            ReleaseOutcome::Released { inference_request_id: key.request }
        } else {
            ReleaseOutcome::NotFound
        })
    }

    fn renew(&self, key: Key, held: &HeldGrant) -> Result<RenewOutcome> {
        Ok(match self.ledger.update(|ledger, at| Ok(ledger.renew(&key, held, at.now)))? {
            Some(admitted) => RenewOutcome::Renewed { expires_at_ms: admitted.lease.expires_at_ms, admitted },
            None => RenewOutcome::NotFound { inference_request_id: key.request },
        })
    }
}
