//! Who may use the admission protocol, and for which execution.

use std::rc::Rc;

use domain::admission::Label;
use domain::token::{Scope, Token};

use crate::service::ServiceError;
use crate::service::tokens::Tokens;

/// A caller of the admission protocol. Unlike a [`crate::service::Caller`], its token may have expired.
pub struct Client {
    /// `None` for the admin.
    pub(super) token: Option<Rc<Token>>,
    /// A request can outlast its token. If the client were locked out then, it could never release its slot.
    pub is_expired: bool,
}

impl Client {
    pub fn authenticate(tokens: &Tokens, bearer: Option<&str>) -> Result<Self, ServiceError> {
        let caller = tokens.identify(bearer)?;
        let is_expired = tokens.has_expired(&caller);
        match caller.token.as_ref().filter(|_| !is_expired) {
            Some(token) if !token.has(Scope::Admission) => Err(ServiceError::MissingPermission("admission")),
            Some(token) if token.rights.run_id.is_some() && token.rights.execution_id.is_none() => {
                Err(ServiceError::Pinned)
            }
            _ => Ok(Self { token: caller.token, is_expired }),
        }
    }

    pub fn require_execution(&self, execution: &Label) -> Result<(), ServiceError> {
        let pinned = self.token.as_ref().and_then(|token| token.rights.execution_id.as_deref());
        if pinned.is_none_or(|own| own == execution.as_str()) { Ok(()) } else { Err(ServiceError::OtherExecution) }
    }
}
