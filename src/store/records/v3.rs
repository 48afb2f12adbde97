//! Version 3, of the records that have one, and the records that are as old as it. The structs are frozen.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use domain::convert::each;
use domain::event::Actor;
use domain::lifecycle::Owner;
use domain::same_fields;
use domain::time::Timestamp;
use domain::token::Rights;
use serde::{Deserialize, Serialize};

use super::{v1, v2};
use crate::store::{details, webhooks};

/// Version 2 with one more field. It has a default, so this reads all three versions.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub(super) v2: v2::Run,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shares: Vec<Share>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Share {
    runner: u32,
    holder: String,
    name: String,
    max_runs: Option<u32>,
}

/// It is stored sealed.
#[derive(Serialize, Deserialize)]
pub struct Command {
    words: Vec<String>,
    is_truncated: bool,
}

/// It is stored sealed.
#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    url: String,
    key: [u8; 32],
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    cursor: u64,
    failures: u32,
    failing_since: Option<Timestamp>,
    retry_at: Timestamp,
    is_disabled: bool,
    last_error: Option<(Timestamp, String)>,
    last_delivered_at: Option<Timestamp>,
    dropped: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Trust {
    id: String,
    name: String,
    issuer: String,
    jwks_url: Option<String>,
    audience: String,
    claims: BTreeMap<String, Vec<String>>,
    scopes: Vec<v1::Scope>,
    job_id_prefix: Option<String>,
    max_runs: Option<u32>,
    max_priority: Option<i64>,
    token_life: Duration,
    created_at: Timestamp,
    created_by: String,
    expires_at: Option<Timestamp>,
}

same_fields!(Command, details::Command: words, is_truncated);
same_fields!(Endpoint, webhooks::Endpoint: url, key);
same_fields!(
    Progress, webhooks::Progress:
    cursor, failures, failing_since, retry_at, is_disabled, last_error, last_delivered_at, dropped
);

impl From<&Owner> for Run {
    fn from(owner: &Owner) -> Self {
        let shares = owner.run().into_iter().flat_map(|run| &run.runners).filter_map(|runner| {
            let share = runner.share.as_ref()?;
            let Actor { id: holder, name } = share.holder.clone();
            Some(Share { runner: runner.number, holder, name, max_runs: share.max_runs })
        });
        let mut v2 = v2::Run::from(owner);
        v2.v = 3;
        Self { v2, shares: shares.collect() }
    }
}

impl Run {
    pub fn into_owner(self) -> Option<Owner> {
        let mut owner = self.v2.into_owner()?;
        for Share { runner, holder: id, name, max_runs } in self.shares {
            let share = domain::token::Share { holder: Actor { id, name }, max_runs };
            owner.run_mut()?.runner_mut(runner)?.share = Some(Rc::new(share));
        }
        Some(owner)
    }
}

impl From<domain::trust::Trust> for Trust {
    fn from(trust: domain::trust::Trust) -> Self {
        Self {
            id: trust.id,
            name: trust.name,
            issuer: trust.issuer,
            jwks_url: trust.jwks_url,
            audience: trust.audience,
            claims: trust.claims,
            scopes: each(trust.rights.scopes),
            job_id_prefix: trust.rights.job_id_prefix,
            max_runs: trust.rights.max_runs,
            max_priority: trust.rights.max_priority,
            token_life: trust.token_life,
            created_at: trust.created_at,
            created_by: trust.created_by,
            expires_at: trust.expires_at,
        }
    }
}

impl From<Trust> for domain::trust::Trust {
    fn from(trust: Trust) -> Self {
        let Trust { scopes, job_id_prefix, max_runs, max_priority, .. } = trust;
        Self {
            id: trust.id,
            name: trust.name,
            issuer: trust.issuer,
            jwks_url: trust.jwks_url,
            audience: trust.audience,
            claims: trust.claims,
            rights: Rights { scopes: each(scopes), job_id_prefix, max_runs, max_priority, ..Rights::default() },
            token_life: trust.token_life,
            created_at: trust.created_at,
            created_by: trust.created_by,
            expires_at: trust.expires_at,
        }
    }
}
