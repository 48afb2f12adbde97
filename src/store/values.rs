//! Rust values to SQL parameters, and columns back to Rust values.

use domain::event::Actor;
use domain::ids::{JobId, RunId, WorkspaceId};
use domain::time::Timestamp;
use host::secret::Sealed;
use host::{Row, SqlValue};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoreError;

pub trait ToSql {
    fn to_sql(&self) -> SqlValue;
}

macro_rules! to_sql {
    ($($type:ty),+ => |$value:ident| $conversion:expr) => {
        $(impl ToSql for $type {
            fn to_sql(&self) -> SqlValue {
                let $value = self;
                $conversion
            }
        })+
    };
}

to_sql!(i64 => |number| SqlValue::Integer(*number));
to_sql!(bool, u32 => |number| SqlValue::Integer(i64::from(*number)));
to_sql!(u64, usize => |number| SqlValue::Integer(i64::try_from(*number).unwrap_or(i64::MAX)));
to_sql!(Timestamp => |time| SqlValue::Integer(time.0));
to_sql!(str, String => |text| SqlValue::Text(text.to_owned()));
to_sql!(WorkspaceId, RunId, JobId => |id| SqlValue::Text(id.as_str().to_owned()));
to_sql!([u8] => |bytes| SqlValue::Blob(bytes.to_vec()));
to_sql!(Sealed => |sealed| SqlValue::Blob(sealed.0.clone()));

impl<T: ToSql + ?Sized> ToSql for &T {
    fn to_sql(&self) -> SqlValue {
        T::to_sql(self)
    }
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(&self) -> SqlValue {
        self.as_ref().map_or(SqlValue::Null, T::to_sql)
    }
}

/// Stores a value as JSON text.
pub struct Json<'a, T>(pub &'a T);

impl<T: Serialize> ToSql for Json<'_, T> {
    fn to_sql(&self) -> SqlValue {
        // A NULL fails the column's constraint, and with it the commit.
        serde_json::to_string(self.0).map_or(SqlValue::Null, SqlValue::Text)
    }
}

/// One row's columns, taken from left to right.
pub struct Columns(std::iter::Peekable<std::vec::IntoIter<SqlValue>>);

impl Columns {
    pub(super) fn new(row: Row) -> Self {
        Self(row.into_iter().peekable())
    }

    pub fn integer<T: TryFrom<i64>>(&mut self) -> Result<T, StoreError> {
        let Some(SqlValue::Integer(number)) = self.0.next() else { return Err(mismatch("an integer")) };
        T::try_from(number).map_err(|_| mismatch("an integer in range"))
    }

    pub fn flag(&mut self) -> Result<bool, StoreError> {
        Ok(self.integer::<i64>()? != 0)
    }

    pub fn time(&mut self) -> Result<Timestamp, StoreError> {
        self.integer().map(Timestamp)
    }

    pub fn text(&mut self) -> Result<String, StoreError> {
        if let Some(SqlValue::Text(text)) = self.0.next() { Ok(text) } else { Err(mismatch("text")) }
    }

    pub fn id<T: TryFrom<String>>(&mut self) -> Result<T, StoreError> {
        T::try_from(self.text()?).map_err(|_| mismatch("an id"))
    }

    pub fn blob(&mut self) -> Result<Vec<u8>, StoreError> {
        if let Some(SqlValue::Blob(bytes)) = self.0.next() { Ok(bytes) } else { Err(mismatch("a blob")) }
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T, StoreError> {
        serde_json::from_str(&self.text()?).map_err(|error| StoreError::Unreadable(error.to_string()))
    }

    /// Reads two columns: an id, which may be NULL, and a name. Rows from before storage format 7 have no name.
    pub fn actor(&mut self) -> Result<Option<Actor>, StoreError> {
        let (id, name) = (self.nullable(Self::text)?, self.nullable(Self::text)?);
        Ok(id.map(|id| Actor { name: name.unwrap_or_else(|| id.clone()), id }))
    }

    /// Reads a stored record, and converts it to its domain type.
    pub fn record<R: DeserializeOwned, T: From<R>>(&mut self) -> Result<T, StoreError> {
        self.json::<R>().map(T::from)
    }

    pub fn nullable<T>(&mut self, read: super::Reader<T>) -> Result<Option<T>, StoreError> {
        if self.0.next_if_eq(&SqlValue::Null).is_some() { Ok(None) } else { read(self).map(Some) }
    }
}

fn mismatch(expected: &str) -> StoreError {
    StoreError::Unreadable(format!("a column does not hold {expected}"))
}

pub(super) fn millis(time: std::time::Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
