//! The one-time codes of links into the console, found by their hash.

use domain::time::Timestamp;
use host::Statement;
use host::secret::TokenHash;

use super::{Columns, Store, StoreError};

/// Who made a code.
#[derive(Clone, Copy)]
pub enum Maker {
    Admin,
    Token(TokenHash),
}

impl Maker {
    fn hash(&self) -> Option<&[u8]> {
        if let Self::Token(hash) = self { Some(&hash.0) } else { None }
    }
}

impl Store {
    /// `None` if the code is unknown, used or expired.
    pub fn maker_of_code(&self, code: TokenHash, now: Timestamp) -> Result<Option<Maker>, StoreError> {
        let query = sql!("SELECT maker FROM sign_in_codes WHERE hash = ? AND expires_at > ?", code.0.as_slice(), now);
        self.first(&query, |row| {
            let Some(bytes) = row.nullable(Columns::blob)? else { return Ok(Maker::Admin) };
            let hash = bytes.try_into().map_err(|_| StoreError::Unreadable("a hash is cut short".to_owned()))?;
            Ok(Maker::Token(TokenHash(hash)))
        })
    }

    pub fn code_count(&self, maker: Maker, now: Timestamp) -> Result<usize, StoreError> {
        let query = sql!("SELECT count(*) FROM sign_in_codes WHERE maker IS ? AND expires_at > ?", maker.hash(), now);
        Ok(self.first(&query, Columns::integer)?.unwrap_or(0))
    }
}

/// Also deletes those that have expired.
pub fn insert(code: TokenHash, maker: Maker, expires_at: Timestamp, now: Timestamp) -> Vec<Statement> {
    vec![
        sql!("DELETE FROM sign_in_codes WHERE expires_at <= ?", now),
        sql!("INSERT INTO sign_in_codes VALUES (?, ?, ?)", code.0.as_slice(), maker.hash(), expires_at),
    ]
}

pub fn delete(code: TokenHash) -> Statement {
    sql!("DELETE FROM sign_in_codes WHERE hash = ?", code.0.as_slice())
}
