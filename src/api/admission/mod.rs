//! Shared resources: the routes that manage them, and the protocol that hands them out.

pub mod protocol;
pub mod resources;
