//! Workspace tokens, found by their hash.

use std::collections::BTreeMap;
use std::time::Duration;

use domain::convert::each;
use domain::time::Timestamp;
use domain::token::{Rights, Token};
use host::Statement;
use host::secret::TokenHash;

use super::records::v1;
use super::{Columns, Json, Store, StoreError};

macro_rules! select_tokens {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, created_at, created_by, expires_at, parent, parent_name,
               scopes, run_id, execution_id, job_id_prefix, max_runs, max_priority FROM tokens ",
            $rest
        )
    };
}

impl Store {
    pub fn token(&self, hash: TokenHash) -> Result<Option<Token>, StoreError> {
        self.first(&sql!(select_tokens!("WHERE hash = ?"), hash.0.as_slice()), read_token)
    }

    /// Those that have not expired, oldest first.
    pub fn tokens(&self, now: Timestamp) -> Result<Vec<Token>, StoreError> {
        self.all(&sql!(select_tokens!("WHERE ifnull(expires_at > ?, 1) ORDER BY created_at, id"), now), read_token)
    }

    /// Of those that have not expired and have this parent, or none.
    pub fn token_count(&self, parent: Option<&str>, now: Timestamp) -> Result<usize, StoreError> {
        let query = sql!("SELECT count(*) FROM tokens WHERE parent IS ? AND ifnull(expires_at > ?, 1)", parent, now);
        Ok(self.first(&query, Columns::integer)?.unwrap_or(0))
    }

    pub fn has_token(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self.first(&sql!("SELECT 1 FROM tokens WHERE id = ?", id), Columns::flag)?.is_some())
    }

    /// The token of this id, and each token from a sign-in that goes back to it or to the trust of this id.
    pub fn token_family(&self, id: &str) -> Result<Vec<String>, StoreError> {
        let mut family = self.all(&sql!("SELECT id FROM tokens WHERE ? IN (id, parent)", id), Columns::text)?;
        // A token from a sign-in passes its own parent on, so only `created_by` leads from it to those that it made.
        let query =
            sql!("SELECT created_by, id FROM tokens WHERE parent IN (SELECT parent FROM tokens WHERE id = ?)", id);
        let mut by_creator = BTreeMap::<String, Vec<String>>::new();
        for (creator, token) in self.all(&query, |row| Ok((row.text()?, row.text()?)))? {
            by_creator.entry(creator).or_default().push(token);
        }
        let mut pending = by_creator.remove(id).unwrap_or_default();
        while let Some(token) = pending.pop() {
            pending.extend(by_creator.remove(&token).unwrap_or_default());
            family.push(token);
        }
        Ok(family)
    }
}

fn read_token(row: &mut Columns) -> Result<Token, StoreError> {
    Ok(Token {
        id: row.text()?,
        name: row.text()?,
        created_at: row.time()?,
        created_by: row.nullable(Columns::text)?,
        expires_at: row.nullable(Columns::time)?,
        parent: row.actor()?,
        rights: Rights {
            scopes: each(row.json::<Vec<v1::Scope>>()?),
            run_id: row.nullable(Columns::id)?,
            execution_id: row.nullable(Columns::text)?,
            job_id_prefix: row.nullable(Columns::text)?,
            max_runs: row.nullable(Columns::integer)?,
            max_priority: row.nullable(Columns::integer)?,
        },
    })
}

pub fn insert(hash: TokenHash, token: &Token) -> Statement {
    let Token { rights, parent, .. } = token;
    let scopes: Vec<v1::Scope> = each(rights.scopes.clone());
    sql!(
        "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        hash.0.as_slice(),
        token.id,
        token.name,
        Json(&scopes),
        token.created_at,
        token.created_by,
        token.expires_at,
        rights.run_id,
        rights.execution_id,
        rights.job_id_prefix,
        rights.max_runs,
        rights.max_priority,
        parent.as_ref().map(|parent| &parent.id),
        parent.as_ref().map(|parent| &parent.name)
    )
}

pub fn delete(ids: &[String]) -> Statement {
    sql!("DELETE FROM tokens WHERE id IN (SELECT value FROM json_each(?))", Json(&ids))
}

/// Keeps a token that has a live admission request, or one that ended less than `grace` ago.
pub fn delete_expired(now: Timestamp, grace: Duration) -> Statement {
    sql!(
        "DELETE FROM tokens WHERE expires_at <= ? AND id NOT IN (
           SELECT token_id FROM admission_requests WHERE token_id IS NOT NULL UNION ALL
           SELECT token_id FROM admission_history WHERE token_id IS NOT NULL AND ended_at > ?)",
        now,
        now - grace
    )
}
