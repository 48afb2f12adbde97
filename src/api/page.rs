//! Lists that come a page at a time.

use domain::input::Invalid;

use super::call::Query;
use super::jobs::MAX_VERSION;

pub const DEFAULT_PAGE: u16 = 50;
pub const MAX_PAGE: u16 = 200;

/// How many rows the query's `limit` asks for.
pub struct Page(usize);

impl Page {
    pub fn of(query: &Query, default: u16) -> Result<Self, Invalid> {
        let limit = query.number("limit", 1..=MAX_PAGE.into())?;
        Ok(Self(limit.and_then(|limit| limit.try_into().ok()).unwrap_or(default.into())))
    }

    pub fn size(&self) -> usize {
        self.0
    }

    /// For a list that is newest first: the number below which the page starts, and [`Self::rows_to_read`].
    pub fn below_cursor(&self, query: &Query) -> Result<(u64, usize), Invalid> {
        let cursor = query.number("cursor", 1..=MAX_VERSION);
        let before = cursor.map_err(|_| Invalid::at("cursor", "must be the nextCursor of an earlier page"))?;
        Ok((before.unwrap_or(MAX_VERSION), self.rows_to_read()))
    }

    /// One more than is shown, which tells whether another page follows.
    pub fn rows_to_read(&self) -> usize {
        self.0 + 1
    }

    /// Cuts the rows to the page. If another page follows, returns the row after which it starts.
    pub fn cut<'a, T>(&self, rows: &'a mut Vec<T>) -> Option<&'a T> {
        let has_more = rows.len() > self.0;
        rows.truncate(self.0);
        rows.last().filter(|_| has_more)
    }
}
