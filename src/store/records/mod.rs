//! The JSON that is stored in `record` columns and in sealed values.
//!
//! These types are the storage format, and a released version is never edited. The domain's types have no serde form,
//! so they can change freely: only the conversions here follow them.
//!
//! A record without a `v` field is version 1. To change a record, add its next version, read all of them, and write the
//! new one. Add a migration too, even an empty one, so that an older release refuses the database.

pub mod v1;
pub mod v2;
pub mod v3;
pub mod v4;
